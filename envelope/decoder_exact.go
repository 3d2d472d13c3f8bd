package envelope

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"
)

// rawByteBase plus a byte is the lone surrogate that stands in [HeaderExact] for a byte that is not UTF-8.
const rawByteBase = 0xdc00

// AppendExactText appends a value's text as the JSON string that [HeaderExact] holds.
func AppendExactText(dst, text []byte) []byte {
	if utf8.Valid(text) {
		return appendJSONString(dst, text)
	}
	dst = append(dst, '"')
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		switch {
		case r == utf8.RuneError && size == 1:
			dst = appendUnicodeEscape(dst, rawByteBase+rune(text[0]))
		case r < ' ' || r == '"' || r == '\\':
			dst = appendJSONEscape(dst, r)
		default:
			dst = append(dst, text[:size]...)
		}
		text = text[size:]
	}
	return append(dst, '"')
}

// appendExactString undoes [AppendExactText].
func appendExactString(dst, json []byte) ([]byte, error) {
	content, err := stringContent(json)
	if err != nil {
		return dst, err
	}
	return unescape(dst, content, true)
}

// ExactKeyHeader returns the part of a [HeaderExact] that is about the key, as a header of its own.
// It returns nil if there is no such part.
func ExactKeyHeader(header []byte) []byte {
	m, err := members(header, "key")
	if err != nil || m[0] == nil {
		return nil
	}
	return slices.Concat([]byte(`{"key":`), m[0], []byte("}"))
}

// AllColumns returns Columns with the fieldless columns in their places.
func (t *Table) AllColumns() []Column {
	all := slices.Clone(t.Columns)
	for _, column := range t.Fieldless {
		all = slices.Insert(all, min(max(column.Position-1, 0), len(all)), column)
	}
	return all
}

// applyExact gives the event's rows the values of its [HeaderExact].
func (d *Decoder) applyExact(e *Event, header []byte, table *Table) error {
	if len(header) > math.MaxInt32 {
		return fmt.Errorf("header %s is larger than 2 GiB", HeaderExact)
	}
	d.scanner = scanner{json: header}
	s := &d.scanner
	for more := s.open('{', '}'); more; more = s.next('}') {
		var row *Row
		switch string(s.name()) {
		case "key":
			row = &e.Key
		case "before":
			row = &e.Before
		case "after":
			row = &e.After
		}
		if row == nil || row.layout == nil {
			s.value()
			continue
		}
		d.exactRow(s, row, table)
	}
	if err := s.end(); err != nil {
		return fmt.Errorf("header %s: %w", HeaderExact, err)
	}
	return nil
}

// exactRow reads the header's object for one row. A name that the row lacks is a fieldless column, and is added
// after the row's fields.
func (d *Decoder) exactRow(s *scanner, row *Row, table *Table) {
	found, names := slices.Grow(d.found[:0], len(row.cells))[:len(row.cells)], d.scratch[:0]
	clear(found)
	next := 0
	for more := s.open('{', '}'); more; more = s.next('}') {
		name := s.name()
		if bytes.IndexByte(name, '\\') >= 0 {
			name, _ = appendUnescaped(nil, name) // A name with a bad escape matches no field.
		}
		value := s.value()
		if len(value) == 0 || value[0] != '"' && !isNull(value) || len(found) >= 2*maxColumns {
			s.fail("a column's text or null")
			return
		}
		text := span{uint32(s.at - len(value)), uint32(s.at)}
		if i := row.layout.findField(name, next); i >= 0 {
			found[i], next = text, i+1
			continue
		}
		found, names = append(found, text), append(append(names, name...), nameEnd...)
	}
	d.found, d.scratch = found, names
	if s.err != nil {
		return
	}
	if len(found) > len(row.cells) {
		wider := row.layout.withFieldless(names, table)
		if len(wider.columns) != len(found) {
			s.fail("names without a NUL")
			return
		}
		cells := d.newCells(len(found))
		copy(cells, row.cells)
		row.layout, row.cells = wider, cells
	}
	row.exact = &cutFrom(&d.exacts, 1)[0]
	*row.exact = exactValues{header: s.json, spans: cutFrom(&d.spans, len(found))}
	copy(row.exact.spans, found)
}

// nameEnd follows each name in a list of them. PostgreSQL allows it in no name.
const nameEnd = "\x00"

// findField returns the index of a field, or -1. The search begins at from, since a header keeps the fields' order.
func (l *layout) findField(name []byte, from int) int {
	for n := range l.columns {
		i := (from + n) % len(l.columns)
		if c := &l.columns[i]; cmp.Or(c.Field, c.Name) == string(name) {
			return i
		}
	}
	return -1
}

// withFieldless returns the layout that has the named columns after those of l.
func (l *layout) withFieldless(names []byte, table *Table) *layout {
	if wider := l.wider[string(names)]; wider != nil {
		return wider
	}
	wider := &layout{index: map[string]int{}}
	for _, column := range l.columns {
		wider.add(column)
	}
	for name := range strings.SplitSeq(strings.TrimSuffix(string(names), nameEnd), nameEnd) {
		column := Column{Name: name}
		if table != nil {
			column = columnOfField(table.Fieldless, name)
		}
		wider.add(column)
	}
	remember(&l.wider, string(names), wider)
	return wider
}
