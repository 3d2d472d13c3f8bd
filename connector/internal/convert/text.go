package convert

import (
	"slices"
	"strings"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

func textual(t *catalog.Type, _ *config.Values) *Converter {
	switch t.Name {
	case "text", "varchar", "bpchar":
		return plain(envelope.String, toString).withDefaults("")
	case "char", "name", "citext", "isbn", "inet", "cidr", "macaddr", "macaddr8",
		"int4range", "int8range", "numrange", "tsrange", "tstzrange", "daterange":
		return plain(envelope.String, toString)
	case "json", "jsonb":
		return logical(envelope.String, "data.Json", toString).withDefaults("{}").withZero("")
	case "xml":
		return logical(envelope.String, "data.Xml", toString).withDefaults("")
	case "uuid":
		return logical(envelope.String, "data.Uuid", toString).withDefaults("00000000-0000-0000-0000-000000000000").withZero("")
	case "ltree":
		return logical(envelope.String, "data.Ltree", toString)
	case "tsvector":
		return logical(envelope.String, "data.Tsvector", toString)
	}
	return nil
}

// toString leaves it to the encoders to mend invalid UTF-8, since they read each byte anyway.
func toString(_ *Scratch, text []byte) (datum, error) { return datum{Bytes: text}, nil }

// enum allows today's labels, and then those seen in the stream that have since been renamed.
func enum(labels, seen []string) *Converter {
	labels = slices.Clone(labels)
	for _, label := range seen {
		if !slices.Contains(labels, label) {
			labels = append(labels, label)
		}
	}
	sorted := slices.Sorted(slices.Values(labels))
	c := logical(envelope.String, "data.Enum", func(_ *Scratch, text []byte) (datum, error) {
		low, high := 0, len(sorted)
		for low < high {
			if middle := (low + high) / 2; sorted[middle] < string(text) {
				low = middle + 1
			} else {
				high = middle
			}
		}
		if low == len(sorted) || sorted[low] != string(text) {
			return datum{Bytes: text}, &MisfitError{Labels: []string{string(text)}}
		}
		return datum{Bytes: text}, nil
	})
	c.Schema.Parameters = []envelope.Parameter{{Name: "allowed", Value: strings.Join(labels, ",")}}
	c.literal = toString
	return c
}
