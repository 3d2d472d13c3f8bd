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

// Carrier returns nil for a column that is not in the row images.
func (c *Compiler) Carrier(table *catalog.Table, index int) (*Carrier, error) {
	column, err := c.valueColumn(table, index)
	if column == nil || err != nil {
		return nil, err
	}
	return &Carrier{column: column, encode: column.Schema.JSONEncoder(false), decode: column.shape(c.cfg.Values.Binary).TextDecoder()}, nil
}

// Masked reports whether the column's values are hidden from the topic.
func (k *Carrier) Masked() bool { return k.column.masked }

// Carry returns the text that a sink writes for a value. Nil is NULL.
func (k *Carrier) Carry(text []byte) ([]byte, error) {
	d, err := k.datum(text)
	if c := k.column; errors.Is(err, ErrStale) {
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
	c.compiler.scratch.Reset()
	d, err := c.Convert(&c.compiler.scratch, text)
	if err != nil {
		err = c.failed(d.Null, err)
	}
	return d, err
}
