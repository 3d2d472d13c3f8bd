// Package plan turns a table's description into encoders for its records.
//
// A record's key and value are each a tree of fields, whose leaves are constants or take a datum from the event.
// Transforms, if there are any, rewrite the trees. A converter compiles each into a flat program, in which names,
// punctuation, schema text and constants have become runs of ready bytes.
package plan

import (
	"errors"
	"log/slog"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/connector/internal/convert"
	"github.com/walpost/walpost/connector/internal/transform"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/registry"
)

// ErrStale means that a row does not fit the plan's schema: it holds a new enum label, or a NULL where none was
// expected. The caller describes the table again and has the same compiler make a new plan, which will fit the row.
var ErrStale = errors.New("a row does not fit its table's schema")

// Compiler makes plans. It and its plans are for one goroutine.
type Compiler struct {
	cfg          *config.Source
	log          *slog.Logger
	keys, values converter
	scratch      convert.Scratch

	// chain is nil if there are no transforms.
	chain *transform.Chain
	// came holds the headers with which the record at hand came to the chain, and headers is room for changed lists.
	came, headers []kgo.RecordHeader
	// doubted holds what has been logged about the transforms.
	doubted map[string]bool

	columns  map[columnID]*history
	mappings map[likeness]*mapping
	// topics holds the table that each topic was given to.
	topics map[string]string
}

// NewCompiler returns a compiler for the formats that cfg asks for.
func NewCompiler(cfg *config.Source, log *slog.Logger) (*Compiler, error) {
	keys, err := newConverter(cfg.Key, registry.Key, len(cfg.Transforms) > 0, log)
	if err != nil {
		return nil, err
	}
	values, err := newConverter(cfg.Value, registry.Value, len(cfg.Transforms) > 0, log)
	if err != nil {
		return nil, err
	}
	return &Compiler{
		cfg: cfg, log: log, keys: keys, values: values, chain: transform.NewChain(cfg), doubted: map[string]bool{},
		columns: map[columnID]*history{}, mappings: map[likeness]*mapping{}, topics: map[string]string{},
	}, nil
}
