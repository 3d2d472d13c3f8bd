package sweep

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/walpost/walpost/envelope"
)

// keyReader finds the values of a table's key columns in record keys.
type keyReader struct {
	decoder *envelope.Decoder
	shape   *envelope.Table
	// text is set if keys are written by StringConverter, and transformed if transforms may have changed them.
	text, transformed bool
}

// read returns PostgreSQL's text or nil for each key column. It returns no values for a key with other columns,
// and false for a key in a format that the connector's converter does not write.
func (r *keyReader) read(ctx context.Context, key, exact []byte) (values []*string, readable bool, err error) {
	if r.text {
		key = r.textAsJSON(key)
	}
	row, err := r.decode(ctx, key, exact)
	if registryFailed(err) {
		return nil, false, err
	}
	values = r.values(row)
	if values != nil || !r.transformed || len(r.shape.Key) != 1 {
		return values, err == nil, nil
	}
	// A transform may have renamed the key's only field, or have taken the value out of the struct.
	var bare []byte
	if row.Len() == 1 {
		bare = row.At(0).JSON()
	} else if bare, err = r.payload(ctx, key); err != nil {
		return nil, false, nil //nolint:nilerr // The registry has just answered for this key, so the key is at fault.
	}
	wrapped, err := json.Marshal(map[string]json.RawMessage{r.field(0).Field: bare})
	if err == nil {
		row, err = r.decode(ctx, wrapped, nil)
	}
	return r.values(row), err == nil, nil
}

func (r *keyReader) decode(ctx context.Context, key, exact []byte) (envelope.Row, error) {
	event := envelope.Event{Record: envelope.Record{Position: envelope.Position{Topic: r.shape.Topic}, Key: key}}
	if exact != nil {
		event.Record.Headers = []envelope.Header{{Key: envelope.HeaderExact, Value: exact}}
	}
	if err := r.decoder.Decode(ctx, &event); err != nil {
		return envelope.Row{}, err
	}
	return event.Key, nil
}

func (r *keyReader) values(row envelope.Row) []*string {
	if row.Len() != len(r.shape.Key) && !r.transformed { // A router may add a field that names the table.
		return nil
	}
	values := make([]*string, len(r.shape.Key))
	for i, name := range r.shape.Key {
		text, err := row.Get(name).Text()
		if err == nil {
			values[i] = &text
		} else if !errors.Is(err, envelope.ErrNull) {
			return nil
		}
	}
	return values
}

// payload returns a key as JSON without a schema.
func (r *keyReader) payload(ctx context.Context, key []byte) ([]byte, error) {
	if len(key) > 0 && key[0] == 0 && r.decoder.Keys != nil {
		payload, _, err := r.decoder.Keys.AppendJSON(ctx, nil, key)
		return payload, err
	}
	var wrapped struct{ Schema, Payload json.RawMessage }
	if json.Unmarshal(key, &wrapped) == nil && wrapped.Schema != nil && wrapped.Payload != nil {
		return wrapped.Payload, nil
	}
	return key, nil
}

// field returns the ith key column, with its Field set.
func (r *keyReader) field(i int) envelope.Column {
	at := slices.IndexFunc(r.shape.Columns, func(c envelope.Column) bool { return c.Name == r.shape.Key[i] })
	column := r.shape.Columns[at]
	if column.Field == "" {
		column.Field = column.Name
	}
	return column
}

// textAsJSON reads what StringConverter writes, which is Struct{a=1,b=x} or a bare value.
// It returns any other key as it is.
func (r *keyReader) textAsJSON(key []byte) []byte {
	members := map[string]any{}
	set := func(column envelope.Column, text []byte) {
		members[column.Field] = json.RawMessage(text)
		if column.Schema.Type == envelope.String {
			members[column.Field] = string(text)
		}
	}
	rest, isStruct := bytes.CutPrefix(key, []byte("Struct{"+r.field(0).Field+"="))
	last := len(r.shape.Key) - 1
	if isStruct {
		rest = bytes.TrimSuffix(rest, []byte("}"))
	}
	for i := range last {
		value, after, found := bytes.Cut(rest, []byte(","+r.field(i+1).Field+"="))
		if !isStruct || !found {
			return key
		}
		set(r.field(i), value)
		rest = after
	}
	set(r.field(last), rest)
	object, err := json.Marshal(members)
	if err != nil {
		return key
	}
	return object
}
