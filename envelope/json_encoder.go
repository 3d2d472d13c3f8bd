package envelope

import (
	"encoding/base64"
	"strconv"
)

// JSONEncoder returns an encoder that writes the bytes that Kafka Connect's JsonConverter would.
// With numericDecimals, which is its decimal.format=NUMERIC, decimals are numbers instead of base64.
func (s *Schema) JSONEncoder(numericDecimals bool) Encoder {
	// Most fields are of these types, and are spared the second call below.
	switch s.Type {
	case String:
		return encodeJSONString
	case Int8, Int16, Int32, Int64:
		return encodeJSONInteger
	default:
	}
	encode := s.jsonNotNull(numericDecimals)
	if !s.Optional {
		return encode
	}
	return func(dst []byte, d Datum) []byte {
		if d.Null {
			return append(dst, "null"...)
		}
		return encode(dst, d)
	}
}

func encodeJSONString(dst []byte, d Datum) []byte {
	if d.Null {
		return append(dst, "null"...)
	}
	return appendJSONString(dst, d.Bytes)
}

func encodeJSONInteger(dst []byte, d Datum) []byte {
	if d.Null {
		return append(dst, "null"...)
	}
	return strconv.AppendInt(dst, d.Int, 10)
}

func (s *Schema) jsonNotNull(numericDecimals bool) Encoder {
	switch s.Type {
	case Boolean:
		return func(dst []byte, d Datum) []byte { return strconv.AppendBool(dst, d.Int != 0) }
	case Float32:
		return func(dst []byte, d Datum) []byte { return appendJSONFloat(dst, d.Float, 32) }
	case Float64:
		return func(dst []byte, d Datum) []byte { return appendJSONFloat(dst, d.Float, 64) }
	case Bytes:
		if scale, ok := s.decimalScale(); ok && numericDecimals {
			return func(dst []byte, d Datum) []byte { return appendJSONDecimal(dst, d.Bytes, scale) }
		}
		return func(dst []byte, d Datum) []byte {
			return append(base64.StdEncoding.AppendEncode(append(dst, '"'), d.Bytes), '"')
		}
	case Array:
		return jsonArrayEncoder(s.Items.JSONEncoder(numericDecimals))
	case Map:
		return s.jsonMapEncoder(numericDecimals)
	default:
		return s.jsonStructEncoder(numericDecimals)
	}
}

func jsonArrayEncoder(item Encoder) Encoder {
	return func(dst []byte, d Datum) []byte {
		dst = append(dst, '[')
		for i := range d.Items {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = item(dst, d.Items[i])
		}
		return append(dst, ']')
	}
}

// jsonMapEncoder writes an object if the keys are strings, and otherwise an array of pairs.
func (s *Schema) jsonMapEncoder(numericDecimals bool) Encoder {
	key, value := s.Keys.JSONEncoder(numericDecimals), s.Values.JSONEncoder(numericDecimals)
	open, before, between, after, end := "[", "[", ",", "]", "]"
	if s.Keys.Type == String {
		open, before, between, after, end = "{", "", ":", "", "}"
	}
	return func(dst []byte, d Datum) []byte {
		dst = append(dst, open...)
		for i := 0; i < len(d.Items); i += 2 {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = key(append(dst, before...), d.Items[i])
			dst = value(append(dst, between...), d.Items[i+1])
			dst = append(dst, after...)
		}
		return append(dst, end...)
	}
}

func (s *Schema) jsonStructEncoder(numericDecimals bool) Encoder {
	names, fields := make([][]byte, len(s.Fields)), make([]Encoder, len(s.Fields))
	for i, f := range s.Fields {
		if i > 0 {
			names[i] = []byte{','}
		}
		names[i] = append(appendJSONString(names[i], []byte(f.Name)), ':')
		fields[i] = f.Schema.JSONEncoder(numericDecimals)
	}
	return func(dst []byte, d Datum) []byte {
		dst = append(dst, '{')
		for i, field := range fields {
			dst = field(append(dst, names[i]...), d.Items[i])
		}
		return append(dst, '}')
	}
}
