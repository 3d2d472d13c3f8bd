package convert

import (
	"errors"
	"math"
	"strconv"
	"unsafe"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

func number(t *catalog.Type, v *config.Values) *Converter {
	switch t.Name {
	case "bool":
		return plain(envelope.Boolean, toBool).withDefaults("f")
	case "int2":
		return plain(envelope.Int16, toInt(math.MaxInt16)).withDefaults("0")
	case "int4":
		return plain(envelope.Int32, toInt(math.MaxInt32)).withDefaults("0")
	case "int8":
		return plain(envelope.Int64, toInt(math.MaxInt64)).withDefaults("0")
	case "oid":
		return plain(envelope.Int64, toInt(math.MaxUint32))
	case "float4":
		return plain(envelope.Float32, toFloat(32)).withDefaults("0")
	case "float8":
		return plain(envelope.Float64, toFloat(64)).withDefaults("0")
	case "numeric":
		return numeric(t.Mod, v.Decimal)
	case "money":
		return amountOfMoney(t, v)
	}
	return nil
}

// toBool also reads a single bit, and the words in which a default is printed.
func toBool(_ *Scratch, text []byte) (datum, error) {
	switch string(text) {
	case "t", "1", "true":
		return datum{Int: 1}, nil
	case "f", "0", "false":
		return datum{}, nil
	}
	return null, errSyntax
}

func toInt(limit uint64) Func {
	return func(_ *Scratch, text []byte) (datum, error) {
		most, sign := limit, int64(1)
		if len(text) > 0 && text[0] == '-' {
			text, most, sign = text[1:], limit+1, -1
		}
		var n uint64
		for _, c := range text {
			if c-'0' > 9 {
				return null, errSyntax
			}
			n = n*10 + uint64(c-'0')
		}
		if len(text) == 0 || len(text) > 19 || n > most {
			return null, errSyntax
		}
		return datum{Int: sign * int64(n)}, nil
	}
}

var errDouble = &LossError{"a number beyond the range of a double is sent as an infinity", "decimal.handling.mode=string keeps it"}

func toFloat(bits int) Func {
	return func(_ *Scratch, text []byte) (datum, error) { return parseFloat(text, bits) }
}

func parseFloat(text []byte, bits int) (datum, error) {
	// ParseFloat keeps nothing of its argument, and a copy of a long one would be allocated.
	f, err := strconv.ParseFloat(unsafe.String(unsafe.SliceData(text), len(text)), bits)
	switch {
	case err == nil:
		return datum{Float: f}, nil
	case errors.Is(err, strconv.ErrRange):
		return datum{Float: f}, errDouble
	}
	return null, errSyntax
}
