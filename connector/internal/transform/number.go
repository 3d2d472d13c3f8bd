package transform

import (
	"math"
	"math/big"
	"regexp"
	"strconv"

	"github.com/walpost/walpost/connector/internal/tree"
	"github.com/walpost/walpost/envelope"
)

// bitsOf returns zero for a type that is no integer.
func bitsOf(t envelope.Type) int {
	switch t {
	case envelope.Int8:
		return 8
	case envelope.Int16:
		return 16
	case envelope.Int32:
		return 32
	case envelope.Int64:
		return 64
	default:
		return 0
	}
}

func isInteger(t envelope.Type) bool { return bitsOf(t) > 0 }

func isFloat(t envelope.Type) bool { return t == envelope.Float32 || t == envelope.Float64 }

func isConnectTime(schema *envelope.Schema) bool {
	return schema.Name == tree.Date || schema.Name == tree.Time || schema.Name == tree.Timestamp
}

// narrow keeps the low bits, as a cast in Java does.
func narrow(n int64, to envelope.Type) int64 {
	spare := 64 - bitsOf(to)
	return n << spare >> spare
}

func float(f float64, to envelope.Type) envelope.Datum {
	if to == envelope.Float32 {
		f = float64(float32(f))
	}
	return envelope.Datum{Float: f}
}

func boolean(b bool) envelope.Datum {
	if b {
		return envelope.Datum{Int: 1}
	}
	return envelope.Datum{}
}

// truncated returns the low 64 bits of a number's whole part.
func truncated(number *big.Rat) int64 {
	whole := new(big.Int).Quo(number.Num(), number.Denom())
	return int64(whole.And(whole, new(big.Int).SetUint64(math.MaxUint64)).Uint64())
}

func scaleOf(decimal *envelope.Schema) int {
	for _, parameter := range decimal.Parameters {
		if parameter.Name == "scale" {
			scale, _ := strconv.Atoi(parameter.Value) // Package convert wrote it.
			return scale
		}
	}
	return 0
}

func tenTo(power int) *big.Rat {
	number, _ := new(big.Rat).SetString("1e" + strconv.Itoa(power))
	return number
}

var decimalSyntax = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?$`)

// parseDecimal returns nil unless text is a number to Java's BigDecimal.
func parseDecimal(text string) *big.Rat {
	if !decimalSyntax.MatchString(text) {
		return nil
	}
	number, _ := new(big.Rat).SetString(text)
	return number
}

func twosComplement(n *big.Int) []byte {
	magnitude := n
	if n.Sign() < 0 {
		magnitude = new(big.Int).Not(n)
	}
	bytes := magnitude.FillBytes(make([]byte, magnitude.BitLen()/8+1))
	if n.Sign() < 0 {
		for i := range bytes {
			bytes[i] = ^bytes[i]
		}
	}
	return bytes
}
