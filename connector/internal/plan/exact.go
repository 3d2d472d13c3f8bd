package plan

import (
	"slices"
	"unicode/utf8"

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
	// converter and inexact are nil for a fieldless column, which is in every header.
	converter *convert.Converter
	inexact   convert.Test
}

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
		if c == nil || c.hidden {
			continue
		}
		exact := exactColumn{index: c.index}
		if c.mapping != nil {
			exact.converter, exact.inexact = &c.Converter, c.inexact()
		}
		if c.mapping == nil || exact.inexact != nil {
			exact.lead = string(envelope.AppendExactText(nil, []byte(c.field))) + ":"
			picked = append(picked, exact)
		}
	}
	return picked
}

// inexact returns the test for the values that a column's field cannot hold, or nil if there are none.
func (c *column) inexact() convert.Test {
	inexact := c.Inexact
	switch {
	case c.hidden:
		return nil
	case !c.table.RawText:
		return inexact
	}
	return func(s *convert.Scratch, text []byte) bool {
		return !utf8.Valid(text) || inexact != nil && inexact(s, text)
	}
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
		text := cell.Text
		switch {
		case column.converter == nil && cell.Kind == tuple.Unchanged:
			text = c.cfg.Values.Placeholder
		case column.converter == nil:
		case cell.Kind != tuple.Text:
			continue
		default:
			c.scratch.Reset()
			if !column.inexact(&c.scratch, cell.Text) {
				continue
			}
			text = column.converter.Exact(&c.scratch, cell.Text)
		}
		if len(dst) == start {
			dst = append(append(append(dst, ','), member...), '{')
		} else {
			dst = append(dst, ',')
		}
		dst = append(dst, column.lead...)
		if cell.Kind == tuple.Null {
			dst = append(dst, "null"...)
		} else {
			dst = envelope.AppendExactText(dst, text)
		}
	}
	if len(dst) > start {
		dst = append(dst, '}')
	}
	return dst
}
