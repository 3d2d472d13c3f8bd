package plan

import (
	"errors"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/envelope"
)

// Carrier takes single values of a column the whole way, through the envelope and back to PostgreSQL's text.
// So it knows what a sink makes of them without a second account of which modes lose what.
type Carrier struct {
	column *column
	encode envelope.Encoder
	decode envelope.TextDecoder
	json   []byte
}

// Carrier returns nil for a column that is not published.
func (c *Compiler) Carrier(table *catalog.Table, index int) (*Carrier, error) {
	column, err := c.valueColumn(table, index)
	if column == nil || err != nil {
		return nil, err
	}
	k := &Carrier{column: column}
	if column.mapping != nil {
		k.encode, k.decode = column.Schema.JSONEncoder(false), k.Column().TextDecoder()
	}
	return k, nil
}

// Column describes the column as the control topic does.
func (k *Carrier) Column() envelope.Column {
	return k.column.shape(k.column.compiler.cfg.Values.Binary)
}

// Hidden reports whether the column is masked or truncated.
func (k *Carrier) Hidden() bool { return k.column.hidden }

// Altered reports whether the user has asked for other values than the source's: by a mask, a truncation,
// a mode that rounds, or a default in place of NULL.
func (k *Carrier) Altered() bool {
	c := k.column
	return c.mapping != nil && (c.hidden || c.Rounds || !c.null.Null && !c.NotNull)
}

// Carry returns the text that a sink writes for a value. Nil is NULL.
func (k *Carrier) Carry(text []byte) ([]byte, error) {
	c := k.column
	if c.mapping == nil {
		return text, nil
	}
	scratch := &c.compiler.scratch
	scratch.Reset()
	if inexact := c.inexact(); text != nil && inexact != nil && inexact(scratch, text) {
		return append([]byte{}, c.Exact(scratch, text)...), nil
	}
	d, err := k.datum(text)
	if errors.Is(err, ErrStale) {
		var wider *Carrier
		if wider, err = c.compiler.Carrier(c.table, c.index); err == nil {
			*k = *wider
			d, err = k.datum(text)
		}
	}
	if err != nil || d.Null {
		return nil, err
	}
	k.json = k.encode(k.json[:0], d)
	return k.decode(make([]byte, 0, len(text)+1), k.json)
}

func (k *Carrier) datum(text []byte) (envelope.Datum, error) {
	c := k.column
	if text == nil {
		return c.null, nil
	}
	d, err := c.Convert(&c.compiler.scratch, text)
	if err != nil {
		err = c.failed(d.Null, err)
	}
	return d, err
}
