package plan

import (
	"slices"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/connector/internal/convert"
	"github.com/walpost/walpost/envelope"
)

// mapping is how a column's values become datums. Columns that are alike share one, in whichever tables they are.
type mapping struct {
	convert.Converter
	schemaDefault *envelope.Datum

	// What stands for NULL, for a value that a key-only old row lacks, and for an unchanged one.
	null, unlogged, placeholder envelope.Datum
}

// likeness is all that a mapping depends on, beside the settings and the values that did not fit an earlier one.
type likeness struct {
	of         *catalog.Type
	expression string // of the default
	nullable   bool
	optional   bool // even if it is not nullable
	inKey      bool
	// needed is set if a type without a mapping must go as its text.
	needed bool
}

// mapping returns nil for a type that has none. hide, unless it is nil, masks or truncates the converter.
func (c *Compiler) mapping(like likeness, wider convert.MisfitError, hide func(*convert.Converter)) *mapping {
	// Any other type is described anew with each table.
	if !like.of.BuiltIn || wider.NullElement || hide != nil {
		return c.newMapping(like, wider, hide)
	}
	if c.mappings[like] == nil {
		c.mappings[like] = c.newMapping(like, convert.MisfitError{}, nil)
	}
	return c.mappings[like]
}

func (c *Compiler) newMapping(like likeness, wider convert.MisfitError, hide func(*convert.Converter)) *mapping {
	values, format := c.cfg.Values, c.cfg.Value
	if like.inKey {
		format = c.cfg.Key
	}
	converter := convert.For(like.of, convert.Options{Values: &values, Wider: wider})
	if converter == nil && like.needed {
		values.IncludeUnknown = true
		converter = convert.For(like.of, convert.Options{Values: &values, Wider: wider})
	}
	if converter == nil {
		return nil
	}
	if hide != nil {
		hide(converter)
	}
	m := &mapping{Converter: *converter}
	m.Schema.Optional = m.Schema.Optional || like.nullable || like.optional
	m.null, m.unlogged, m.placeholder = envelope.Datum{Null: true}, m.Zero(), m.Placeholder(values.Placeholder)
	if d, ok := m.Default(like.expression); ok && !like.of.Domain {
		m.Schema.Default, m.schemaDefault, m.unlogged = m.Schema.JSONEncoder(format.NumericDecimals)(nil, d), &d, d
		// Transforms come before the converter, and must see NULL.
		if format.NullAsDefault && (c.chain == nil || !like.nullable) {
			m.null = d
		}
	}
	if like.nullable {
		m.unlogged = m.null
	}
	if m.Fixed != nil {
		m.null, m.unlogged = *m.Fixed, *m.Fixed
	}
	return m
}

// own gives the column a mapping that it may change, and returns that.
func (c *column) own() *mapping {
	c.mapping = new(*c.mapping)
	c.Schema.Parameters = slices.Clip(c.Schema.Parameters)
	return c.mapping
}
