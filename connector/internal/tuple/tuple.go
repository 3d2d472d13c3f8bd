// Package tuple holds a row as PostgreSQL sends it, and reads one from each of the forms it comes in.
//
// Values are PostgreSQL's text, whether they come from pgoutput, from COPY or from a query, so that one
// converter per type serves them all.
package tuple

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
