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

// column is a column as a field of the key or of the row images. A fieldless column has no mapping, and is only
// in [envelope.HeaderExact].
type column struct {
	*catalog.Column
	*mapping
	compiler *Compiler
	table    *catalog.Table
	index    int
	field    string
	inKey    bool
	// hidden is set if the user has masked, hashed or truncated the column, or has excluded a key column.
	// masked is set for the first two.
	hidden, masked bool
	// standsIn is set for a key column whose inexact values are in the header, so that the field may hold a stand-in.
	standsIn bool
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

func (c *column) id() columnID { return columnID{c.table.OID, c.TypeOID, c.Name} }

// past returns a copy of the column's history.
func (c *column) past() history {
	if h := c.compiler.columns[c.id()]; h != nil {
		return *h
	}
	return history{}
}

// history is for adding to. Most columns never have one.
func (c *column) history() *history {
	columns, id := c.compiler.columns, c.id()
	if columns[id] == nil {
		columns[id] = &history{}
	}
	return columns[id]
}

// newColumn returns a column that has no mapping yet, and what that depends on.
func (c *Compiler) newColumn(table *catalog.Table, index int) (*column, likeness) {
	source := &table.Columns[index]
	return &column{Column: source, compiler: c, table: table, index: index, field: c.cfg.Values.FieldNames.Field(source.Name)},
		// Without its key columns a record would stand for other rows too.
		likeness{of: source.Type, expression: source.Default, nullable: !source.NotNull, needed: slices.Contains(table.Key, index)}
}

// keyColumn takes the same column of the row images, which is nil if that is excluded.
func (c *Compiler) keyColumn(table *catalog.Table, index int, inRows *column) *column {
	column, like := c.newColumn(table, index)
	column.inKey, like.inKey = true, true
	column.hidden = inRows == nil || inRows.hidden
	if inRows == nil {
		// Debezium's stream knows nothing of an excluded column, and a key's schema decides its partition.
		like.expression, like.optional = "", true
	}
	column.mapping = c.mapping(like, column.past().wider, nil)
	return column
}

// valueColumn returns nil for a column that is not published.
func (c *Compiler) valueColumn(table *catalog.Table, index int) (*column, error) {
	column, like := c.newColumn(table, index)
	if excluded, err := column.excluded(); excluded || err != nil {
		return nil, err
	}
	rules, err := column.findRules()
	if err != nil {
		return nil, err
	}
	var hide func(*convert.Converter)
	if column.hidden {
		hide = func(converter *convert.Converter) { rules.hide(column, converter) }
	}
	past := column.past()
	like.nullable = like.nullable || past.nullable
	column.mapping = c.mapping(like, past.wider, hide)
	switch {
	case column.mapping == nil && (column.hidden || c.transformHides(column.field, false)):
		return nil, nil
	case column.mapping == nil:
		column.warn("a column has no field, since its type has no mapping; only walpost's sinks and library find it, " +
			"in the header " + envelope.HeaderExact + ", and include.unknown.datatypes=true gives it a field")
	case !column.hidden && rules.cut == nil:
		err = column.propagate()
	}
	return column, err
}

func (c *column) warn(message string) {
	if !c.past().warned {
		c.compiler.log.Warn(message, "table", c.table.String(), "column", c.Name, "type", c.Type.SQL)
	}
	c.history().warned = true
}

// node returns the column's leaf in a row, of which keyOnly says whether it has only the replica identity.
func (c *column) node(row *tuple.Row, keyOnly *bool) tree.Node {
	n := tree.Node{Name: c.field, Schema: c.Schema, Default: c.schemaDefault}
	if c.inKey || !c.hidden {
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
			if d, err = c.salvage(cell.Text, d, err); err != nil {
				return dst, err
			}
		}
		return encode(dst, d), nil
	}
	return n
}

// salvage returns what is sent for a value that did not convert cleanly, given the nearest datum.
func (c *column) salvage(text []byte, nearest envelope.Datum, cause error) (envelope.Datum, error) {
	_, lost := errors.AsType[*convert.LossError](cause)
	switch {
	case !lost || !nearest.Null || !c.standsIn:
	case c.KeyStandIn != nil:
		return c.KeyStandIn(&c.compiler.scratch, text)
	case c.Merges:
		return c.Zero(), nil
	}
	return nearest, c.failed(nearest.Null, cause)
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
	c.history().nullable = true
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
		c.history().wider.Add(misfit)
		return true
	}
	_, lost := errors.AsType[*convert.LossError](err)
	if lost && null && !c.Schema.Optional && !c.inKey && c.compiler.cfg.Values.OnFailure != config.FailureFail {
		c.history().nullable = true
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
		c.history().nullable = true
	}
}

// count logs the first loss of each kind in a column, and then the tenth, the hundredth and so on.
func (c *column) count(loss *convert.LossError, null bool, mode config.FailureMode) {
	history := c.history()
	if history.losses == nil {
		history.losses = map[*convert.LossError]int64{}
	}
	history.losses[loss]++
	count := history.losses[loss]
	for n := count; n > 1; n /= 10 {
		if n%10 != 0 {
			return
		}
	}
	log := (*slog.Logger).Warn
	if mode == config.FailureSkip {
		log = (*slog.Logger).Info
	}
	message := "a field does not hold its value exactly"
	if null {
		message = "a field is null, since it cannot hold its value"
	}
	log(c.compiler.log, message, "table", c.table.String(), "column", c.Name, "cause", loss.What, "cure", loss.Cure, "count", count)
}

func (c *column) shape(binary config.BinaryMode) envelope.Column {
	shape := envelope.Column{
		Name: c.Name, Type: c.Type.SQL, Enum: c.Type.Enum || c.Type.Element != nil && c.Type.Element.Enum,
		NotNull: c.NotNull && !c.past().nullable,
	}
	if c.field != c.Name {
		shape.Field = c.field
	}
	if c.Type.Money != nil {
		shape.MoneyDigits = &c.Type.Money.Digits
	}
	if c.mapping == nil {
		shape.Schema = &envelope.Schema{Type: envelope.String, Optional: true}
		return shape
	}
	shape.Schema = &c.Schema
	if c.Encoded {
		shape.Bytes = string(binary)
	}
	if c.hidden && !c.inKey {
		shape.NotNull = shape.NotNull && !c.Schema.Optional
	}
	if c.Rewritten && !c.keepsType() {
		shape.Type, shape.Enum, shape.MoneyDigits = "text", false, nil
	}
	return shape
}

// keepsType reports whether the column's type takes every value that its mask or truncation gives.
func (c *column) keepsType() bool {
	if c.masked {
		return c.Type.Name == "json" || c.Type.Name == "jsonb"
	}
	return convert.IsCharacter(c.Type) || c.Type.Name == "bytea"
}
