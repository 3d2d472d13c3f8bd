package plan

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/connector/internal/convert"
	"github.com/walpost/walpost/connector/internal/tree"
	"github.com/walpost/walpost/connector/internal/tuple"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

// column is a column as a field of the key or of the row images.
type column struct {
	catalog.Column
	*convert.Converter
	compiler *Compiler
	history  *history
	table    *catalog.Table
	index    int
	field    string
	inKey    bool
	masked   bool // its values are no longer of its type
	cut      bool // by column.truncate.to.N.chars

	schemaDefault *envelope.Datum

	// What stands for NULL, for a value that a key-only old row lacks, and for an unchanged one.
	null, unlogged, placeholder envelope.Datum
}

type columnID struct {
	table, typeOID uint32
	name           string
}

// history is what a column's values have shown. It outlasts plans.
type history struct {
	// nullable is set once a required field has had to hold null. The catalog's NOT NULL is today's,
	// and the row may be older.
	nullable bool
	wider    convert.MisfitError
	losses   map[*convert.LossError]int64
	warned   bool // of how the column is mapped
}

func (c *Compiler) newColumn(table *catalog.Table, index int, values config.Values) *column {
	source := table.Columns[index]
	id := columnID{table.OID, source.TypeOID, source.Name}
	if c.columns[id] == nil {
		c.columns[id] = &history{}
	}
	// Without its key columns a record would stand for other rows too.
	values.IncludeUnknown = values.IncludeUnknown ||
		slices.Contains(table.Key, index) && convert.For(source.Type, convert.Options{Values: &values}) == nil
	return &column{
		Column: source, compiler: c, history: c.columns[id], table: table, index: index,
		field:     values.FieldNames.Field(source.Name),
		Converter: convert.For(source.Type, convert.Options{Values: &values, Wider: c.columns[id].wider}),
	}
}

func (c *Compiler) keyColumn(table *catalog.Table, index int, carried bool) *column {
	column := c.newColumn(table, index, c.cfg.Values)
	column.inKey = true
	if !carried {
		// Debezium's stream knows nothing of an excluded column, and a key's schema decides its partition.
		column.Column.Default, column.Schema.Optional = "", true
	}
	column.finish(c.cfg.Key, !column.NotNull)
	return column
}

// valueColumn returns nil for a column that is not in the row images.
func (c *Compiler) valueColumn(table *catalog.Table, index int) (*column, error) {
	if ok, err := c.cfg.Capture.Column(table.Schema, table.Name, table.Columns[index].Name); !ok {
		return nil, err
	}
	column := c.newColumn(table, index, c.cfg.Values)
	if column.Converter == nil {
		column.warn("a column is left out, since its type has no mapping; include.unknown.datatypes=true sends its text")
		return nil, nil
	}
	column.finish(c.cfg.Value, !column.NotNull || column.history.nullable)
	return column, column.applyRules()
}

func (c *column) warn(message string) {
	if !c.history.warned {
		c.compiler.log.Warn(message, "table", c.table.String(), "column", c.Name, "type", c.Type.SQL)
	}
	c.history.warned = true
}

// finish gives the schema its optionality and default, and works out the stand-ins.
func (c *column) finish(format config.Converter, nullable bool) {
	c.Schema.Optional = c.Schema.Optional || nullable
	c.null, c.unlogged, c.placeholder = envelope.Datum{Null: true}, c.Zero(), c.Placeholder(c.compiler.cfg.Values.Placeholder)
	if d, ok := c.Converter.Default(c.Column.Default); ok && !c.Type.Domain {
		c.Schema.Default, c.schemaDefault, c.unlogged = c.Schema.JSONEncoder(format.NumericDecimals)(nil, d), &d, d
		// Transforms come before the converter, and must see NULL.
		if format.NullAsDefault && (c.compiler.chain == nil || !nullable) {
			c.null = d
		}
	}
	if nullable {
		c.unlogged = c.null
	}
}

