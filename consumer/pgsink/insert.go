package pgsink

import (
	"context"
	"io"
	"strings"

	"github.com/walpost/walpost/envelope"
)

// copyFrom is the number of rows from which COPY repays its round trip.
const copyFrom = 32

// insertion is rows that are new to a table.
type insertion struct {
	table        string
	names, types []string
	count        int
	write        func(w valueWriter, row int) error
	// suffix follows the SELECT of an INSERT, and rules COPY out.
	suffix string
	blame  *envelope.Event
}

func (db *database) insert(ctx context.Context, in insertion) error {
	columns := in.table + " (" + strings.Join(in.names, ", ") + ")"
	if in.count >= copyFrom && in.suffix == "" {
		if err := db.flush(ctx); err != nil {
			return err
		}
		text := &copyText{in: in}
		_, err := db.conn.PgConn().CopyFrom(ctx, text, "COPY "+columns+" FROM STDIN")
		if text.err != nil {
			return text.err
		}
		return err
	}
	r := newRows(in.types...)
	for row := range in.count {
		if err := in.write(r, row); err != nil {
			return err
		}
	}
	r.blame = in.blame
	return db.queueRows(ctx, r, func(source string) string {
		return "INSERT INTO " + columns + " OVERRIDING SYSTEM VALUE SELECT * FROM " + source + in.suffix
	}, nil)
}

// copyText makes rows in COPY's text format as they are read, so that the server works on one part while the next is made.
type copyText struct {
	in          insertion
	row, column int
	text        []byte
	err         error
}

func (c *copyText) Read(p []byte) (int, error) {
	for ; len(c.text) < len(p) && c.row < c.in.count; c.row++ {
		if c.err = c.in.write(c, c.row); c.err != nil {
			return 0, c.err
		}
	}
	if len(c.text) == 0 {
		return 0, io.EOF
	}
	n := copy(p, c.text)
	if rest := c.text[n:]; len(rest) < n {
		c.text = append(c.text[:0], rest...)
	} else {
		c.text = rest
	}
	return n, nil
}

func (c *copyText) add(text []byte) {
	if text == nil {
		c.text = append(c.text, `\N`...)
	} else {
		c.text = appendCopyEscaped(c.text, text)
	}
	if c.column++; c.column < len(c.in.names) {
		c.text = append(c.text, '\t')
	} else {
		c.text, c.column = append(c.text, '\n'), 0
	}
}

var copyEscapes = [256]byte{'\\': '\\', '\t': 't', '\n': 'n', '\r': 'r'}

func appendCopyEscaped(dst, text []byte) []byte {
	start := 0
	for i, c := range text {
		if escape := copyEscapes[c]; escape != 0 {
			dst, start = append(append(dst, text[start:i]...), '\\', escape), i+1
		}
	}
	return append(dst, text[start:]...)
}
