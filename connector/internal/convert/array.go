package convert

import (
	"bytes"
	"errors"
	"slices"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/envelope"
)

const shapeCure = "Kafka Connect's arrays have one dimension and no bounds: keep such values in jsonb"

var (
	errDimensions = &LossError{"an array of several dimensions is flattened", shapeCure}
	errBounds     = &LossError{"an array's lower bound is dropped", shapeCure}
)

// maxDimensions is PostgreSQL's own limit.
const maxDimensions = 6

// requiredElements are the mapped types, besides enums, whose arrays have no room for null until one turns up.
var requiredElements = []string{"tsvector", "isbn", "vector", "halfvec", "sparsevec"}

// opaque reports whether Debezium treats a mapped type as unknown inside an array.
func opaque(element *catalog.Type) bool {
	return element.Domain && !element.Enum
}

func array(element *catalog.Type, o Options) *Converter {
	var item *Converter
	if element.Element == nil { // else a domain over an array
		item = scalar(element, o)
	}
	asBytes := o.IncludeUnknown && (item == nil || opaque(element))
	if asBytes {
		item = unknown(o.Binary)
	} else if item == nil {
		return nil
	}
	item.Schema.Optional = item.Schema.Optional || o.Wider.NullElement ||
		!asBytes && !element.Enum && !slices.Contains(requiredElements, element.Name)

	reader := arrayReader{item.Convert, element.Delimiter, item.Schema.Optional}
	placeholder := arrayPlaceholder(item, o.Placeholder)
	c := &Converter{
		Schema: envelope.Schema{Type: envelope.Array, Items: &item.Schema}, Convert: reader.convert,
		Encoded: item.Encoded, Rounds: item.Rounds, exact: item.exact, placeholder: &placeholder,
	}
	if asBytes && element.Name == "bytea" {
		item.Inexact = always // A reader takes the bytes of its text for the bytea itself.
	}
	return c.mergesIf(inexactArray(item.Inexact, element.Delimiter))
}

type arrayReader struct {
	item      Func
	delimiter byte
	nullable  bool
}

// convert reads an array of any shape, and gives its elements in the order in which they are stored.
func (a arrayReader) convert(s *Scratch, text []byte) (datum, error) {
	var flaw error
	if len(text) > 0 && text[0] == '[' {
		_, text, _ = bytes.Cut(text, []byte("="))
		flaw = errBounds
	}
	if string(text) == "{}" {
		return datum{}, flaw
	}
	p, start := scanner{rest: text}, len(s.elements)
	for depth := 0; ; {
		for p.skip('{') {
			if depth++; depth > 1 {
				flaw = graver(flaw, errDimensions)
			}
		}
		if depth == 0 || depth > maxDimensions {
			return null, errSyntax
		}
		d, err := a.element(s, &p)
		if err != nil {
			flaw = graver(flaw, err)
		}
		s.elements = append(s.elements, d)
		for depth > 0 && p.skip('}') {
			depth--
		}
		if depth > 0 {
			p.expect(a.delimiter)
		}
		if depth == 0 || p.bad {
			break
		}
	}
	if err := p.end(); err != nil {
		return null, err
	}
	return datum{Items: s.elements[start:]}, flaw
}

func (a arrayReader) element(s *Scratch, p *scanner) (datum, error) {
	if p.skip('"') {
		return a.item(s, p.quoted(s))
	}
	n := 0
	for n < len(p.rest) && p.rest[n] != a.delimiter && p.rest[n] != '}' {
		n++
	}
	text := p.rest[:n]
	p.rest, p.bad = p.rest[n:], p.bad || n == 0
	switch {
	case string(text) != "NULL":
		return a.item(s, text)
	case a.nullable:
		return null, nil
	}
	return null, &MisfitError{NullElement: true}
}

// graver returns the error that an array reports for two. Misfits add up, so that one wider schema fits it all.
func graver(old, err error) error {
	was, _ := errors.AsType[*MisfitError](old)
	is, _ := errors.AsType[*MisfitError](err)
	switch {
	case old == nil || errors.Is(err, errSyntax):
		return err
	case was != nil && is != nil:
		was.Add(is)
	case is != nil && !errors.Is(old, errSyntax):
		return err
	}
	return old
}
