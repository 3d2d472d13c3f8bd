package transform

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"
	"unicode/utf8"

	"github.com/walpost/walpost/internal/config"
)

// bare returns a decoded document without the members that expansion may leave out or fill in.
func bare(v any) any {
	switch v := v.(type) {
	case map[string]any:
		for name, member := range v {
			if array, isArray := member.([]any); member == nil || isArray && len(array) == 0 {
				delete(v, name)
			} else {
				v[name] = bare(member)
			}
		}
	case []any:
		for i := range v {
			v[i] = bare(v[i])
		}
	}
	return v
}

func FuzzExpandedPayloadKeepsEveryValue(f *testing.F) {
	for _, seed := range []string{
		`{"s": "é\n\u00e9", "t": true, "i": -1, "l": 2147483648, "f": 1e2, "n": null, "e": [], "o": {}}`,
		`{"a": [{"x": 1, "y": []}, {"y": [[1]], "z": {"q": null}}, {"z": {"q": 1}}], "a": [[{"b": 1}], [], [null, {"c": 2}]]}`,
		`{"a":[1,"x"]}`, `{"a":[[null]],"":{"":[]}}`, `{"a":`, `[1]`,
	} {
		f.Add([]byte(seed), true)
		f.Add([]byte(seed), false)
	}
	// schemas holds the schema of each outline, as the plans do.
	schemas := map[string]string{}
	f.Fuzz(func(t *testing.T, text []byte, keep bool) {
		var parsed document
		outline := parsed.parse(nil, text)
		if len(outline) == 0 || !utf8.Valid(text) {
			return
		}
		schema, described := inference{&parsed, &config.Expansion{KeepNulls: keep, KeepEmptyArrays: keep}}.schema("payload"), []byte(nil)
		if schema != nil {
			described, _ = schema.MarshalJSON()
		}
		id := string(append(outline, byte(boolean(keep).Int)))
		if earlier, seen := schemas[id]; seen && earlier != string(described) {
			t.Fatalf("one outline has two schemas:\n%s\n%s", earlier, described)
		} else if len(schemas) < 100_000 {
			schemas[id] = string(described)
		}
		var want, got any
		if schema == nil || json.Unmarshal(text, &want) != nil { // A number may be infinite.
			return
		}
		datum := parsed.datum(newLayout(schema, config.AdjustNone))
		schema.AvroEncoder()(nil, datum)
		encoded := schema.JSONEncoder(false)(nil, datum)
		if err := json.NewDecoder(bytes.NewReader(encoded)).Decode(&got); err != nil || !reflect.DeepEqual(bare(got), bare(want)) {
			t.Fatalf("%s became %s (%v)", text, encoded, err)
		}
	})
}
