package plan

import (
	"context"
	"log/slog"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/registry"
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

func newFormat(converter config.Converter, part registry.Part, log *slog.Logger) (format, error) {
	if converter.Format == config.Avro {
		return newAvroFormat(converter.Registry, part, log)
	}
	return jsonFormat{converter.Schemas, converter.NumericDecimals}, nil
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
