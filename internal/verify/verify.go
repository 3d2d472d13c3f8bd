// Package verify compares a sink's tables with the source's while both are being written, and mends what differs.
//
// A table goes through three sieves, each finer and dearer than the one before:
//
//  1. Both servers hash the same range of keys. Where the sums differ they list the rows' hashes.
//  2. The rows whose hashes differ are read. The source's values are taken through the connector's converters
//     only where the user has set a mask or a lossy mode, or chosen another type on the target.
//  3. The rest are read again after the pipeline has caught up. That clears lag.
//
// It holds no snapshot or lock on the source for longer than one statement, and writes nothing there.
package verify

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/offsets"
)

// View is the source as the connector sees it. It is an interface because the connector's stages are internal to it.
type View interface {
	// Describe returns what is published of a table now. Hidden is the table's [offsets.State.HiddenNames].
	Describe(ctx context.Context, conn *pgx.Conn, oid uint32, hidden map[int16][]string) (*Published, error)
	// AwaitVisible returns once new queries see transactions that have been streamed.
	AwaitVisible(ctx context.Context, conn *pgx.Conn, xids []uint32) error
}

// Published is the part of a table that reaches its topic.
type Published struct {
	Schema, Name string
	// RowFilter is the publication's condition, if it has one.
	RowFilter string
	Columns   []PublishedColumn
	// Key names the columns of the record key, and KeyUnique says whether the database vouches for it.
	Key       []string
	KeyUnique bool
}

// PublishedColumn is a column of the row images, or of the header for exact values.
type PublishedColumn struct {
	envelope.Column
	// Altered is set if the user has asked for other values than the source's, and Hidden if by a mask or a truncation.
	Altered, Hidden bool
	// Carry returns the text that a sink writes for the text of a value. Nil is NULL.
	Carry func(text []byte) ([]byte, error)
}

// Options say what to compare, and how.
type Options struct {
	// Tables are schema.table at the source. None means all.
	Tables []string
	Repair bool
	// RangeRows is how many rows are hashed together.
	RangeRows int
	// Limit is how many differences are listed for a table. All are counted.
	Limit int
	// Patience is how long to wait for a connector or sink that makes no progress.
	Patience time.Duration
}

// Outcome is the verdict on a table.
type Outcome string

// The outcomes.
const (
	Equal    Outcome = "equal"
	Differs  Outcome = "differs"
	Repaired Outcome = "repaired"
	// Skipped is a table that is not meant to equal its source, or has no key to compare by.
	Skipped Outcome = "skipped"
	// Failed is a table whose comparison, or repair, could not be finished.
	Failed Outcome = "failed"
)

// Kind is a way in which a row differs.
type Kind string

// The kinds.
const (
	Missing Kind = "missing"
	Extra   Kind = "extra"
	Changed Kind = "changed"
	// Placeholder is a changed row that holds Debezium's stand-in for a large value.
	Placeholder Kind = "placeholder"
)

// Difference is one row. It names no value outside the key, since those may be secret.
type Difference struct {
	// Key has PostgreSQL's text for each of the table's key columns.
	Key     []string `json:"key"`
	Kind    Kind     `json:"kind"`
	Columns []string `json:"columns,omitempty"`
}

// Result is what was found for one table of one sink.
type Result struct {
	Sink    string  `json:"sink"`
	Table   string  `json:"table"`
	Target  string  `json:"target,omitempty"`
	Outcome Outcome `json:"outcome"`
	// Reason says why the table was skipped or has failed.
	Reason string `json:"reason,omitempty"`
	// Notes say what was not compared, or what may explain the differences.
	Notes []string `json:"notes,omitempty"`

	// Rows counts those of the source.
	Rows    int64 `json:"rows"`
	Missing int64 `json:"missing"`
	Extra   int64 `json:"extra"`
	// Changed includes the rows with placeholders.
	Changed int64 `json:"changed"`
	// Busy counts the rows that changed too often to be compared.
	Busy     int64 `json:"busy"`
	Repaired int64 `json:"repaired"`

	Key         []string     `json:"keyColumns,omitempty"`
	Differences []Difference `json:"differences"`
}

// Differing counts the rows that differed.
func (r *Result) Differing() int64 { return r.Missing + r.Extra + r.Changed }

func (r *Result) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// ErrNoTable means that a table was asked for that the connector does not capture.
var ErrNoTable = errors.New("no such table is captured")

// skip is the reason for which a table is not compared.
type skip string

func (s skip) Error() string { return string(s) }

