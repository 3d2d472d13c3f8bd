package envelope

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/hamba/avro/v2"
)

// maxAvroJSONDepth allows for the four levels of JSON that one of a schema may take: union, record, fields, field.
const maxAvroJSONDepth = 4 * (maxAvroDepth + 2)

// adaptAvro rewrites a declaration for the parser, which refuses names and defaults that Java's takes, rounds large
// numbers and forgets the order of parameters. Its copy has legal names, no defaults, and the other attributes as raw text.
func adaptAvro(declared json.RawMessage, depth int) (any, error) {
	if depth > maxAvroJSONDepth {
		return nil, errAvroDepth
	}
	var (
		name    string
		list    []json.RawMessage
		members map[string]json.RawMessage
		err     error
	)
	switch {
	case declared[0] == '"' && json.Unmarshal(declared, &name) == nil:
		return legalAvroName(name), nil
	case declared[0] == '[' && json.Unmarshal(declared, &list) == nil:
		adapted := make([]any, len(list))
		for i := 0; i < len(list) && err == nil; i++ {
			adapted[i], err = adaptAvro(list[i], depth+1)
		}
		return adapted, err
	case declared[0] == '{' && json.Unmarshal(declared, &members) == nil:
		return adaptAvroObject(members, depth)
	}
	return declared, nil
}

func adaptAvroObject(members map[string]json.RawMessage, depth int) (_ any, err error) {
	adapted := make(map[string]any, len(members))
	for key, value := range members {
		switch key {
		case "type", "fields", "items", "values":
			adapted[key], err = adaptAvro(value, depth+1)
		case "name", "namespace", "symbols", "size":
			// These are copied twice, so they may nest no further than a list does.
			adapted[key], err = adaptAvro(value, max(depth+1, maxAvroJSONDepth-1))
			fallthrough
		default:
			adapted["raw "+key] = string(value)
		}
		if err != nil {
			return nil, err
		}
	}
	return adapted, nil
}

func legalAvroName(name string) string {
	var legal strings.Builder
	for i, b := range []byte(name) {
		letter, digit := b|0x20 >= 'a' && b|0x20 <= 'z', b >= '0' && b <= '9'
		if letter || b == '_' || b == '.' || digit && i > 0 && name[i-1] != '.' {
			legal.WriteByte(b)
		} else {
			fmt.Fprintf(&legal, "_x%02X", b)
		}
	}
	return legal.String()
}

// avroAttribute returns the JSON of an attribute that adaptAvro has set aside, or nil.
func avroAttribute(holder any, name string) []byte {
	if properties, ok := holder.(avro.PropertySchema); ok {
		if raw, ok := properties.Prop("raw " + name).(string); ok {
			return []byte(raw)
		}
	}
	return nil
}

// avroText returns an attribute that is a string or a number, and else nothing.
func avroText(holder any, name string) string {
	var text string
	var number json.Number
	if raw := avroAttribute(holder, name); json.Unmarshal(raw, &text) != nil && json.Unmarshal(raw, &number) == nil {
		return number.String()
	}
	return text
}
