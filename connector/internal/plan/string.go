package plan

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/walpost/walpost/connector/internal/tree"
	"github.com/walpost/walpost/envelope"
)

// javaText returns the program of Kafka Connect's StringConverter, which prints a datum as Java does:
// Struct{id=1,region=eu}. A struct leaves null fields out, so it has no fixed punctuation and this is no [format].
func (c converter) javaText(n tree.Node) (p program, err error) {
	if !n.IsGroup() {
		encode := javaString(&n.Schema)
		if encode == nil {
			return p, fmt.Errorf("StringConverter prints no usable text for %s: use JsonConverter as %s.converter, "+
				"or a mode that makes it a string or a number", describeField(n), c.part)
		}
		p.add(bareFormat(encode), n)
		return p, nil
	}
	open, between := "Struct{", ","
	if n.Schemaless {
		open, between = "{", ", "
	}
	var fields program
	for _, field := range n.Fields {
		if err := c.javaField(&fields, field, between, n.Schemaless); err != nil {
			return p, err
		}
	}
	whole := step{lead: []byte(open), write: func(dst []byte, _ envelope.Encoder) ([]byte, error) {
		dst, err := fields.run(dst)
		return bytes.TrimSuffix(dst, []byte(between)), err
	}}
	return program{steps: []step{whole}, tail: []byte("}")}, nil
}

// javaField adds name=value, and what follows it, unless the field is null in a struct.
func (c converter) javaField(fields *program, field tree.Node, between string, inMap bool) error {
	if field.Constant.Null && !inMap {
		return nil
	}
	present := field.Present
	field.Present = nil
	value, err := c.javaText(field)
	if err != nil {
		return err
	}
	if field.Write == nil {
		inner := &program{tail: []byte(field.Name + "=")}
		inner.push(value.write, nil)
		inner.ready([]byte(between))
		fields.push(orElse(present, inner.write, nil), nil)
		return nil
	}
	encode := value.steps[0].encode
	fields.push(orElse(present, field.Write, nil), func(dst []byte, d envelope.Datum) []byte {
		if d.Null {
			return dst
		}
		return append(encode(append(append(dst, field.Name...), '='), d), between...)
	})
	return nil
}

func describeField(n tree.Node) string {
	if n.Name == "" {
		return "the type " + string(n.Schema.Type)
	}
	return "the field " + n.Name
}

// javaString returns nil for a type that Java prints as an address, or in the worker's time zone.
func javaString(schema *envelope.Schema) envelope.Encoder {
	var encode envelope.Encoder
	switch {
	case schema.Name == tree.Decimal:
		encode = tree.Printer(schema)
	case schema.Type == envelope.Bytes, schema.Type == envelope.Map, strings.HasPrefix(schema.Name, "org.apache.kafka.connect.data."):
	case schema.Type == envelope.Array:
		if item := javaString(schema.Items); item != nil {
			encode = tree.List("[", ", ", "]", item)
		}
	case schema.Type == envelope.Struct:
		encode = javaStruct(schema)
	default:
		encode = tree.Printer(schema)
	}
	if encode == nil || !schema.Optional {
		return encode
	}
	return func(dst []byte, d envelope.Datum) []byte {
		if d.Null {
			return append(dst, "null"...)
		}
		return encode(dst, d)
	}
}

// javaStruct is for a struct that comes as one datum, such as an expanded payload.
func javaStruct(schema *envelope.Schema) envelope.Encoder {
	fields := make([]envelope.Encoder, len(schema.Fields))
	for i, field := range schema.Fields {
		// In an expanded payload, bytes is the type of a member that is null.
		if fields[i] = javaString(field.Schema); fields[i] == nil && (field.Schema.Type != envelope.Bytes || strings.HasPrefix(schema.Name, "io.debezium.")) {
			return nil
		}
	}
	return func(dst []byte, d envelope.Datum) []byte {
		dst = append(dst, "Struct{"...)
		for i, encode := range fields {
			if !d.Items[i].Null {
				dst = append(encode(append(append(dst, schema.Fields[i].Name...), '='), d.Items[i]), ',')
			}
		}
		return append(bytes.TrimSuffix(dst, []byte(",")), '}')
	}
}
