package plan

import (
	"github.com/walpost/walpost/connector/internal/tree"
	"github.com/walpost/walpost/envelope"
)

// format is one way of writing a tree. Its methods run when a plan is compiled, never for a record.
type format interface {
	// encoder returns the encoder for any datum of a schema, null included if the schema is optional.
	encoder(schema *envelope.Schema) envelope.Encoder
	// punctuation returns what stands before each field of a struct that is not null, and then what follows
	// the last: one more entry than there are fields.
	punctuation(schema *envelope.Schema) [][]byte
}

// jsonFormat is that of Kafka Connect's JsonConverter.
type jsonFormat struct{ numericDecimals bool }

func (f jsonFormat) encoder(schema *envelope.Schema) envelope.Encoder {
	return schema.JSONEncoder(f.numericDecimals)
}

func (jsonFormat) punctuation(schema *envelope.Schema) [][]byte {
	return objectMarks(schema, (&envelope.Schema{Type: envelope.String}).JSONEncoder(false))
}

// objectMarks is the punctuation of a JSON object.
func objectMarks(schema *envelope.Schema, quote envelope.Encoder) [][]byte {
	marks := make([][]byte, len(schema.Fields)+1)
	marks[0] = []byte("{")
	for i, field := range schema.Fields {
		if i > 0 {
			marks[i] = []byte(",")
		}
		marks[i] = append(quote(marks[i], envelope.Datum{Bytes: []byte(field.Name)}), ':')
	}
	marks[len(schema.Fields)] = append(marks[len(schema.Fields)], '}')
	return marks
}

// avroFormat is Avro's binary encoding.
type avroFormat struct{}

func (avroFormat) encoder(schema *envelope.Schema) envelope.Encoder { return schema.AvroEncoder() }

// punctuation is at most the branch of a union: Avro writes a record's fields back to back.
func (avroFormat) punctuation(schema *envelope.Schema) [][]byte {
	marks := make([][]byte, len(schema.Fields)+1)
	fieldless := envelope.Schema{Type: envelope.Struct, Optional: schema.Optional}
	marks[0] = fieldless.AvroEncoder()(nil, envelope.Datum{})
	return marks
}

// headerFormat is that of Kafka Connect's SimpleHeaderConverter, for a struct and its fields.
type headerFormat struct{}

func (headerFormat) encoder(schema *envelope.Schema) envelope.Encoder {
	return tree.NestedPrinter(schema)
}

func (f headerFormat) punctuation(schema *envelope.Schema) [][]byte {
	return objectMarks(schema, f.encoder(&envelope.Schema{Type: envelope.String}))
}

// bareFormat writes a leaf that is not null and stands alone.
type bareFormat envelope.Encoder

func (f bareFormat) encoder(*envelope.Schema) envelope.Encoder { return envelope.Encoder(f) }

func (bareFormat) punctuation(*envelope.Schema) [][]byte { return nil }
