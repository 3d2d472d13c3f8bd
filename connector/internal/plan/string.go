package plan

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/walpost/walpost/envelope"
)

// stringKey returns the program of Kafka Connect's StringConverter, which prints a key as Java prints a struct:
// Struct{id=1,region=eu}. It leaves null fields out, so it has no fixed punctuation and is no [format].
func stringKey[T any](key node[T]) (program[T], error) {
	var fields program[T]
	for _, field := range key.fields {
		value := javaString(&field.schema)
		if value == nil {
			return fields, fmt.Errorf("StringConverter prints no usable text for the field %s: "+
				"use JsonConverter as key.converter, or a mode that makes the field a string or a number", field.name)
		}
		encode := func(dst []byte, d envelope.Datum) []byte {
			if d.Null {
				return dst
			}
			return append(value(append(append(dst, field.name...), '='), d), ',')
		}
		if field.write == nil {
			fields.tail = encode(fields.tail, field.constant)
		} else {
			fields.push(step[T]{write: field.write, encode: encode})
		}
	}
	whole := step[T]{lead: []byte("Struct{"), write: func(dst []byte, in *T, _ envelope.Encoder) ([]byte, error) {
		dst, err := fields.run(dst, in)
		return bytes.TrimSuffix(dst, []byte(",")), err
	}}
	return program[T]{steps: []step[T]{whole}, tail: []byte("}")}, nil
}

// javaString returns nil for a type that Java prints as an address, or in the worker's time zone.
func javaString(schema *envelope.Schema) envelope.Encoder {
	switch {
	case schema.Type == envelope.String:
		return func(dst []byte, d envelope.Datum) []byte { return append(dst, d.Bytes...) }
	case schema.Name == "org.apache.kafka.connect.data.Decimal":
	case schema.Type == envelope.Bytes, schema.Type == envelope.Array, schema.Type == envelope.Map, schema.Type == envelope.Struct,
		strings.HasPrefix(schema.Name, "org.apache.kafka.connect.data."):
		return nil
	}
	return unquoted(schema.JSONEncoder(true))
}

// unquoted takes off the quotes that JSON puts around NaN and the infinities.
func unquoted(number envelope.Encoder) envelope.Encoder {
	return func(dst []byte, d envelope.Datum) []byte {
		start := len(dst)
		dst = number(dst, d)
		return append(dst[:start], bytes.Trim(dst[start:], `"`)...)
	}
}
