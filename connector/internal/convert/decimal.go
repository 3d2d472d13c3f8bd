package convert

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

var (
	errNotFinite = &LossError{"a precise decimal cannot be NaN or infinite", "decimal.handling.mode=string or double keeps such values"}
	errRounded   = &LossError{"an amount of money is rounded", "a higher money.fraction.digits keeps it whole"}
)

// numericMod unpacks the modifier of numeric(precision, scale). The scale is a signed number of 11 bits.
func numericMod(mod int32) (precision, scale int) {
	mod -= 4
	return int(mod >> 16), int(mod&0x7ff^0x400) - 0x400
}

func numeric(mod int32, mode config.DecimalMode) *Converter {
	precision, scale := numericMod(mod)
	var c *Converter
	switch {
	case mode == config.DecimalDouble:
		c = plain(envelope.Float64, toFloat(64))
		c.Rounds = true
	case mode == config.DecimalString:
		c = plain(envelope.String, toDecimalString)
	case mod < 0:
		c = structure("data.VariableScaleDecimal", "Variable scaled decimal", toVariableDecimal,
			required("scale", envelope.Int32), required("value", envelope.Bytes))
		c.KeyStandIn = variableKeyStandIn
		return c.withZero("0").inexactIf(losesZeros)
	default:
		c = fixedDecimal(scale).inexactIf(isNotFinite)
		c.KeyStandIn = fixedKeyStandIn(precision)
		c.addParameter("connect.decimal.precision", strconv.Itoa(precision))
	}
	if mod < 0 {
		c.withDefaults("0").call = "0.0"
		return c
	}
	c.withDefaults(strings.TrimSuffix("0."+strings.Repeat("0", max(0, scale)), "."))
	// A default is printed as it was written, not yet in the column's scale.
	c.literal = func(s *Scratch, text []byte) (datum, error) {
		d, err := parseDecimal(text)
		if err != nil {
			return c.Convert(s, text)
		}
		digits, err := d.rescale(s, scale)
		if err != nil {
			return null, err
		}
		return c.Convert(s, d.plain(s, digits, scale).Bytes)
	}
	return c
}

func fixedDecimal(scale int) *Converter {
	c := connectLogical(envelope.Bytes, "Decimal", func(s *Scratch, text []byte) (datum, error) {
		d, err := parseDecimal(text)
		if err != nil {
			return null, err
		}
		digits, err := d.rescale(s, scale)
		return s.twosComplement(d.negative, digits), err
	})
	c.Schema.Parameters = []envelope.Parameter{{Name: "scale", Value: strconv.Itoa(scale)}}
	return c
}

func toVariableDecimal(s *Scratch, text []byte) (datum, error) {
	d, err := parseDecimal(text)
	if err != nil {
		return null, err
	}
	scale := len(bytes.TrimRight(d.fraction, "0"))
	digits, err := d.rescale(s, scale)
	return s.group(integer(scale), s.twosComplement(d.negative, digits)), err
}

func toDecimalString(s *Scratch, text []byte) (datum, error) {
	switch string(text) {
	case "NaN":
		return s.text("NAN"), nil
	case "Infinity":
		return s.text("POSITIVE_INFINITY"), nil
	case "-Infinity":
		return s.text("NEGATIVE_INFINITY"), nil
	}
	return datum{Bytes: text}, nil
}

// variableKeyStandIn stands for NaN or an infinity in a key. No finite numeric has a negative scale.
func variableKeyStandIn(s *Scratch, text []byte) (datum, error) {
	const beyondNumeric = -1 << 20
	digit := "2"
	if string(text) != "NaN" {
		digit = "1"
	}
	return s.group(integer(beyondNumeric), s.twosComplement(text[0] == '-', s.text(digit).Bytes)), nil
}

// fixedKeyStandIn stands for NaN in a key, with the first number that is too large for the column.
func fixedKeyStandIn(precision int) Func {
	digits := []byte("1" + strings.Repeat("0", precision))
	return func(s *Scratch, _ []byte) (datum, error) { return s.twosComplement(false, digits), nil }
}

// decimal is a finite number as its digits.
type decimal struct {
	negative        bool
	whole, fraction []byte
}

func parseDecimal(text []byte) (decimal, error) {
	p := scanner{rest: text}
	d := decimal{negative: p.skip('-'), whole: p.digits()}
	if p.skip('.') {
		d.fraction = p.digits()
	}
	if len(d.whole) > 0 {
		return d, p.end()
	}
	if string(p.rest) == "NaN" || string(p.rest) == "Infinity" {
		return d, errNotFinite
	}
	return d, errSyntax
}

// rescale returns the digits of d times ten to the scale, rounded half up.
func (d decimal) rescale(s *Scratch, scale int) ([]byte, error) {
	out := append(append(append(s.bytes, '0'), d.whole...), d.fraction...) // the zero takes a carry
	for range scale - len(d.fraction) {
		out = append(out, '0')
	}
	digits := s.keep(out).Bytes
	if scale >= len(d.fraction) {
		return digits, nil
	}
	kept := max(1, 1+len(d.whole)+scale)
	digits, dropped := digits[:kept], digits[kept:]
	if len(bytes.TrimLeft(dropped, "0")) == 0 {
		return digits, nil
	}
	if dropped[0] >= '5' {
		i := kept - 1
		for ; digits[i] == '9'; i-- {
			digits[i] = '0'
		}
		digits[i]++
	}
	return digits, errRounded
}

// plain prints the result of rescale with its point.
func (d decimal) plain(s *Scratch, digits []byte, scale int) datum {
	out := s.bytes
	if d.negative {
		out = append(out, '-')
	}
	out = append(out, d.whole...)
	if scale > 0 {
		out = append(append(out, '.'), digits[len(digits)-scale:]...)
	}
	return s.keep(out)
}

// twosComplement returns an integer of any size in the fewest big-endian bytes, as Java's BigInteger does.
func (s *Scratch) twosComplement(negative bool, digits []byte) datum {
	const limbDigits = 18 // so that one limb alone leaves room for the sign
	limbs := s.limbs[:0]  // the least significant first
	for chunk := range slices.Chunk(digits, limbDigits) {
		factor, carry := uint64(1), uint64(0)
		for _, c := range chunk {
			factor, carry = factor*10, carry*10+uint64(c-'0')
		}
		for i, limb := range limbs {
			high, low := bits.Mul64(limb, factor)
			limbs[i], carry = bits.Add64(low, carry, 0)
			carry += high
		}
		limbs = append(limbs, carry)
	}
	if s.limbs = limbs; negative {
		var borrow uint64
		for i, limb := range limbs {
			limbs[i], borrow = bits.Sub64(0, limb, borrow)
		}
	}
	out := s.bytes
	for _, limb := range slices.Backward(limbs) {
		out = binary.BigEndian.AppendUint64(out, limb)
	}
	number := s.keep(out).Bytes
	for len(number) > 1 && int8(number[0]) == int8(number[1])>>7 { // a byte that only repeats the sign
		number = number[1:]
	}
	return datum{Bytes: number}
}
