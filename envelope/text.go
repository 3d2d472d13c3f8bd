package envelope

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// TextDecoder appends a value of an envelope, given as [Value.JSON] and not null, in a form that
// PostgreSQL reads as the value that it was.
type TextDecoder func(dst, json []byte) ([]byte, error)

// TextDecoder returns the decoder for the column's values. Schema says how they are written,
// and Type, if it is known, settles what Schema leaves open.
func (c Column) TextDecoder() TextDecoder {
	s := c.Schema
	if s == nil {
		return appendScalar
	}
	if decode := c.logicalText(); decode != nil {
		return decode
	}
	switch base := c.baseType(); {
	case s.Type == Array:
		c.Type, c.Schema = strings.TrimSuffix(c.Type, "[]"), s.Items
		return arrayText(c.TextDecoder(), c.Delimiter())
	case s.Type == Map || base == "hstore" && s.Name == "io.debezium.data.Json":
		return appendHstore
	case s.Type == Bytes || c.Bytes != "" && s.Type == String:
		return bytesText(c.Bytes, base == "" || base == "bytea")
	case s.Type == Boolean && (base == "bit" || base == "bit varying"):
		return appendBit
	case base == "numeric" || base == "money":
		return appendPlainNumber
	default:
		return appendScalar
	}
}

// baseType returns Type without its modifiers and array brackets: "timestamp with time zone".
func (c Column) baseType() string {
	before, rest, _ := strings.Cut(strings.TrimRight(c.Type, "[]"), "(")
	_, after, _ := strings.Cut(rest, ")")
	return before + after
}

func (c Column) logicalText() TextDecoder {
	switch name := strings.TrimPrefix(c.Schema.Name, "io.debezium."); name {
	case connectDecimal:
		scale, _ := c.Schema.intParameter("scale")
		return decimalText(scale)
	case "data.VariableScaleDecimal":
		return appendVariableDecimal
	case "data.Bits":
		length, _ := c.Schema.intParameter("length")
		return bitsText(length, c.baseType() == "bit varying")
	case "data.DoubleVector", "data.FloatVector":
		return appendVector
	case "data.SparseDoubleVector":
		return appendSparseVector
	case "data.geometry.Point":
		return numbersText("(", ")", "x", "y")
	case "data.geometry.Line":
		return numbersText("{", "}", "a", "b", "c")
	case "data.geometry.Circle":
		return appendCircle
	case "data.geometry.Geometry", "data.geometry.Geography":
		return appendGeometry
	default:
		return timeText(name)
	}
}

// appendScalar appends the text of a string, and any other value as it stands.
func appendScalar(dst, json []byte) ([]byte, error) {
	if len(json) > 0 && json[0] == '"' {
		return appendString(dst, json)
	}
	return append(dst, json...), nil
}

func appendString(dst, json []byte) ([]byte, error) {
	content, err := stringContent(json)
	if err != nil {
		return dst, err
	}
	return appendUnescaped(dst, content)
}

// appendBytes appends the bytes of a string in one of the forms of binary.handling.mode.
func appendBytes(dst, json []byte, mode string) ([]byte, error) {
	content, err := stringContent(json)
	if err == nil && bytes.IndexByte(content, '\\') >= 0 {
		content, err = appendUnescaped(nil, content)
	}
	if err != nil {
		return dst, err
	}
	switch mode {
	case "hex":
		return hex.AppendDecode(dst, content)
	case "base64-url-safe":
		return base64.URLEncoding.AppendDecode(dst, content)
	default:
		return base64.StdEncoding.AppendDecode(dst, content)
	}
}

// bytesText decodes a bytea, or a type that Debezium does not know and sends as the bytes of its text.
func bytesText(mode string, bytea bool) TextDecoder {
	if !bytea {
		return func(dst, json []byte) ([]byte, error) { return appendBytes(dst, json, mode) }
	}
	return func(dst, json []byte) ([]byte, error) {
		raw, err := appendBytes(nil, json, mode)
		return hex.AppendEncode(append(dst, `\x`...), raw), err
	}
}

func parseBytea(text string) ([]byte, error) {
	digits, ok := strings.CutPrefix(text, `\x`)
	if !ok {
		return nil, errors.New("it is not known to be a bytea")
	}
	return hex.DecodeString(digits)
}

