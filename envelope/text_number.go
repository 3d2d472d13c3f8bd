package envelope

import (
	"bytes"
	"fmt"
	"strconv"
)

// The limits of PostgreSQL's numeric: 131072 digits before the point and 16383 after it.
const (
	maxScale        = 131072
	maxDecimalBytes = 64 << 10
)

func decimalText(scale int) TextDecoder {
	return func(dst, json []byte) ([]byte, error) { return appendDecimal(dst, json, int64(scale)) }
}

func appendDecimal(dst, json []byte, scale int64) ([]byte, error) {
	if len(json) == 0 || json[0] != '"' { // decimal.format=NUMERIC
		return appendPlainNumber(dst, json)
	}
	var rawRoom, digitsRoom [48]byte
	unscaled, err := appendBytes(rawRoom[:0], json, "")
	if err != nil {
		return dst, err
	}
	if len(unscaled) > maxDecimalBytes || scale > maxScale || scale < -maxScale {
		return dst, fmt.Errorf("a decimal of %d bytes and scale %d is beyond PostgreSQL's numeric", len(unscaled), scale)
	}
	digits := appendTwosComplement(digitsRoom[:0], unscaled)
	if digits[0] == '-' {
		dst, digits = append(dst, '-'), digits[1:]
	}
	switch whole := len(digits) - int(scale); {
	case scale <= 0:
		return appendZeros(append(dst, digits...), int(-scale)), nil
	case whole > 0:
		return append(append(append(dst, digits[:whole]...), '.'), digits[whole:]...), nil
	default:
		return append(appendZeros(append(dst, "0."...), -whole), digits...), nil
	}
}

func appendVariableDecimal(dst, json []byte) ([]byte, error) {
	m, err := members(json, "scale", "value")
	if err != nil {
		return dst, err
	}
	scale, err := parseInteger(m[0])
	if err != nil {
		return dst, err
	}
	return appendDecimal(dst, m[1], scale)
}

// appendPlainNumber reads a numeric or money that came as a double, a string or a JSON number.
func appendPlainNumber(dst, json []byte) ([]byte, error) {
	switch string(json) {
	case `"NAN"`:
		return append(dst, "NaN"...), nil
	case `"POSITIVE_INFINITY"`:
		return append(dst, "Infinity"...), nil
	case `"NEGATIVE_INFINITY"`:
		return append(dst, "-Infinity"...), nil
	}
	mantissa, exponent, scientific := bytes.Cut(json, []byte("E"))
	if !scientific || json[0] == '"' {
		return appendScalar(dst, json)
	}
	// money takes no exponent, so the point is moved here.
	shift, err := strconv.Atoi(string(exponent))
	if err != nil || shift > maxScale || shift < -maxScale {
		return dst, mismatch("a number within PostgreSQL's numeric", json)
	}
	if rest, negative := bytes.CutPrefix(mantissa, []byte("-")); negative {
		dst, mantissa = append(dst, '-'), rest
	}
	before, after, _ := bytes.Cut(mantissa, []byte("."))
	digits := string(before)
	if string(after) != "0" { // which Java prints for no fraction
		digits += string(after)
	}
	switch whole := len(before) + shift; {
	case whole >= len(digits):
		return appendZeros(append(dst, digits...), whole-len(digits)), nil
	case whole > 0:
		return append(append(append(dst, digits[:whole]...), '.'), digits[whole:]...), nil
	default:
		return append(appendZeros(append(dst, "0."...), -whole), digits...), nil
	}
}

func appendVector(dst, json []byte) ([]byte, error) {
	dst = append(dst, '[')
	err := items(json, func(i int, item []byte) (err error) {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst, err = appendCoordinate(dst, item)
		return err
	})
	return append(dst, ']'), err
}

func appendSparseVector(dst, json []byte) ([]byte, error) {
	m, err := members(json, "dimensions", "vector")
	if err != nil {
		return dst, err
	}
	pairs, err := sortedEntries(m[1])
	dst = append(dst, '{')
	for i := 0; i < len(pairs) && err == nil; i++ {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst, err = appendCoordinate(append(append(dst, pairs[i].keyText...), ':'), pairs[i].value)
	}
	return append(append(dst, "}/"...), m[0]...), err
}

// appendCoordinate prints a number of a vector as pgvector does: 1, 0.5, 3e+10. A target without the extension
// keeps this text.
func appendCoordinate(dst, json []byte) ([]byte, error) {
	if bytes.IndexByte(json, 'E') < 0 && bytes.IndexByte(json, '.') < len("100000.") {
		return appendScalar(dst, bytes.TrimSuffix(json, []byte(".0")))
	}
	f, err := strconv.ParseFloat(string(json), 64)
	if err != nil {
		return dst, mismatch("a number", json)
	}
	return strconv.AppendFloat(dst, f, 'g', -1, 64), nil
}
