// Package convert maps PostgreSQL's types to Kafka Connect's, as Debezium does, and turns the text of a value into
// a datum of the mapped type. It knows no wire format.
//
// The text is what PostgreSQL prints under the session settings that package postgres pins.
package convert

import (
	"errors"
	"slices"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/money"
)

type datum = envelope.Datum

var null = datum{Null: true}

// Func converts the text of a value that is not NULL. The datum may point into text and into the scratch.
type Func func(s *Scratch, text []byte) (envelope.Datum, error)

// Converter is the mapping of one type.
type Converter struct {
	// Schema is required and has no default, unless Debezium makes the type optional in every column.
	Schema  envelope.Schema
	Convert Func
	// Encoded is set if the values are bytes that go out as strings, by binary.handling.mode.
	Encoded bool
	// Inexact reports whether a reader of a value's datum gets other text than the source has. It is nil if that
	// never happens, or only because of Rounds.
	Inexact Test
	// Merges is set if different values can have the same datum, and Rounds if a mode that the user set loses digits.
	Merges, Rounds bool
	// KeyStandIn, if it is set, gives a datum for a value that Convert makes null, since a key cannot be null.
	KeyStandIn Func
	// Fixed is set by a mask that gives one datum for every value, NULL included.
	Fixed *envelope.Datum
	// Rewritten is set by a mask or a truncation whose strings or bytes need not be values of the type.
	Rewritten bool

	// exact is set for money, and rewrites each amount of an inexact value.
	exact money.Func
	// zero is the text of the value that stands in for one that is not known; empty for the zero of Schema.
	zero string
	// placeholder replaces the one that follows from Schema.
	placeholder *datum
	// literal is set for the types whose defaults Debezium reads. It converts the text of one,
	// and call is the text that stands for a default that is computed.
	literal Func
	call    string
}

// LossError is the error for a value that its field cannot hold. The datum that comes with it is the nearest that
// the field can, which may be null.
type LossError struct {
	What string
	Cure string // what avoids the loss
}

func (l *LossError) Error() string { return l.What + "; " + l.Cure }

// MisfitError is the error for a value that needs a wider schema, which [Options] can ask for.
type MisfitError struct {
	Labels      []string // of an enum, that the schema lacks
	NullElement bool
}

func (*MisfitError) Error() string { return "the value does not fit its schema" }

// Add widens m to hold other too.
func (m *MisfitError) Add(other *MisfitError) {
	m.NullElement = m.NullElement || other.NullElement
	for _, label := range other.Labels {
		if !slices.Contains(m.Labels, label) {
			m.Labels = append(m.Labels, label)
		}
	}
}

// errSyntax does not quote the text, which may be one that a mask is to hide.
var errSyntax = errors.New("the value is not in the form that PostgreSQL prints for its type")

// Options adapt a mapping to one column.
type Options struct {
	*config.Values
	// Wider is what the schema must hold beyond what the catalog says.
	Wider MisfitError
}

// For returns the mapping of a type, or nil if it has none and include.unknown.datatypes is off.
func For(t *catalog.Type, o Options) *Converter {
	if t.Element != nil {
		return array(t.Element, o)
	}
	if c := scalar(t, o); c != nil || !o.IncludeUnknown {
		return c
	}
	return unknown(o.Binary)
}

func scalar(t *catalog.Type, o Options) *Converter {
	if t.Enum {
		return enum(t.Labels, o.Wider.Labels)
	}
	for _, family := range []func(*catalog.Type, *config.Values) *Converter{number, textual, binaryType, temporal, spatial, extension} {
		if c := family(t, o.Values); c != nil {
			return c
		}
	}
	return nil
}

// withDefaults marks a type whose defaults are read like its values, and gives the text of its zero.
func (c *Converter) withDefaults(zero string) *Converter {
	c.zero, c.call, c.literal = zero, zero, c.Convert
	return c
}

func (c *Converter) withZero(text string) *Converter {
	c.zero = text
	return c
}

func (c *Converter) addParameter(name, value string) {
	c.Schema.Parameters = append(c.Schema.Parameters, envelope.Parameter{Name: name, Value: value})
}

func plain(t envelope.Type, convert Func) *Converter {
	return &Converter{Schema: envelope.Schema{Type: t}, Convert: convert}
}

// logical returns a mapping to one of Debezium's logical types, named without "io.debezium.".
func logical(t envelope.Type, name string, convert Func) *Converter {
	return &Converter{Schema: envelope.Schema{Type: t, Name: "io.debezium." + name, Version: 1}, Convert: convert}
}

// connectLogical returns a mapping to one of Kafka Connect's own logical types.
func connectLogical(t envelope.Type, name string, convert Func) *Converter {
	return &Converter{Schema: envelope.Schema{Type: t, Name: "org.apache.kafka.connect.data." + name, Version: 1}, Convert: convert}
}

func structure(name, doc string, convert Func, fields ...envelope.Field) *Converter {
	c := logical(envelope.Struct, name, convert)
	c.Schema.Doc, c.Schema.Fields = doc, fields
	return c
}

func required(name string, t envelope.Type) envelope.Field {
	return envelope.Field{Name: name, Schema: &envelope.Schema{Type: t}}
}

func optional(name string, t envelope.Type) envelope.Field {
	return envelope.Field{Name: name, Schema: &envelope.Schema{Type: t, Optional: true}}
}
