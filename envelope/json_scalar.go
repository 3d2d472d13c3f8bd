package envelope

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/big"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// appendJSONString quotes text as Jackson does. Keys are partitioned by their bytes, so even the choice of
// escapes matters: upper-case hex, and surrogate pairs above U+FFFF. Invalid UTF-8 becomes U+FFFD.
func appendJSONString(dst, text []byte) []byte {
	dst = append(dst, '"')
	start := 0
	for i := 0; i < len(text); {
		if i+8 <= len(text) && plainASCII(binary.LittleEndian.Uint64(text[i:])) {
			i += 8
			continue
		}
		c := text[i]
		if c >= ' ' && c < utf8.RuneSelf && c != '"' && c != '\\' {
			i++
			continue
		}
		r, size := utf8.DecodeRune(text[i:])
		if size == 1 || size == utf8.UTFMax {
			dst = appendJSONEscape(append(dst, text[start:i]...), r)
			start = i + size
		}
		i += size
	}
	return append(append(dst, text[start:]...), '"')
}

// plainASCII reports whether none of eight bytes is a control, a quote, a backslash or above 0x7F.
// Each term sets the high bit of some byte if, and only if, it finds what it looks for.
func plainASCII(word uint64) bool {
	const ones = 0x0101010101010101
	control, quote, backslash := word-ones*' ', (word^ones*'"')-ones, (word^ones*'\\')-ones
	return (word|control|quote|backslash)&(ones*0x80) == 0
}

func appendJSONEscape(dst []byte, r rune) []byte {
	if r == utf8.RuneError {
		return utf8.AppendRune(dst, r)
	}
	if r > math.MaxUint16 {
		high, low := utf16.EncodeRune(r)
		return appendUnicodeEscape(appendUnicodeEscape(dst, high), low)
	}
	if i := strings.IndexByte("\"\\\n\r\t\b\f", byte(r)); i >= 0 {
		return append(dst, '\\', `"\nrtbf`[i])
	}
	return appendUnicodeEscape(dst, r)
}

func appendUnicodeEscape(dst []byte, unit rune) []byte {
	const hex = "0123456789ABCDEF"
	return append(dst, '\\', 'u', hex[unit>>12], hex[unit>>8&15], hex[unit>>4&15], hex[unit&15])
}

// appendJSONFloat prints a number as Java 19 and later do: 1.0, 0.001, 1.0E7, 1.0E-4.
func appendJSONFloat(dst []byte, f float64, bits int) []byte {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return append(dst, `"NaN"`...)
	case math.IsInf(f, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(f, -1):
		return append(dst, `"-Infinity"`...)
	case f == 0 || size >= 1e-3 && size < 1e7:
		dst = strconv.AppendFloat(dst, f, 'f', -1, bits)
		if f == math.Trunc(f) {
			dst = append(dst, ".0"...)
		}
		return dst
	}
	var room [32]byte
	text := strconv.AppendFloat(room[:0], f, 'E', -1, bits)
	if bytes.IndexByte(text, '.') < 0 {
		// Java always prints two digits, and then the closest two: 4.9E-324, where 5E-324 would do.
		text = strconv.AppendFloat(room[:0], f, 'E', 1, bits)
	}
	exponent := bytes.IndexByte(text, 'E') + 1
	dst = append(dst, text[:exponent]...)
	if text[exponent] == '-' {
		dst = append(dst, '-')
	}
	return append(dst, bytes.TrimLeft(text[exponent+1:], "0")...)
}

// appendJSONDecimal prints a number as Java's BigDecimal does: plainly, unless it is very small or its scale is negative.
func appendJSONDecimal(dst, unscaled []byte, scale int) []byte {
	var room [40]byte
	digits := appendTwosComplement(room[:0], unscaled)
	if digits[0] == '-' {
		dst, digits = append(dst, '-'), digits[1:]
	}
	whole := len(digits) - scale
	switch exponent := whole - 1; {
	case scale == 0:
		return append(dst, digits...)
	case scale < 0 || exponent < -6:
		dst = append(dst, digits[0])
		if len(digits) > 1 {
			dst = append(append(dst, '.'), digits[1:]...)
		}
		dst = append(dst, 'E')
		if exponent >= 0 {
			dst = append(dst, '+')
		}
		return strconv.AppendInt(dst, int64(exponent), 10)
	case whole > 0:
		return append(append(append(dst, digits[:whole]...), '.'), digits[whole:]...)
	default:
		return append(append(dst, "0.00000"[:2-whole]...), digits...)
	}
}

// appendTwosComplement appends the decimal digits of a big-endian signed integer.
func appendTwosComplement(dst, number []byte) []byte {
	negative := len(number) > 0 && number[0] >= 0x80
	if len(number) > 8 {
		n := new(big.Int).SetBytes(number)
		if negative {
			n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(number))))
		}
		return append(dst, n.String()...)
	}
	var n int64
	if negative {
		n = -1
	}
	for _, b := range number {
		n = n<<8 | int64(b)
	}
	return strconv.AppendInt(dst, n, 10)
}
