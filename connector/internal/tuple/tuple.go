// Package tuple holds a row as PostgreSQL sends it, and reads one from each of the forms it comes in.
//
// Values are PostgreSQL's text, whether they come from pgoutput, from COPY or from a query, so that one
// converter per type serves them all.
package tuple

import "bytes"

// Kind says what a cell holds. Its values are the tags that pgoutput uses.
type Kind byte

// The kinds of cell.
const (
	Null Kind = 'n'
	Text Kind = 't'
	// Unchanged stands for a large value that an update left alone, and PostgreSQL therefore did not log.
	Unchanged Kind = 'u'
)

// Cell is one column of a row.
type Cell struct {
	Kind Kind
	// Text points into the buffer that the row was read from, and lives as long as that does.
	Text []byte
}

// Row has a cell for each column of its table, in order. A nil Row is an absent one.
type Row []Cell

// Equal reports whether two cells hold the same.
func (c Cell) Equal(other Cell) bool { return c.Kind == other.Kind && bytes.Equal(c.Text, other.Text) }

// Size is about how much memory the row takes.
func (r Row) Size() int {
	const perCell = 32
	size := len(r) * perCell
	for _, cell := range r {
		size += len(cell.Text)
	}
	return size
}

// Clone returns a row that shares no memory with r.
func (r Row) Clone() Row {
	size := 0
	for _, cell := range r {
		size += len(cell.Text)
	}
	clone, text := make(Row, len(r)), make([]byte, 0, size)
	for i, cell := range r {
		start := len(text)
		text = append(text, cell.Text...)
		clone[i] = Cell{Kind: cell.Kind, Text: text[start:len(text):len(text)]}
	}
	return clone
}

// Complete gives each unchanged cell the value that other has, if it has one.
func (r Row) Complete(other Row) {
	for i := range min(len(r), len(other)) {
		if r[i].Kind == Unchanged && other[i].Kind == Text {
			r[i] = other[i]
		}
	}
}