// run is one call of [Run].
type run struct {
	Options
	cfg       *config.Source
	view      View
	log       *slog.Logger
	connector *connectorWatch
	// routes has where each table's records go, and sharers the tables of each topic, both by schema.table.
	routes  map[string]config.Destinations
	sharers map[string][]string
}

// Run compares the tables of each sink. Trouble with one table is in its result, and does not stop the others.
func Run(ctx context.Context, cfg *config.Source, sinks []*config.Sink, view View, log *slog.Logger, options Options) ([]*Result, error) {
	// An unreachable source is one error, and not one for each table.
	conn, err := postgres.Connect(ctx, cfg.Database, "verify")
	if err != nil {
		return nil, err
	}
	postgres.Close(conn)
	r := &run{Options: options, cfg: cfg, view: view, log: log, routes: map[string]config.Destinations{}, sharers: map[string][]string{}}
	if r.connector, err = watchConnector(ctx, cfg, log); err != nil {
		return nil, err
	}
	defer r.connector.Close()
	tables, err := r.tables()
	if err != nil {
		return nil, err
	}
	results := []*Result{}
	for _, sink := range sinks {
		found, err := r.sink(ctx, sink, tables)
		if err != nil {
			return nil, fmt.Errorf("sink %s: %w", sink.Name, err)
		}
		results = append(results, found...)
	}
	return results, nil
}

// tables returns those that the connector captures and the user has asked for.
func (r *run) tables() ([]*offsets.Table, error) {
	tables := slices.DeleteFunc(r.connector.state.Tables(), func(t *offsets.Table) bool {
		return t.OID == 0 || r.cfg.Signals.IsTable(t.Schema, t.Name)
	})
	names := make([]string, len(tables))
	for i, table := range tables {
		route, err := r.cfg.Destinations(r.cfg.Topics.Table(table.Schema, table.Name))
		if err != nil {
			return nil, err
		}
		names[i], r.routes[table.String()] = table.String(), route
		for _, topic := range route.Topics {
			r.sharers[topic] = append(r.sharers[topic], names[i])
		}
	}
	for _, name := range r.Tables {
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("%s: %w; the connector has %.500s", name, ErrNoTable, strings.Join(names, ", "))
		}
	}
	return slices.DeleteFunc(tables, func(t *offsets.Table) bool { return len(r.Tables) > 0 && !slices.Contains(r.Tables, t.String()) }), nil
}

func (r *run) sink(ctx context.Context, cfg *config.Sink, tables []*offsets.Table) ([]*Result, error) {
	sink, err := watchSink(ctx, cfg, r.cfg.Topics.Prefix, r.log)
	if err != nil {
		return nil, err
	}
	defer sink.Close()
	sessions := &sessions{}
	defer sessions.close()
	var results []*Result
	for _, table := range tables {
		topic, err := firstRead(cfg, r.routes[table.String()].Topics)
		if err != nil {
			return nil, err
		} else if topic == "" {
			continue
		}
		if err := sessions.renew(ctx, r.cfg.Database, cfg.Database); err != nil {
			return nil, err
		}
		c := &comparison{
			run: r, sink: sink, table: table, topic: topic, modes: cfg.Table(table.Schema, table.Name),
			source: side{conn: sessions.source, role: "source"}, target: side{conn: sessions.target, role: "target"},
			result: &Result{Sink: cfg.Name, Table: table.String(), Differences: []Difference{}},
		}
		if c.conclude(c.compare(ctx)); ctx.Err() != nil {
			return nil, ctx.Err()
		}
		results = append(results, c.result)
	}
	return results, nil
}

// firstRead returns the first of some topics that a sink reads, if it reads any.
func firstRead(sink *config.Sink, topics []string) (string, error) {
	for _, topic := range topics {
		if reads, err := sink.Reads(topic); reads || err != nil {
			return topic, err
		}
	}
	return "", nil
}

// sessions are those on the source and on one target.
type sessions struct{ source, target *pgx.Conn }

// renew replaces the sessions if the last table's failure has cost one.
func (s *sessions) renew(ctx context.Context, source, target config.Database) (err error) {
	if s.target != nil && !s.source.IsClosed() && !s.target.IsClosed() {
		return nil
	}
	s.close()
	if s.source, err = postgres.Connect(ctx, source, "verify"); err == nil {
		s.target, err = postgres.Connect(ctx, target, "verify")
	}
	return err
}

func (s *sessions) close() {
	for _, conn := range []*pgx.Conn{s.source, s.target} {
		if conn != nil {
			postgres.Close(conn)
		}
	}
	*s = sessions{}
}
