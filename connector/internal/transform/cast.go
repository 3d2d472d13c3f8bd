package transform

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/walpost/walpost/connector/internal/tree"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

func (r *Record) cast(op config.Cast) {
	if op.Whole == "" {
		if n := r.target(); n != nil {
			for i, field := range n.Fields {
				if to, ok := op.Fields[field.Name]; ok {
					n.Fields[i] = r.castTo(field, envelope.Schema{Type: to, Optional: field.Schema.Optional})
				}
			}
		}
		return
	}
	if side, _ := r.side(); !r.IsNull(*side) {
		// The whole keeps its logical name, unless a converter would then take it for the old type.
		schema := (*side).Schema
		if schema.Type, schema.Default = op.Whole, nil; schema.Name == tree.Decimal || isConnectTime(&schema) {
			schema = envelope.Schema{Type: op.Whole, Optional: schema.Optional}
		}
		**side = r.castTo(**side, schema)
	}
}

func (r *Record) castTo(n tree.Node, schema envelope.Schema) tree.Node {
	change := caster(&n.Schema, schema.Type)
	if change == nil {
		change = r.impossible(n, "%s cannot be cast to %s", describe(&n.Schema), schema.Type)
	}
	cast := r.mapped(n, schema, change)
	if n.Default != nil {
		d, err := change(*n.Default)
		if err != nil {
			r.fail("the default of the field %q: %w", n.Name, err)
		}
		d.Bytes = bytes.Clone(d.Bytes)
		cast.Default, cast.ShowsDefault = &d, n.ShowsDefault
	}
	if schema.Type == envelope.String || isInteger(n.Schema.Type) && bitsOf(schema.Type) >= bitsOf(n.Schema.Type) {
		cast.Column = n.Column
	}
	return cast
}

// caster returns Java's conversion between two types, or nil if there is none.
func caster(from *envelope.Schema, to envelope.Type) conversion {
	switch {
	case from.Type == envelope.Array || from.Type == envelope.Map || from.Type == envelope.Struct:
		return nil
	case to == envelope.String:
		var room []byte
		printer := tree.Printer(from)
		return func(d envelope.Datum) (envelope.Datum, error) {
			room = printer(room[:0], d)
			return envelope.Datum{Bytes: room}, nil
		}
	case from.Name == tree.Decimal:
		return decimalCaster(from, to)
	case from.Type == envelope.Bytes:
		return nil
	case from.Type == envelope.String:
		return func(d envelope.Datum) (envelope.Datum, error) { return parse(d.Bytes, to) }
	case isFloat(from.Type):
		return func(d envelope.Datum) (envelope.Datum, error) { return fromFloat(d.Float, to), nil }
	default:
		return func(d envelope.Datum) (envelope.Datum, error) { return fromInteger(d.Int, to), nil }
	}
}

func fromInteger(n int64, to envelope.Type) envelope.Datum {
	switch to {
	case envelope.Float32:
		return envelope.Datum{Float: float64(float32(n))}
	case envelope.Float64:
		return envelope.Datum{Float: float64(n)}
	case envelope.Boolean:
		return boolean(n != 0)
	default:
		return envelope.Datum{Int: narrow(n, to)}
	}
}

// fromFloat stops at the ends of an int64 or, on the way to anything narrower, of an int32.
func fromFloat(f float64, to envelope.Type) envelope.Datum {
	most := int64(math.MaxInt32)
	if to == envelope.Int64 || to == envelope.Boolean {
		most = math.MaxInt64
	}
	switch {
	case isFloat(to):
		return float(f, to)
	case math.IsNaN(f):
		return envelope.Datum{}
	case f >= float64(most):
		return fromInteger(most, to)
	case f <= float64(-most-1):
		return fromInteger(-most-1, to)
	default:
		return fromInteger(int64(f), to)
	}
}

// decimalCaster goes by way of the decimal's text, which keeps the rounding exact.
func decimalCaster(from *envelope.Schema, to envelope.Type) conversion {
	var room []byte
	printer := tree.Printer(from)
	return func(d envelope.Datum) (envelope.Datum, error) {
		if room = printer(room[:0], d); isFloat(to) {
			return parse(room, to)
		}
		whole, _, _ := bytes.Cut(room, []byte("."))
		if len(whole) < 19 && !bytes.ContainsRune(room, 'E') {
			n, err := strconv.ParseInt(string(whole), 10, 64)
			return fromInteger(n, to), err
		}
		number, ok := new(big.Rat).SetString(string(room))
		if !ok {
			return d, errors.New("the decimal is too large")
		}
		return fromInteger(truncated(number), to), nil
	}
}

func parse(text []byte, to envelope.Type) (d envelope.Datum, err error) {
	switch {
	case to == envelope.Boolean:
		return boolean(bytes.EqualFold(text, []byte("true"))), nil
	case isInteger(to):
		d.Int, err = strconv.ParseInt(string(text), 10, bitsOf(to))
	default:
		size := 64
		if to == envelope.Float32 {
			size = 32
		}
		// Java allows white space, and the suffix of a literal.
		if text = bytes.TrimSpace(text); len(text) > 1 && strings.IndexByte("fFdD", text[len(text)-1]) >= 0 {
			text = text[:len(text)-1]
		}
		if d.Float, err = strconv.ParseFloat(string(text), size); errors.Is(err, strconv.ErrRange) {
			err = nil
		}
	}
	if err != nil {
		return d, fmt.Errorf("the text is not a number of type %s", to)
	}
	return d, nil
}