// node returns the column's leaf in a row, of which keyOnly says whether it has only the replica identity.
func (c *column) node(row *tuple.Row, keyOnly *bool) tree.Node {
	n := tree.Node{Name: c.field, Schema: c.Schema, Default: c.schemaDefault}
	if !c.masked && !c.cut {
		n.Column = c.Name
	}
	n.Write = func(dst []byte, encode envelope.Encoder) ([]byte, error) {
		cell := &(*row)[c.index]
		if cell.Kind != tuple.Text {
			d, err := c.standIn(cell.Kind, *keyOnly)
			if err != nil {
				return dst, err
			}
			return encode(dst, *d), nil
		}
		c.compiler.scratch.Reset()
		d, err := c.Convert(&c.compiler.scratch, cell.Text)
		if err != nil {
			if err := c.failed(d.Null, err); err != nil {
				return dst, err
			}
		}
		return encode(dst, d), nil
	}
	return n
}

// standIn returns what is sent for a cell that has no text.
func (c *column) standIn(kind tuple.Kind, keyOnly bool) (*envelope.Datum, error) {
	switch {
	case kind == tuple.Null && keyOnly && !c.Identity:
		return &c.unlogged, nil
	case c.inKey && (kind == tuple.Unchanged || c.NotNull):
		return nil, c.missingKey()
	case kind == tuple.Null && (c.Schema.Optional || !c.null.Null):
		return &c.null, nil
	case kind == tuple.Unchanged:
		return &c.placeholder, nil
	}
	c.history.nullable = true
	return nil, ErrStale
}

func (c *column) missingKey() error {
	if err := c.table.CheckKey(); err != nil {
		return err
	}
	return fmt.Errorf("a change to table %s has no value for the key column %q: "+
		"choose a key that every change has with message.key.columns", c.table, c.Name)
}

// failed decides what becomes of a value that did not convert cleanly. It returns nil if its datum is to be sent.
func (c *column) failed(null bool, err error) error {
	if c.widen(null, err) {
		return ErrStale
	}
	loss, ok := errors.AsType[*convert.LossError](err)
	mode := c.compiler.cfg.Values.OnFailure
	if !ok || mode == config.FailureFail || c.inKey && null {
		return fmt.Errorf("column %q of table %s, of type %s: %w", c.Name, c.table, c.Type.SQL, err)
	}
	if !c.inKey {
		c.count(loss, null, mode)
	}
	return nil
}

// widen reports whether a value needs a wider schema, and notes that for the next plan.
func (c *column) widen(null bool, err error) bool {
	if misfit, ok := errors.AsType[*convert.MisfitError](err); ok {
		c.history.wider.Add(misfit)
		return true
	}
	_, lost := errors.AsType[*convert.LossError](err)
	if lost && null && !c.Schema.Optional && !c.inKey && c.compiler.cfg.Values.OnFailure != config.FailureFail {
		c.history.nullable = true
		return true
	}
	return false
}

// survey notes what a row needs of the next plan.
func (c *column) survey(row tuple.Row) {
	if cell := row[c.index]; cell.Kind == tuple.Text {
		c.compiler.scratch.Reset()
		d, err := c.Convert(&c.compiler.scratch, cell.Text)
		c.widen(d.Null, err)
	} else if cell.Kind == tuple.Null && !c.Schema.Optional && c.null.Null && !slices.Contains(c.table.Key, c.index) {
		c.history.nullable = true
	}
}

// count logs the first loss of each kind in a column, and then the tenth, the hundredth and so on.
func (c *column) count(loss *convert.LossError, null bool, mode config.FailureMode) {
	if c.history.losses == nil {
		c.history.losses = map[*convert.LossError]int64{}
	}
	c.history.losses[loss]++
	count := c.history.losses[loss]
	for n := count; n > 1; n /= 10 {
		if n%10 != 0 {
			return
		}
	}
	log := (*slog.Logger).Warn
	if mode == config.FailureSkip {
		log = (*slog.Logger).Info
	}
	message := "a value is not sent exactly"
	if null {
		message = "a value is sent as null"
	}
	log(c.compiler.log, message, "table", c.table.String(), "column", c.Name, "cause", loss.What, "cure", loss.Cure, "count", count)
}

func (c *column) shape(binary config.BinaryMode) envelope.Column {
	shape := envelope.Column{
		Name: c.Name, Type: c.Type.SQL, Enum: c.Type.Enum || c.Type.Element != nil && c.Type.Element.Enum,
		NotNull: c.NotNull && !c.history.nullable, Schema: &c.Schema,
	}
	if c.field != c.Name {
		shape.Field = c.field
	}
	if c.masked {
		shape.Type, shape.Enum = "text", false
	} else if c.Encoded {
		shape.Bytes = string(binary)
	}
	return shape
}
