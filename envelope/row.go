package envelope

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"
)

// Row is a row image or a key. Its zero value is an empty row.
type Row struct {
	layout *layout
	json   []byte
	cells  []cell
	exact  *exactValues
}

// exactValues is a row's part of its record's [HeaderExact]. Most rows have none, so it is kept out of their cells.
type exactValues struct {
	header []byte
	// spans has each column's place in the header, which is empty for a column that the header lacks.
	spans []span
}

// layout is what the rows of one shape share.
type layout struct {
	columns []Column
	text    []TextDecoder
	index   map[string]int
	// wider holds the layouts that add fieldless columns to this one, by the names of those columns.
	wider map[string]*layout
}

// cell holds no pointers, so that the garbage collector need not look at the cells of a batch.
type cell struct {
	// field is where the value is in the row's JSON. It is empty for a fieldless column.
	field span
	state cellState
}

type span struct{ start, end uint32 }

func (s span) of(text []byte) []byte { return text[s.start:s.end] }

type cellState uint8

const (
	cellLogged cellState = iota
	cellUnchanged
	cellReselected
)

// Len returns the number of columns.
func (r Row) Len() int { return len(r.cells) }

// Columns describes the columns, as far as the topic does: Type is empty unless walpost wrote it,
// and Schema is nil for Debezium's JSON without schemas. Rows of one shape share the slice; do not change it.
func (r Row) Columns() []Column {
	if r.layout == nil {
		return nil
	}
	return r.layout.columns
}

// At returns the value of the column with this index.
func (r Row) At(i int) Value {
	c := &r.cells[i]
	return Value{json: c.field.of(r.json), exact: r.exact, layout: r.layout, column: int32(i), state: c.state}
}

// Get returns the value of the named column. If there is none, the value's accessors fail.
func (r Row) Get(name string) Value {
	if r.layout != nil {
		if i, ok := r.layout.index[name]; ok {
			return r.At(i)
		}
	}
	return Value{}
}

// All yields the name and value of each column, in order.
func (r Row) All() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		for i := range r.cells {
			if !yield(r.layout.columns[i].Name, r.At(i)) {
				return
			}
		}
	}
}

// String returns the row as name=value pairs, for people to read.
func (r Row) String() string {
	pairs := make([]string, 0, r.Len())
	for name, value := range r.All() {
		pairs = append(pairs, name+"="+value.String())
	}
	return strings.Join(pairs, " ")
}

// The reasons for which a [Value] has nothing to give.
var (
	ErrNoColumn  = errors.New("the row has no such column")
	ErrNull      = errors.New("the value is NULL")
	ErrUnchanged = errors.New("the value is unchanged, and is not in the event")
)

// Value is one column of a [Row].
type Value struct {
	json   []byte
	exact  *exactValues
	layout *layout
	column int32
	state  cellState
}

// Exists reports whether the row has the column.
func (v Value) Exists() bool { return v.layout != nil }

// IsNull reports whether the value is NULL. An unchanged value is not.
func (v Value) IsNull() bool {
	if v.Exact() {
		return v.state != cellUnchanged && isNull(v.exactJSON())
	}
	return v.state != cellUnchanged && isNull(v.json)
}

// Exact reports whether the value comes from [HeaderExact], since its field cannot hold it or it has no field.
// The accessors then give the header's value, and only [Value.JSON] gives the field's.
func (v Value) Exact() bool { return v.exact != nil && v.exact.spans[v.column] != span{} }

// exactJSON returns the header's string or null for the value, or nothing.
func (v Value) exactJSON() []byte {
	if v.exact == nil {
		return nil
	}
	return v.exact.spans[v.column].of(v.exact.header)
}

func (v Value) equal(other Value) bool {
	return bytes.Equal(v.json, other.json) && bytes.Equal(v.exactJSON(), other.exactJSON())
}

// Unchanged reports whether this is a large (TOAST) value that an update left alone, and that the event lacks.
func (v Value) Unchanged() bool { return v.state == cellUnchanged }

// Reselected reports whether this is an unchanged value that the connector read from the table.
// It may be newer than its event.
func (v Value) Reselected() bool { return v.state == cellReselected }

// JSON returns the value's field as Kafka Connect's JsonConverter writes it, whatever the format of the topic.
// For a column without a field it returns the value's text as a JSON string, or null.
func (v Value) JSON() []byte {
	if len(v.json) == 0 && v.Exact() {
		return v.exactJSON()
	}
	return v.json
}

// AppendText appends the value in a form that PostgreSQL reads as its type: 12.50, 2024-01-02, {a,b}.
// Where the column has no schema, that is only the envelope's number or string.
func (v Value) AppendText(dst []byte) ([]byte, error) {
	if !v.Exists() {
		return dst, ErrNoColumn
	}
	var err error
	switch {
	case v.Unchanged():
		err = ErrUnchanged
	case v.IsNull():
		err = ErrNull
	case v.Exact():
		dst, err = appendExactString(dst, v.exactJSON())
	default:
		dst, err = v.layout.text[v.column](dst, v.json)
	}
	return dst, v.named(err)
}

func (v Value) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("column %s: %w", v.layout.columns[v.column].Name, err)
}

// Text returns what [Value.AppendText] appends. It is exact for every type, numeric included.
func (v Value) Text() (string, error) {
	text, err := v.AppendText(nil)
	return string(text), err
}

// String returns the value for people to read: its text, NULL or (unchanged).
func (v Value) String() string {
	switch text, err := v.Text(); {
	case err == nil:
		return text
	case v.Unchanged():
		return "(unchanged)"
	case v.IsNull():
		return "NULL"
	default:
		return string(v.JSON())
	}
}

func parseValue[T any](v Value, parse func(string) (T, error)) (T, error) {
	text, err := v.Text()
	if err != nil {
		var zero T
		return zero, err
	}
	result, err := parse(text)
	return result, v.named(err)
}

// Int64 returns a whole number, which may be a numeric such as 10.00.
func (v Value) Int64() (int64, error) {
	return parseValue(v, func(text string) (int64, error) {
		if whole, fraction, _ := strings.Cut(text, "."); strings.Trim(fraction, "0") == "" {
			text = whole
		}
		return strconv.ParseInt(text, 10, 64)
	})
}

// Float64 returns the nearest float64 to a number.
func (v Value) Float64() (float64, error) {
	return parseValue(v, func(text string) (float64, error) { return strconv.ParseFloat(text, 64) })
}

// Bool returns a boolean.
func (v Value) Bool() (bool, error) { return parseValue(v, strconv.ParseBool) }

// Bytes returns the bytes of a bytea.
func (v Value) Bytes() ([]byte, error) { return parseValue(v, parseBytea) }

// Time returns a date or a timestamp, in UTC. It fails on infinity, and outside the years 1 to 9999.
func (v Value) Time() (time.Time, error) {
	return parseValue(v, func(text string) (time.Time, error) {
		for _, form := range []string{time.DateTime + "Z07", time.DateTime + "Z07:00", time.DateTime, time.DateOnly, time.RFC3339} {
			if t, err := time.Parse(form, text); err == nil {
				return t.UTC(), nil
			}
		}
		return time.Time{}, fmt.Errorf("%.40q is not a date or timestamp of the years 1 to 9999", text)
	})
}
