package plan

import (
	"context"
	"log/slog"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/registry"
)

// avroFormat is Confluent's AvroConverter, for either keys or values.
type avroFormat struct {
	registry *registry.Client
	part     registry.Part
}

func newAvroFormat(cfg *config.Registry, part registry.Part, log *slog.Logger) (format, error) {
	client, err := registry.New(cfg, log)
	return avroFormat{client, part}, err
}

func (f avroFormat) frame(ctx context.Context, topic string, schema *envelope.Schema) (before, after []byte, err error) {
	before, err = f.registry.Header(ctx, topic, f.part, schema)
	return before, nil, err
}

func (avroFormat) encoder(schema *envelope.Schema) envelope.Encoder { return schema.AvroEncoder() }

// punctuation is at most the branch of a union: Avro writes a record's fields back to back.
func (avroFormat) punctuation(schema *envelope.Schema) [][]byte {
	marks := make([][]byte, len(schema.Fields)+1)
	fieldless := envelope.Schema{Type: envelope.Struct, Optional: schema.Optional}
	marks[0] = fieldless.AvroEncoder()(nil, envelope.Datum{})
	return marks
}
