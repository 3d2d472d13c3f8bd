package plan

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/connector/internal/convert"
	"github.com/walpost/walpost/connector/internal/tuple"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

// exactColumn is a column that may have a value in [envelope.HeaderExact].
type exactColumn struct {
	index int
	lead  string // its name in JSON, and a colon
	// converter is nil for a fieldless column, which is in every header.
	converter *convert.Converter
}

var quote = (&envelope.Schema{Type: envelope.String}).JSONEncoder(false)

// planExact decides what the table's header may hold. Without the header, fieldless columns are not published.
func (c *Compiler) planExact(t *Table, keyed []*column) {
	if !c.sendsExact(t) {
		for i, column := range t.columns {
			if column != nil && column.mapping == nil {
				t.columns[i] = nil
			}
		}
		return
	}
	t.exact, t.exactKey = exactColumns(t.columns), exactColumns(keyed)
	for _, column := range keyed {
		column.standsIn = !column.hidden && c.cfg.Values.OnFailure != config.FailureFail
	}
}

// exactColumns picks the columns that may be inexact. Most tables have few, so their rows cost little.
func exactColumns(columns []*column) []exactColumn {
	var picked []exactColumn
	for _, c := range columns {
		if c == nil || c.hidden || c.mapping != nil && c.Inexact == nil {
			continue
		}
		exact := exactColumn{index: c.index, lead: string(quote(nil, envelope.Datum{Bytes: []byte(c.field)})) + ":"}
		if c.mapping != nil {
			exact.converter = &c.Converter
		}
		picked = append(picked, exact)
	}
	return picked
}

// sendsExact reports whether a table's records have the header. A transform that changes the fields may be there
// to hide one, and the header would no longer be true of the record.
func (c *Compiler) sendsExact(t *Table) bool {
	if t.Transformed == nil {
		return true
	}
	return t.Transformed.Intact && !slices.ContainsFunc(c.cfg.Transforms, func(transform config.Transform) bool {
		drop, _ := transform.Operation.(config.DropHeaders)
		return slices.Contains(drop.Names, envelope.HeaderExact)
	})
}

// WithExact returns the headers for a record with the key of keyRow and the given row images, any of which may be nil.
// That is headers itself unless the record needs an [envelope.HeaderExact].
func (t *Table) WithExact(slab Slab, headers []kgo.RecordHeader, keyRow, before, after tuple.Row) []kgo.RecordHeader {
	if len(t.exact) == 0 && len(t.exactKey) == 0 {
		return headers
	}
	c := t.compiler
	value := c.appendExact(slab.Room(), `"key":`, t.exactKey, keyRow)
	value = c.appendExact(value, `"before":`, t.exact, before)
	value = c.appendExact(value, `"after":`, t.exact, after)
	if len(value) == 0 {
		return headers
	}
	value[0] = '{'
	header := kgo.RecordHeader{Key: envelope.HeaderExact, Value: slab.Keep(append(value, '}'))}
	return c.keepHeaders(append(append(c.headerRoom(len(headers)+1), headers...), header))
}

// appendExact appends a comma and the member for a row, unless the row needs none.
func (c *Compiler) appendExact(dst []byte, member string, columns []exactColumn, row tuple.Row) []byte {
	if row == nil {
		return dst
	}
	start := len(dst)
	for i := range columns {
		column := &columns[i]
		cell := &row[column.index]
		d := envelope.Datum{Null: cell.Kind == tuple.Null, Bytes: cell.Text}
		switch {
		case column.converter == nil && cell.Kind == tuple.Unchanged:
			d.Bytes = c.cfg.Values.Placeholder
		case column.converter == nil:
		case cell.Kind != tuple.Text:
			continue
		default:
			c.scratch.Reset()
			if !column.converter.Inexact(&c.scratch, cell.Text) {
				continue
			}
			d.Bytes = column.converter.Exact(&c.scratch, cell.Text)
		}
		if len(dst) == start {
			dst = append(append(append(dst, ','), member...), '{')
		} else {
			dst = append(dst, ',')
		}
		dst = quote(append(dst, column.lead...), d)
	}
	if len(dst) > start {
		dst = append(dst, '}')
	}
	return dst
}
