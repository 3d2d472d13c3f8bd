// Package plan turns a table's description into encoders for its records.
//
// A record's key and value are each a tree of fields, whose leaves are constants or take a datum from the event.
// A format compiles the tree into a flat program, in which names, punctuation, schema text and constants have become
// runs of ready bytes.
package plan

import (
	"errors"
	"log/slog"

	"github.com/walpost/walpost/connector/internal/convert"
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
	keys, values format
	scratch      convert.Scratch

	columns map[columnID]*history
	// topics holds the table that each topic was given to.
	topics map[string]string
}

// NewCompiler returns a compiler for the formats that cfg asks for.
func NewCompiler(cfg *config.Source, log *slog.Logger) (*Compiler, error) {
	keys, err := newFormat(cfg.Key, registry.Key, log)
	if err != nil {
		return nil, err
	}
	values, err := newFormat(cfg.Value, registry.Value, log)
	if err != nil {
		return nil, err
	}
	return &Compiler{
		cfg: cfg, log: log, keys: keys, values: values,
		columns: map[columnID]*history{}, topics: map[string]string{},
	}, nil
}
