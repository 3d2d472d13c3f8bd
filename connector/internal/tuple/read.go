package tuple

import (
	"bytes"
	"encoding/binary"
	"errors"
)

// ErrMalformed means that bytes are not a row in the form that was expected.
var ErrMalformed = errors.New("malformed row")

// FromPgoutput reads the TupleData at the start of data into the room that row has, and returns what follows it.
func FromPgoutput(row Row, data []byte) (Row, []byte, error) {
	if len(data) < 2 {
		return nil, nil, ErrMalformed
	}
	columns := int(binary.BigEndian.Uint16(data))
	row, data = emptied(row), data[2:]
	for range columns {
		if len(data) == 0 {
			return nil, nil, ErrMalformed
		}
		kind := Kind(data[0])
		switch {
		case kind == Null || kind == Unchanged:
			row, data = append(row, Cell{Kind: kind}), data[1:]
		case kind == Text && len(data) >= 5 && uint64(binary.BigEndian.Uint32(data[1:])) <= uint64(len(data)-5):
			end := 5 + int(binary.BigEndian.Uint32(data[1:]))
			row, data = append(row, Cell{Kind: Text, Text: data[5:end:end]}), data[end:]
		default:
			return nil, nil, ErrMalformed
		}
	}
	return row, data, nil
}

// FromCopy reads one line of COPY's text format, without its newline, into the room that row has.
// It undoes escapes in place.
func FromCopy(row Row, line []byte, columns int) (Row, error) {
	row = emptied(row)
	if columns == 0 && len(line) == 0 {
		return row, nil
	}
	escapes := bytes.IndexByte(line, '\\') >= 0
	for more := true; more; {
		text := line
		if tab := bytes.IndexByte(line, '\t'); tab >= 0 {
			text, line = line[:tab:tab], line[tab+1:]
		} else {
			more = false
		}
		switch {
		case !escapes:
			row = append(row, Cell{Kind: Text, Text: text})
		case string(text) == `\N`:
			row = append(row, Cell{Kind: Null})
		default:
			row = append(row, Cell{Kind: Text, Text: unescape(text)})
		}
	}
	if len(row) != columns {
		return nil, ErrMalformed
	}
	return row, nil
}

// controls holds the bytes that COPY TO writes as a backslash and a letter. It never writes octal or hex escapes.
var controls = [256]byte{'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t', 'v': '\v'}

func unescape(text []byte) []byte {
	at := bytes.IndexByte(text, '\\')
	if at < 0 {
		return text
	}
	out, rest := text[:at], text[at:]
	for len(rest) >= 2 { // rest begins with a backslash
		c := rest[1]
		if controls[c] != 0 {
			c = controls[c]
		}
		plain := rest[2:]
		if next := bytes.IndexByte(plain, '\\'); next >= 0 {
			plain = plain[:next]
		}
		out, rest = append(append(out, c), plain...), rest[2+len(plain):]
	}
	return append(out, rest...)
}

// FromValues appends to row a cell for each value of a query's result, in which nil is NULL.
func FromValues(row Row, values [][]byte) Row {
	for _, value := range values {
		if value == nil {
			row = append(row, Cell{Kind: Null})
		} else {
			row = append(row, Cell{Kind: Text, Text: value})
		}
	}
	return row
}

// emptied never returns nil, which is an absent row and not one without columns.
func emptied(row Row) Row {
	if row == nil {
		return Row{}
	}
	return row[:0]
}
