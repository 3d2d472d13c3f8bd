package parity

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// difference is a part of a record that is not the same from both connectors.
type difference struct {
	topic, path       string
	debezium, walpost string
	op                string
}

// absent stands for a part that one side lacks.
const absent = "(absent)"

func (d difference) String() string {
	return fmt.Sprintf("%s %s: %s => %s", strings.TrimPrefix(d.topic, "prefix."), d.path, d.debezium, d.walpost)
}

// part is a named piece of a record, as its bytes.
type part struct{ name, text string }

var (
	operation  = regexp.MustCompile(`"op":"(.)"`)
	javaObject = regexp.MustCompile(`@[0-9a-f]{1,8}"`)
)

// compare returns no difference only if the records have the same bytes.
func compare(t *testing.T, debezium, walpost []record) []difference {
	t.Helper()
	topics := map[string]*[2][]record{}
	for side, records := range [][]record{debezium, walpost} {
		for _, r := range records {
			if topics[r.Topic] == nil {
				topics[r.Topic] = new([2][]record)
			}
			topics[r.Topic][side] = append(topics[r.Topic][side], r)
		}
	}
	if len(topics) == 0 {
		t.Fatal("there are no records to compare")
	}
	var found []difference
	for _, topic := range slices.Sorted(maps.Keys(topics)) {
		theirs, ours := topics[topic][0], topics[topic][1]
		if len(theirs) != len(ours) {
			found = append(found, difference{topic: topic, path: "records", debezium: fmt.Sprint(len(theirs)), walpost: fmt.Sprint(len(ours))})
			continue
		}
		schemas := map[[2]string]bool{}
		for i := range theirs {
			c := comparison{template: difference{topic: topic}, schemas: schemas}
			if op := operation.FindStringSubmatch(orNull(ours[i].Value)); op != nil {
				c.template.op = op[1]
			}
			c.parts("", theirs[i].parts(), ours[i].parts())
			found = append(found, c.found...)
		}
	}
	return found
}

func orNull(text *string) string {
	if text == nil {
		return "(null)"
	}
	return *text
}

func (r record) parts() []part {
	parts := []part{{"partition", fmt.Sprint(r.Partition)}, {"time", fmt.Sprint(r.Time)}, {"key", orNull(r.Key)}, {"value", orNull(r.Value)}}
	again := map[string]string{}
	for _, header := range r.Headers {
		parts = append(parts, part{"header " + header[0] + again[header[0]], header[1]})
		again[header[0]] += " again"
	}
	return parts
}

type comparison struct {
	template difference
	found    []difference
	// schemas holds the pairs that have been compared, since every record repeats its own.
	schemas map[[2]string]bool
}

func (c *comparison) add(path, debezium, walpost string) {
	d := c.template
	d.path = strings.NewReplacer(".payload", "", ".fields", "").Replace(strings.TrimPrefix(path, "."))
	d.debezium, d.walpost = javaObject.ReplaceAllString(debezium, `@…"`), walpost
	c.found = append(c.found, d)
}

func (c *comparison) parts(path string, debezium, walpost []part) {
	var theirOrder, ourOrder []string
	for _, theirs := range debezium {
		i := slices.IndexFunc(walpost, func(p part) bool { return p.name == theirs.name })
		if i < 0 {
			c.add(path+"."+theirs.name, theirs.text, absent)
			continue
		}
		theirOrder = append(theirOrder, theirs.name)
		c.texts(path+"."+theirs.name, theirs.text, walpost[i].text)
	}
	for _, ours := range walpost {
		if slices.Contains(theirOrder, ours.name) {
			ourOrder = append(ourOrder, ours.name)
		} else {
			c.add(path+"."+ours.name, absent, ours.text)
		}
	}
	if !slices.Equal(theirOrder, ourOrder) {
		c.add(path+" order", fmt.Sprint(theirOrder), fmt.Sprint(ourOrder))
	}
}

// cell matches the path of a column's value or schema, which is compared whole.
var cell = regexp.MustCompile(`\.(before|after)\.(fields\.[^.]+|[^.]+)$`)

func (c *comparison) texts(path, debezium, walpost string) {
	if debezium == walpost {
		return
	}
	if pair := [2]string{debezium, walpost}; strings.HasSuffix(path, ".schema") {
		if c.schemas[pair] {
			return
		}
		c.schemas[pair] = true
	}
	theirs, ours := split(debezium), split(walpost)
	if theirs == nil || ours == nil || cell.MatchString(path) && !strings.HasSuffix(path, ".fields") {
		c.add(path, debezium, walpost)
		return
	}
	c.parts(path, theirs, ours)
}

// split returns the members of a JSON object, or the fields of a schema by their names. It returns nil unless the
// parts account for every byte, so that a stray space or a different escape in a name is a difference too.
func split(text string) []part {
	decoder := json.NewDecoder(strings.NewReader(text))
	open, _ := decoder.Token()
	if open != json.Delim('{') && open != json.Delim('[') {
		return nil
	}
	var parts []part
	var members []string
	for decoder.More() {
		var named struct{ Field string }
		var label []byte
		if open == json.Delim('{') {
			start := decoder.InputOffset()
			name, _ := decoder.Token()
			named.Field = fmt.Sprint(name)
			label = append(bytes.TrimLeft([]byte(text[start:decoder.InputOffset()]), ", "), ':')
			if string(label) != `"`+named.Field+`":` {
				return nil
			}
		}
		var raw json.RawMessage
		if decoder.Decode(&raw) != nil || label == nil && (json.Unmarshal(raw, &named) != nil || named.Field == "") {
			return nil
		}
		parts, members = append(parts, part{named.Field, string(raw)}), append(members, string(label)+string(raw))
	}
	if strings.Join(members, ",") != text[1:len(text)-1] {
		return nil
	}
	return parts
}

func TestComparisonSeesEveryByte(t *testing.T) {
	const value = `{"schema":{"fields":[{"type":"int32","field":"a"},{"field":"b"}]},"payload":{"after":{"a":1.0,"b":"é"},"op":"c"}}`
	base := record{Topic: "t", Key: new(`{"a":1}`), Value: new(value), Headers: [][2]string{{"x", "1"}, {"y", "2"}}}
	changed := []record{
		{Topic: "t", Value: base.Value, Headers: base.Headers},
		{Topic: "t", Key: base.Key, Value: base.Value, Headers: [][2]string{{"y", "2"}, {"x", "1"}}},
		{Topic: "t", Key: base.Key, Value: base.Value, Headers: base.Headers, Partition: 1},
		{Topic: "u", Key: base.Key, Value: base.Value, Headers: base.Headers},
	}
	for _, edit := range [][2]string{
		{"1.0", "1"}, {"é", `\u00e9`}, {`"op":`, `"op": `}, {`,"op"`, `, "op"`}, {`"op"`, `"\u006fp"`},
		{`"a":1.0,"b":"é"`, `"b":"é","a":1.0`}, {`,{"field":"b"}`, ""}, {"int32", "int64"},
	} {
		changed = append(changed, record{Topic: "t", Key: base.Key, Value: new(strings.Replace(value, edit[0], edit[1], 1)), Headers: base.Headers})
	}
	for i, other := range changed {
		if len(compare(t, []record{base}, []record{other})) == 0 {
			t.Errorf("change %d goes unseen: %s", i, *other.Value)
		}
	}
	if found := compare(t, []record{base}, []record{base}); len(found) > 0 {
		t.Errorf("a record differs from itself: %v", found)
	}
}
