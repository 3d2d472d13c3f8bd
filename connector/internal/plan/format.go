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
	punctuation(group tree.Node) [][]byte
}

// jsonFormat is that of Kafka Connect's JsonConverter.
type jsonFormat struct{ numericDecimals bool }

func (f jsonFormat) encoder(schema *envelope.Schema) envelope.Encoder {
	return schema.JSONEncoder(f.numericDecimals)
}

func (jsonFormat) punctuation(group tree.Node) [][]byte {
	return objectMarks(group, (&envelope.Schema{Type: envelope.String}).JSONEncoder(false))
}

// objectMarks is the punctuation of a JSON object.
func objectMarks(group tree.Node, quote envelope.Encoder) [][]byte {
	marks := make([][]byte, len(group.Fields)+1)
	marks[0] = []byte("{")
	for i := range group.Fields {
		if i > 0 {
			marks[i] = []byte(",")
		}
		marks[i] = append(quote(marks[i], envelope.Datum{Bytes: []byte(group.Fields[i].Name)}), ':')
	}
	marks[len(group.Fields)] = append(marks[len(group.Fields)], '}')
	return marks
}

// avroFormat is Avro's binary encoding.
type avroFormat struct{}

func (avroFormat) encoder(schema *envelope.Schema) envelope.Encoder { return schema.AvroEncoder() }

// punctuation is at most the branch of a union: Avro writes a record's fields back to back.
func (avroFormat) punctuation(group tree.Node) [][]byte {
	marks := make([][]byte, len(group.Fields)+1)
	fieldless := envelope.Schema{Type: envelope.Struct, Optional: group.Schema.Optional}
	marks[0] = fieldless.AvroEncoder()(nil, envelope.Datum{})
	return marks
}

// headerFormat is that of Kafka Connect's SimpleHeaderConverter, for a struct and its fields.
type headerFormat struct{}

func (headerFormat) encoder(schema *envelope.Schema) envelope.Encoder {
	return tree.NestedPrinter(schema)
}

func (f headerFormat) punctuation(group tree.Node) [][]byte {
	return objectMarks(group, f.encoder(&envelope.Schema{Type: envelope.String}))
}

// bareFormat writes a leaf that is not null and stands alone.
type bareFormat envelope.Encoder

func (f bareFormat) encoder(*envelope.Schema) envelope.Encoder { return envelope.Encoder(f) }

func (bareFormat) punctuation(tree.Node) [][]byte { return nil }
