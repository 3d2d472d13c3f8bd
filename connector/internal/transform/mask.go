package transform

import (
	"slices"

	"github.com/walpost/walpost/connector/internal/tree"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

func (r *Record) mask(op config.MaskField) {
	n := r.target()
	if n == nil {
		return
	}
	r.refuseNesting(n, op.Fields)
	for i, field := range n.Fields {
		if !slices.Contains(op.Fields, field.Name) {
			continue
		}
		standIn, ok := maskOf(&field.Schema, op.Replacement)
		change := func(envelope.Datum) (envelope.Datum, error) { return standIn, nil }
		if !ok {
			change = r.impossible(field, "its type, %s, cannot be masked so; a replacement suits strings and, if it is a number, numbers, "+
				"and ReplaceField leaves out any field", describe(&field.Schema))
		}
		n.Fields[i] = r.mapped(field, *field.FullSchema(), change)
		n.Fields[i].Default = field.Default
	}
}

// maskOf returns what replaces the values of a schema, if Kafka Connect can mask them.
func maskOf(schema *envelope.Schema, replacement string) (envelope.Datum, bool) {
	number := parseDecimal(replacement)
	switch {
	case schema.Type == envelope.String:
		return envelope.Datum{Bytes: []byte(replacement)}, true
	case schema.Name == tree.Decimal && replacement == "":
		return envelope.Datum{Bytes: []byte{0}}, true
	case schema.Name == tree.Decimal && number != nil:
		number.Mul(number, tenTo(scaleOf(schema)))
		return envelope.Datum{Bytes: twosComplement(number.Num())}, number.IsInt()
	case replacement == "":
		return envelope.Datum{}, schema.Type != envelope.Bytes && schema.Type != envelope.Struct
	case number == nil || isConnectTime(schema):
	case isInteger(schema.Type):
		return envelope.Datum{Int: narrow(truncated(number), schema.Type)}, true
	case isFloat(schema.Type):
		f, _ := number.Float64()
		return float(f, schema.Type), true
	}
	return envelope.Datum{}, false
}
