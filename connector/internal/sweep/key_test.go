package sweep

import (
	"slices"
	"testing"

	"github.com/walpost/walpost/envelope"
)

func newKeyReader(text, transformed bool, key ...string) *keyReader {
	shape := &envelope.Table{Topic: "shop.public.items", Key: key, Columns: []envelope.Column{
		{Name: "id", Type: "integer", Schema: &envelope.Schema{Type: envelope.Int32}},
		{Name: "its name", Field: "its_name", Type: "text", Schema: &envelope.Schema{Type: envelope.String}},
		{Name: "day", Type: "date", Schema: &envelope.Schema{Type: envelope.Int32, Name: "io.debezium.time.Date"}},
	}}
	decoder := &envelope.Decoder{}
	decoder.Describe(shape)
	return &keyReader{decoder: decoder, shape: shape, text: text, transformed: transformed}
}

func TestKeyIsReadInEveryFormThatTheConnectorWrites(t *testing.T) {
	for _, c := range []struct {
		reader   *keyReader
		key      string
		want     []string
		readable bool
	}{
		{newKeyReader(false, false, "id", "day"), `{"id":1,"day":19756}`, []string{"1", "2024-02-03"}, true},
		{newKeyReader(false, false, "its name"), `{"its_name":null}`, []string{"NULL"}, true},
		{newKeyReader(false, false, "id"), `{"id":1,"day":19756}`, nil, true},
		{newKeyReader(false, false, "id"), `{"number":1}`, nil, true},
		{newKeyReader(false, false, "id"), "\x00\x00\x00\x00\x01\x02", nil, false},
		{newKeyReader(false, true, "id"), `{"number":1}`, []string{"1"}, true},
		{newKeyReader(false, true, "id"), `{"id":1,"__dbz__physicalTableIdentifier":"a"}`, []string{"1"}, true},
		{newKeyReader(false, true, "day"), `19756`, []string{"2024-02-03"}, true},
		{newKeyReader(false, true, "id"), `{"schema":{"type":"int32"},"payload":7}`, []string{"7"}, true},
		{newKeyReader(true, false, "id", "its name"), `Struct{id=1,its_name=a,b}}`, []string{"1", "a,b}"}, true},
		{newKeyReader(true, true, "its name"), `12`, []string{"12"}, true},
	} {
		values, readable, err := c.reader.read(t.Context(), []byte(c.key), nil)
		var got []string
		for _, value := range values {
			if value == nil {
				value = new("NULL")
			}
			got = append(got, *value)
		}
		if err != nil || readable != c.readable || !slices.Equal(got, c.want) {
			t.Errorf("%q: got %q, %t, %v; want %q, %t", c.key, got, readable, err, c.want, c.readable)
		}
	}
}

func FuzzKeyHasAValueForEachColumnOrNone(f *testing.F) {
	f.Add([]byte(`Struct{id=1,its_name=a}`), true, true)
	f.Add([]byte(`{"schema":{"type":"int32"},"payload":7}`), false, false)
	f.Fuzz(func(t *testing.T, key []byte, text, composite bool) {
		columns := []string{"id"}
		if composite {
			columns = append(columns, "its name")
		}
		values, _, err := newKeyReader(text, true, columns...).read(t.Context(), key, nil)
		if err != nil || values != nil && len(values) != len(columns) {
			t.Errorf("got %d values and %v", len(values), err)
		}
	})
}
