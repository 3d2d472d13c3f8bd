package plan

import (
	"context"

	"github.com/walpost/walpost/envelope"
)

// format is one way of writing a tree. Its methods run when a plan is compiled, never for a record.
type format interface {
	// frame returns what stands before and after each key or value that has this schema on this topic.
	frame(ctx context.Context, topic string, schema *envelope.Schema) (before, after []byte, err error)
	// encoder returns the encoder for any datum of a schema, null included if the schema is optional.
	encoder(schema *envelope.Schema) envelope.Encoder
	// punctuation returns what stands before each field of a struct that is not null, and then what follows
	// the last: one more entry than there are fields.
	punctuation(schema *envelope.Schema) [][]byte
}

// jsonFormat is Kafka Connect's JsonConverter.
type jsonFormat struct{ schemas, numericDecimals bool }

func (f jsonFormat) frame(_ context.Context, _ string, schema *envelope.Schema) (before, after []byte, err error) {
	if !f.schemas {
		return nil, nil, nil
	}
	text, err := schema.MarshalJSON()
	return append(append([]byte(`{"schema":`), text...), `,"payload":`...), []byte("}"), err
}

func (f jsonFormat) encoder(schema *envelope.Schema) envelope.Encoder {
	return schema.JSONEncoder(f.numericDecimals)
}

func (jsonFormat) punctuation(schema *envelope.Schema) [][]byte {
	quote := (&envelope.Schema{Type: envelope.String}).JSONEncoder(false)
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
