package pgsink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/postgres"
)

type tableName struct{ topic, schema, name string }

// table is a source table and what is known of its target.
type table struct {
	tableName
	config.SinkTable
	signal bool
	// latest is the table's newest schema on the control topic, or nil.
	latest *envelope.Table

	// target is qualified and quoted.
	target, targetSchema string
	// id is its row in the books, or zero until the target has been found or made.
	id int32
	// marksDeleted is set if the target has the column for that, and constrained if the order of writes can matter.
	marksDeleted, constrained bool
	hasForeignKeys            bool
	// plans are by the first of their columns, which all rows of one shape share.
	plans    map[*envelope.Column]*plan
	reported bool

	// These are read at the start of each transaction.
	floor     envelope.Version
	hasAbsent bool
	pruned    pruned
}

// keyIn reports whether a record's key has all the columns that identify a row.
func (t *table) keyIn(key envelope.Row) bool {
	return key.Len() > 0 && !slices.ContainsFunc(t.Key, func(name string) bool { return !key.Get(name).Exists() })
}

func (s *session) tableOf(ctx context.Context, e *envelope.Event) (*table, error) {
	name := tableName{e.Record.Topic, e.Origin.Schema, e.Origin.Table}
	if t := s.tables[name]; t != nil {
		return t, nil
	}
	if !e.Tombstone {
		return s.table(ctx, name, e.Origin)
	}
	// A tombstone's table is only a guess from its topic's name, in which odd characters were replaced.
	known := name
	err := s.db.conn.QueryRow(ctx, "SELECT source_schema, source_table FROM "+s.books.tables+" WHERE sink = $1 AND topic = $2",
		s.cfg.Name, name.topic).Scan(&known.schema, &known.name)
	if err != nil && !errors.Is(err, pgx.ErrNoRows) {
		return nil, err
	}
	t, err := s.table(ctx, known, e.Origin)
	if err == nil {
		s.tables[name] = t
	}
	return t, err
}

func (s *session) table(ctx context.Context, name tableName, origin envelope.Origin) (*table, error) {
	if t := s.tables[name]; t != nil {
		return t, nil
	}
	t := &table{tableName: name, SinkTable: s.cfg.Table(name.schema, name.name), plans: map[*envelope.Column]*plan{}}
	schema, relation := s.cfg.Target(origin.Connector, name.topic, name.schema, name.name)
	if schema == "" {
		if err := s.db.conn.QueryRow(ctx, "SELECT coalesce(current_schema(), 'public')").Scan(&schema); err != nil {
			return nil, err
		}
	}
	t.targetSchema, t.target = postgres.Identifier(schema), postgres.Identifier(schema)+"."+postgres.Identifier(relation)
	s.tables[name] = t
	return t, nil
}

// columnName returns the name on the target for one at the source.
func columnName(cfg *config.Sink, name string) string {
	if cfg.FoldNames {
		return strings.ToLower(name)
	}
	return name
}

// prefixOf returns the topic.prefix of a table's connector, or the whole topic and false if that is not named after it.
func prefixOf(shape *envelope.Table) (prefix string, named bool) {
	prefix, _, named = strings.Cut(shape.Topic, "."+shape.Schema+".")
	return prefix, named
}

// meet takes a table's shape from the control topic, so that an empty table is made too, and one that cannot
// work is found before anything is written. A new target has the earliest shape, and then follows its changes.
func (s *session) meet(ctx context.Context, shape *envelope.Table) error {
	connector, _ := prefixOf(shape)
	t, err := s.table(ctx, tableName{shape.Topic, shape.Schema, shape.Name}, envelope.Origin{Connector: connector})
	if err != nil {
		return err
	}
	t.latest = shape
	if t.signal = shape.Signal; t.signal || t.id != 0 {
		return nil
	}
	w := wish{columns: shape.AllColumns(), key: shape.Key, version: shape.Since, whole: true, onlyNew: true}
	_, err = s.fit(ctx, t, w)
	if _, later := errors.AsType[*misfit](err); later {
		return nil // It is reported with the first event that it stops.
	}
	return err
}

// open looks for the target of a table, and sets t.id if it exists.
func (s *session) open(ctx context.Context, t *table) error {
	if t.id != 0 {
		return nil
	}
	_, err := s.fit(ctx, t, wish{})
	return err
}

// plan says how rows of one shape go into a target.
type plan struct {
	// columns are those that are written, and key those that identify the row.
	columns, key []planColumn
	// expires is the version from which this shape would mean that a column has been dropped.
	expires envelope.Version
	// keySQL is equal for plans with the same key.
	keySQL string
	// equality is nil if the target tells keys apart just as Kafka does.
	equality *keyEquality
}

type planColumn struct {
	source string
	index  int // in the row
	name   string
	cast   string
	text   envelope.TextDecoder
	// adapt, if it is set, rewrites the text for the target's column.
	adapt    adapter
	constant bool // an identity column, which cannot be updated
	rawText  bool // the target is a SQL_ASCII database, which takes any bytes
	integer  bool // at the source and on the target
}

// plan returns the plan for a row of an event: a whole one, or just its key.
func (s *session) plan(ctx context.Context, t *table, e *envelope.Event, row envelope.Row, whole bool) (*plan, error) {
	columns := row.Columns()
	if p := t.plans[&columns[0]]; p != nil && (p.expires == envelope.Version{} || versionOf(e).Compare(p.expires) <= 0) {
		return p, nil
	}
	w := wish{columns: columns, version: versionOf(e), whole: whole}
	for _, column := range e.Key.Columns() {
		w.key = append(w.key, column.Name)
	}
	p, err := s.fit(ctx, t, w)
	if err != nil {
		return nil, err
	}
	const maxPlans = 256
	if len(t.plans) >= maxPlans {
		clear(t.plans)
	}
	t.plans[&columns[0]] = p
	return p, nil
}

// add gives w the text of a value, for which it uses and returns scratch.
func (c *planColumn) add(w valueWriter, scratch []byte, v envelope.Value, e *envelope.Event) ([]byte, error) {
	if v.IsNull() {
		w.add(nil)
		return scratch, nil
	}
	var err error
	if v.Exact() {
		scratch, err = v.AppendText(scratch[:0])
		if !c.rawText && !utf8.Valid(scratch) {
			scratch = []byte(string([]rune(string(scratch)))) // Each bad byte becomes U+FFFD, as in a field.
		}
	} else {
		scratch, err = c.text(scratch[:0], v.JSON())
	}
	start := 0
	if c.adapt != nil && err == nil {
		start = len(scratch)
		scratch, err = c.adapt(scratch, scratch)
	}
	if err != nil {
		return scratch, &poison{e, fmt.Errorf("column %s: %w", c.source, err)}
	}
	w.add(scratch[start:])
	return scratch, nil
}

func namesAndCasts(columns []planColumn) (names, casts []string) {
	for _, c := range columns {
		names, casts = append(names, c.name), append(casts, c.cast)
	}
	return names, casts
}
