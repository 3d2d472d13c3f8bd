package convert

import (
	"crypto/md5"
	"regexp"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/walpost/walpost/envelope"
)

var (
	callExpression    = regexp.MustCompile(`^\(?[\w.]+\(`)
	literalExpression = regexp.MustCompile(`(?s)'((?:[^']|'')*)'`)
	clockKeywords     = []string{"CURRENT_TIMESTAMP", "CURRENT_TIME", "CURRENT_DATE", "LOCALTIMESTAMP", "LOCALTIME"}
)

// Default returns the schema default that Debezium derives from a column's default expression, if any: a zero for a
// call or a clock, and else the first literal. It is a guess, but it is part of the key's bytes under schemas.enable.
func (c *Converter) Default(expression string) (envelope.Datum, bool) {
	if c.literal == nil || expression == "" || strings.HasPrefix(expression, "NULL::") {
		return null, false
	}
	text := expression
	if callExpression.MatchString(expression) || slices.Contains(clockKeywords, expression) {
		text = c.call
	} else if match := literalExpression.FindStringSubmatch(expression); match != nil {
		text = strings.ReplaceAll(match[1], "''", "'")
	}
	d, err := c.literal(new(Scratch), []byte(text))
	return d, err == nil
}

// Zero returns what stands in a required field of a key-only old row, when the column has no default.
func (c *Converter) Zero() envelope.Datum {
	d, err := c.Convert(new(Scratch), []byte(c.zero))
	switch {
	case err != nil || d.Null:
		return filled(&c.Schema, nil)
	case c.Schema.Name == "io.debezium.time.ZonedTimestamp":
		d.Bytes = []byte("1970-01-01T00:00:00Z") // whatever the column's precision
	case c.Schema.Name == "io.debezium.time.StructuredZonedTimestamp":
		d.Items[slices.IndexFunc(c.Schema.Fields, func(f envelope.Field) bool { return f.Name == "zoneId" })] = null
	}
	return d
}

// Placeholder returns what stands for a large value that an update left alone. Only a mask makes it null.
func (c *Converter) Placeholder(placeholder []byte) envelope.Datum {
	if c.placeholder != nil {
		return *c.placeholder
	}
	return filled(&c.Schema, placeholder)
}

// filled returns a datum of a schema whose strings and bytes are all text, and whose other parts are zero or null.
func filled(schema *envelope.Schema, text []byte) datum {
	d := datum{Bytes: text}
	for _, field := range schema.Fields {
		if field.Schema.Optional {
			d.Items = append(d.Items, null)
		} else {
			d.Items = append(d.Items, filled(field.Schema, text))
		}
	}
	return d
}

// arrayPlaceholder spells the placeholder in an array's elements: a number or a boolean for each byte,
// or else one element.
func arrayPlaceholder(item *Converter, placeholder []byte) datum {
	var array datum
	switch t := item.Schema.Type; {
	case item.Schema.Name == "io.debezium.data.Uuid":
		id := uuid.UUID(md5.Sum(placeholder))
		id[6], id[8] = id[6]&0x0f|0x30, id[8]&0x3f|0x80 // version 3
		array.Items = []datum{{Bytes: []byte(id.String())}}
	case t == envelope.String || t == envelope.Bytes || t == envelope.Struct || t == envelope.Map || t == envelope.Array:
		array.Items = []datum{item.Placeholder(placeholder)}
	default:
		for _, b := range placeholder {
			d := datum{Int: int64(int8(b)), Float: float64(int8(b))}
			if t == envelope.Boolean {
				d.Int &= 1
			}
			array.Items = append(array.Items, d)
		}
	}
	return array
}
