package emit

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

// keyForm returns a fingerprint of what decides the bytes of a table's record keys, apart from their values.
func keyForm(converter config.Converter, shape *envelope.Table) (string, error) {
	withSchema := converter.Format == config.Avro || converter.Format == config.JSON && converter.Schemas
	form := []any{converter.Format, withSchema}
	for _, name := range shape.Key {
		column := shape.Columns[slices.IndexFunc(shape.Columns, func(c envelope.Column) bool { return c.Name == name })]
		schema := *column.Schema
		if !withSchema {
			schema = valueForm(schema)
		}
		form = append(form, column.Name, column.Field, &schema, converter.NumericDecimals && schema.Type == envelope.Bytes)
	}
	text, err := json.Marshal(form)
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:8]), err
}

// valueForm keeps of a schema only what shows in a value that is written without the schema.
func valueForm(schema envelope.Schema) envelope.Schema {
	form := envelope.Schema{Type: schema.Type}
	switch schema.Type {
	case envelope.Int8, envelope.Int16, envelope.Int32, envelope.Int64:
		form.Type, form.Name = envelope.Int64, schema.Name
	case envelope.Bytes:
		form.Parameters = slices.DeleteFunc(slices.Clone(schema.Parameters), func(p envelope.Parameter) bool {
			return p.Name != "scale"
		})
	case envelope.Array:
		form.Items = new(valueForm(*schema.Items))
	case envelope.Map:
		form.Keys, form.Values = new(valueForm(*schema.Keys)), new(valueForm(*schema.Values))
	default:
	}
	return form
}

// noteKeyForm notices that the stream has begun to encode a table's keys in another way. Compaction would keep each
// row's old key for ever, also after the row is deleted, so the table must be read again and swept.
func (e *Emitter) noteKeyForm(t *Table) {
	// A backfill describes the table as it is now, which may be ahead of the stream.
	streamed := t.Describe != nil
	if t.stored.KeyForm == t.keyForm || !streamed && t.stored.KeyForm != "" {
		return
	}
	if t.stored.KeyForm != "" && t.Topic.Compacted && t.sweepable() && !e.skipped[envelope.OpDelete] {
		t.stored.Rekeyed, e.sweepScheduled = true, true
	}
	t.stored.KeyForm = t.keyForm
	e.state.Touch(t.stored)
}

// BeginSnapshot notes that a snapshot is about to publish every row of a table while the stream waits.
func (e *Emitter) BeginSnapshot(t *Table) {
	t.stored.KeyForm, t.stored.Rekeyed = t.keyForm, false
	e.state.Touch(t.stored)
}
