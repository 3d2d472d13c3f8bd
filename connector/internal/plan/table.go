package plan

import (
	"context"
	"fmt"
	"slices"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/connector/internal/tree"
	"github.com/walpost/walpost/connector/internal/tuple"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

// Table encodes the records of one table. Its methods append to dst, and allocate nothing while dst has room.
// Each row that they are given has a cell for every column of Source.
type Table struct {
	Source *catalog.Table
	// Topic is the one that its records have before any transform.
	Topic string
	// Shape is the table's description for the control topic, without Since.
	Shape envelope.Table
	// KeysMerge is set if different keys can have the same bytes, so that compaction would lose rows.
	KeysMerge bool

	// Transformed is nil if there are no transforms.
	Transformed *Transformed

	compiler           *Compiler
	key, header, value program
	columns            []*column // those that are published, by their place in Source; nil for the others
	exact, exactKey    []exactColumn
	keyless            error // why a key-only old row does not hold the key, if it does not

	// These are what the leaves read.
	event  Event
	keyRow tuple.Row
}

// Table compiles the plan for a table. It may wait on a schema registry.
func (c *Compiler) Table(ctx context.Context, table *catalog.Table) (*Table, error) {
	t := &Table{
		Source: table, Topic: c.cfg.Topics.Table(table.Schema, table.Name),
		compiler: c, columns: make([]*column, len(table.Columns)), keyless: table.CheckKey(),
	}
	if err := c.claimTopic(t); err != nil {
		return nil, err
	}
	var fields, keyed []*column
	for i := range table.Columns {
		column, err := c.valueColumn(table, i)
		if err != nil {
			return nil, err
		}
		t.columns[i] = column
		if column != nil && column.mapping != nil {
			fields = append(fields, column)
		}
	}
	key := tree.Group("", c.tableSchema(t, "Key", 0))
	for _, i := range table.Key {
		column := c.keyColumn(table, i, t.columns[i])
		if err := c.checkHiddenKey(t, column); err != nil {
			return nil, err
		}
		keyed, key.Fields = append(keyed, column), append(key.Fields, column.node(&t.keyRow, new(false)))
		t.KeysMerge = t.KeysMerge || column.Merges
	}
	shown := key.Each(c.keys.withDefault)
	var err error
	if c.chain != nil {
		t.key.add(headerFormat{}, shown) // It tells keys apart as well, and needs no schema registered.
		if t.Transformed, err = c.transformed(t, key, c.envelope(t, fields)); err != nil {
			return nil, err
		}
		shown.Fields = slices.DeleteFunc(shown.Fields, func(n tree.Node) bool { return !t.ShowsKey(n.Column) })
	}
	t.header.add(headerFormat{}, shown)
	c.planExact(t, keyed)
	if err := t.describe(keyed, c.cfg); err != nil {
		return nil, err
	}
	if c.chain != nil {
		return t, nil
	}
	if len(table.Key) > 0 {
		if t.key, err = c.keys.compile(ctx, t.Topic, key); err != nil {
			return nil, fmt.Errorf("the key of table %s: %w", table, err)
		}
	}
	if t.value, err = c.values.compile(ctx, t.Topic, c.envelope(t, fields)); err != nil {
		return nil, fmt.Errorf("table %s: %w", table, err)
	}
	return t, nil
}

// claimTopic refuses a topic that another table, or another kind of record, has.
func (c *Compiler) claimTopic(t *Table) error {
	name := fmt.Sprintf("table %q.%q", t.Source.Schema, t.Source.Name)
	owner, taken := c.topics[t.Topic]
	if slices.Contains(c.cfg.Topics.Fixed(), t.Topic) {
		owner, taken = "the connector's own records", true
	}
	if taken && owner != name {
		return fmt.Errorf("%s and %s would share the topic %s: rename one, or leave it out with table.exclude.list", owner, name, t.Topic)
	}
	c.topics[t.Topic] = name
	return nil
}

// describe sets Shape, and refuses columns whose adjusted names are the same.
func (t *Table) describe(keyed []*column, cfg *config.Source) error {
	t.Shape = envelope.Table{
		Topic: t.Topic, Schema: t.Source.Schema, Name: t.Source.Name,
		Signal: cfg.Signals.IsTable(t.Source.Schema, t.Source.Name),
	}
	t.Shape.Columns = slices.Grow(t.Shape.Columns, len(t.columns))
	columns := slices.Clone(t.columns)
	for _, column := range keyed {
		t.Shape.Key = append(t.Shape.Key, column.Name)
		if columns[column.index] == nil {
			columns[column.index] = column
		}
	}
	named := map[string]string{}
	for _, column := range columns {
		if column == nil {
			continue
		}
		if other, taken := named[column.field]; taken {
			return fmt.Errorf("columns %q and %q of table %s would both be the field %s: "+
				"set field.name.adjustment.mode=avro_unicode, or leave one out with column.exclude.list", other, column.Name, t.Source, column.field)
		}
		named[column.field] = column.Name
		shape := column.shape(cfg.Values.Binary)
		if slices.Contains(t.Source.Key, column.index) {
			shape.Deterministic = column.Deterministic
		}
		if column.mapping == nil {
			shape.Position = len(named)
			t.Shape.Fieldless = append(t.Shape.Fieldless, shape)
		} else {
			t.Shape.Columns = append(t.Shape.Columns, shape)
		}
	}
	return nil
}

// Carries reports whether a column is published, in the row images or in the header.
func (t *Table) Carries(column int) bool { return t.columns[column] != nil }

// Needs reports whether a record is incomplete without a column's value. It is not if a mask gives one value for all.
func (t *Table) Needs(column int) bool {
	c := t.columns[column]
	return c != nil && (c.mapping == nil || c.Fixed == nil)
}

// ShowsKey reports whether headers and messages may show a key column. They may unless a transform hides it in the key.
func (t *Table) ShowsKey(column string) bool {
	return t.Transformed == nil || !slices.Contains(t.Transformed.hiddenKey, column)
}

// TellsKeysApart reports whether the header tells different keys apart that have the same bytes.
func (t *Table) TellsKeysApart() bool {
	return (t.KeysMerge || t.Source.RawText) && len(t.exactKey) > 0
}

// AppendKey appends the record key of a row. The table must have a key. With transforms it is fit only for comparing.
func (t *Table) AppendKey(dst []byte, row tuple.Row) ([]byte, error) {
	return t.appendKey(&t.key, dst, row)
}

// AppendKeyHeader appends a row's key as the headers of a key change hold it.
func (t *Table) AppendKeyHeader(dst []byte, row tuple.Row) ([]byte, error) {
	return t.appendKey(&t.header, dst, row)
}

func (t *Table) appendKey(p *program, dst []byte, row tuple.Row) ([]byte, error) {
	t.event.After, t.keyRow = row, row
	return t.run(p, dst)
}

// AppendValue appends an event's envelope. Unchanged cells become placeholders. There must be no transforms.
func (t *Table) AppendValue(dst []byte, event *Event) ([]byte, error) {
	if err := t.load(event); err != nil {
		return dst, err
	}
	return t.run(&t.value, dst)
}

func (t *Table) load(event *Event) error {
	if event.KeyOnly && event.Op == envelope.OpDelete && t.keyless != nil {
		return t.keyless
	}
	t.event = *event
	return nil
}

func (t *Table) run(p *program, dst []byte) ([]byte, error) {
	dst, err := p.run(dst)
	t.unload(err)
	return dst, err
}

func (t *Table) unload(err error) {
	if err != nil {
		t.survey()
	}
	t.event.Before, t.event.After, t.keyRow = nil, nil, nil // or an idle table would hold on to the buffer of its last row
}

// survey lets every column see the event, so that one new plan will fit all of it.
func (t *Table) survey() {
	for _, column := range t.columns {
		if column == nil || column.mapping == nil {
			continue
		}
		if t.event.Before != nil && (column.Identity || !t.event.KeyOnly) {
			column.survey(t.event.Before)
		}
		if t.event.After != nil {
			column.survey(t.event.After)
		}
	}
}
