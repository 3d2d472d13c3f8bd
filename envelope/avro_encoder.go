package envelope

import (
	"encoding/binary"
	"math"
	"unicode/utf8"
)

// AvroEncoder returns an encoder that writes Avro's binary encoding, for the schema that [Schema.Avro] returns.
func (s *Schema) AvroEncoder() Encoder {
	encode := s.avroNotNull()
	if !s.Optional {
		return encode
	}
	// The branches 0 and 1 of a union, as zigzag varints.
	null, present := byte(0), byte(2)
	if s.hasAvroDefault() {
		null, present = present, null
	}
	return func(dst []byte, d Datum) []byte {
		if d.Null {
			return append(dst, null)
		}
		return encode(append(dst, present), d)
	}
}

func (s *Schema) avroNotNull() Encoder {
	switch s.Type {
	case Boolean:
		return func(dst []byte, d Datum) []byte { return append(dst, byte(d.Int)) }
	case Int8, Int16, Int32, Int64:
		return func(dst []byte, d Datum) []byte { return binary.AppendVarint(dst, d.Int) }
	case Float32:
		return appendAvroFloat
	case Float64:
		return appendAvroDouble
	case Bytes:
		return appendAvroBytes
	case Array:
		return avroBlockEncoder(s.Items.AvroEncoder())
	case Map:
		// An Avro map and an array of entries have the same bytes.
		return avroBlockEncoder(s.Keys.AvroEncoder(), s.Values.AvroEncoder())
	case Struct:
		return s.avroRecordEncoder()
	default:
		return appendAvroString
	}
}

// Of the many NaNs, these are Java's. Keys are partitioned and compacted by their bytes.
const (
	avroFloatNaN  = 0x7FC00000
	avroDoubleNaN = 0x7FF8000000000000
)

func appendAvroFloat(dst []byte, d Datum) []byte {
	if math.IsNaN(d.Float) {
		return binary.LittleEndian.AppendUint32(dst, avroFloatNaN)
	}
	return binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(d.Float)))
}

func appendAvroDouble(dst []byte, d Datum) []byte {
	if math.IsNaN(d.Float) {
		return binary.LittleEndian.AppendUint64(dst, avroDoubleNaN)
	}
	return binary.LittleEndian.AppendUint64(dst, math.Float64bits(d.Float))
}

func appendAvroBytes(dst []byte, d Datum) []byte {
	return append(binary.AppendVarint(dst, int64(len(d.Bytes))), d.Bytes...)
}

// appendAvroString replaces each byte that is not UTF-8 by U+FFFD, as the JSON encoder does.
func appendAvroString(dst []byte, d Datum) []byte {
	if !utf8.Valid(d.Bytes) {
		d.Bytes = []byte(string([]rune(string(d.Bytes))))
	}
	return appendAvroBytes(dst, d)
}

// avroBlockEncoder writes all of a datum's items as one block, each entry of which has these parts.
func avroBlockEncoder(parts ...Encoder) Encoder {
	return func(dst []byte, d Datum) []byte {
		if len(d.Items) > 0 {
			dst = binary.AppendVarint(dst, int64(len(d.Items)/len(parts)))
		}
		for i := 0; i < len(d.Items); i += len(parts) {
			for j, part := range parts {
				dst = part(dst, d.Items[i+j])
			}
		}
		return append(dst, 0)
	}
}

func (s *Schema) avroRecordEncoder() Encoder {
	fields := make([]Encoder, len(s.Fields))
	for i, field := range s.Fields {
		fields[i] = field.Schema.AvroEncoder()
	}
	return func(dst []byte, d Datum) []byte {
		for i, field := range fields {
			dst = field(dst, d.Items[i])
		}
		return dst
	}
}
