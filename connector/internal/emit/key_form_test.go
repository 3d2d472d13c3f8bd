package emit

import (
	"testing"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

func TestKeyFormChangesOnlyWithTheBytesOfKeys(t *testing.T) {
	of := func(schemas bool, schema envelope.Schema) string {
		shape := &envelope.Table{Key: []string{"id"}, Columns: []envelope.Column{{Name: "id", Schema: &schema}}}
		form, err := keyForm(config.Converter{Format: config.JSON, Schemas: schemas}, shape)
		if err != nil {
			t.Fatal(err)
		}
		return form
	}
	narrow, wide := envelope.Schema{Type: envelope.Int32}, envelope.Schema{Type: envelope.Int64}
	text := envelope.Schema{Type: envelope.String}
	arrayOf := func(items envelope.Schema) envelope.Schema {
		return envelope.Schema{Type: envelope.Array, Items: &items}
	}
	mapOf := func(values envelope.Schema) envelope.Schema {
		return envelope.Schema{Type: envelope.Map, Keys: &text, Values: &values}
	}
	for name, c := range map[string]struct {
		before, after envelope.Schema
		sameValues    bool
	}{
		"wider integer":  {narrow, wide, true},
		"new default":    {narrow, envelope.Schema{Type: envelope.Int32, Default: []byte("0")}, true},
		"wider array":    {arrayOf(narrow), arrayOf(wide), true},
		"number to text": {narrow, text, false},
		"other map":      {mapOf(narrow), mapOf(text), false},
	} {
		if of(true, c.before) == of(true, c.after) {
			t.Errorf("%s: keys with schemas have the same form", name)
		}
		if same := of(false, c.before) == of(false, c.after); same != c.sameValues {
			t.Errorf("%s: keys without schemas have the same form: %t", name, same)
		}
	}
}