func appendBit(dst, json []byte) ([]byte, error) {
	switch string(json) {
	case "true":
		return append(dst, '1'), nil
	case "false":
		return append(dst, '0'), nil
	default:
		return dst, mismatch("a boolean", json)
	}
}

// bitsText decodes a little-endian number. A bit varying has lost its own length, and so its leading zeros.
func bitsText(length int, varying bool) TextDecoder {
	const longestFixed = 83886080 // PostgreSQL's limit
	varying = varying || length > longestFixed
	return func(dst, json []byte) ([]byte, error) {
		raw, err := appendBytes(nil, json, "")
		digits := make([]byte, 0, 8*len(raw))
		for _, b := range slices.Backward(raw) {
			digits = fmt.Appendf(digits, "%08b", b)
		}
		digits = bytes.TrimLeft(digits, "0")
		if !varying {
			dst = appendZeros(dst, length-len(digits))
		} else if len(digits) == 0 {
			dst = append(dst, '0')
		}
		return append(dst, digits...), err
	}
}

func appendZeros(dst []byte, n int) []byte {
	for range n {
		dst = append(dst, '0')
	}
	return dst
}

// appendQuoted appends what decode does, quoted as an element of an array or an hstore.
func appendQuoted(dst, json []byte, decode TextDecoder) ([]byte, error) {
	if isNull(json) {
		return append(dst, "NULL"...), nil
	}
	start := len(dst) + 1
	dst, err := decode(append(dst, '"'), json)
	if err == nil && bytes.ContainsAny(dst[start:], `"\`) {
		text := bytes.Clone(dst[start:])
		dst = dst[:start]
		for _, c := range text {
			if c == '"' || c == '\\' {
				dst = append(dst, '\\')
			}
			dst = append(dst, c)
		}
	}
	return append(dst, '"'), err
}

// Delimiter returns what stands between the elements in the text of an array of the column's type.
func (c Column) Delimiter() byte {
	base := c.baseType()
	switch base[strings.LastIndexByte(base, '.')+1:] {
	case "box":
		return ';'
	case "geometry", "geography":
		return ':'
	default:
		return ','
	}
}

func arrayText(element TextDecoder, delimiter byte) TextDecoder {
	return func(dst, json []byte) ([]byte, error) {
		dst = append(dst, '{')
		err := items(json, func(i int, item []byte) (err error) {
			if i > 0 {
				dst = append(dst, delimiter)
			}
			dst, err = appendQuoted(dst, item, element)
			return err
		})
		return append(dst, '}'), err
	}
}

// appendHstore reads a map, or a string that holds one as JSON. It prints the pairs in hstore's own order,
// which is by the length of the key and then by its bytes.
func appendHstore(dst, json []byte) (_ []byte, err error) {
	if len(json) > 0 && json[0] == '"' {
		if json, err = appendString(nil, json); err != nil {
			return dst, err
		}
	}
	pairs, err := sortedEntries(json)
	for i := 0; i < len(pairs) && err == nil; i++ {
		if i > 0 {
			dst = append(dst, ", "...)
		}
		if dst, err = appendQuoted(dst, pairs[i].key, appendScalar); err == nil {
			dst, err = appendQuoted(append(dst, "=>"...), pairs[i].value, appendScalar)
		}
	}
	return dst, err
}

type mapEntry struct{ key, value, keyText []byte }

// sortedEntries returns a map's entries by the length of their keys' text, and then by that text.
// Keys that are natural numbers thus come in ascending order.
func sortedEntries(json []byte) ([]mapEntry, error) {
	var all []mapEntry
	err := entries(json, func(_ int, key, value []byte) (err error) {
		text := bytes.Trim(key, `"`)
		if bytes.IndexByte(key, '\\') >= 0 {
			text, err = appendScalar(nil, key)
		}
		all = append(all, mapEntry{key, value, text})
		return err
	})
	slices.SortFunc(all, func(a, b mapEntry) int {
		return cmp.Or(cmp.Compare(len(a.keyText), len(b.keyText)), bytes.Compare(a.keyText, b.keyText))
	})
	return all, err
}
