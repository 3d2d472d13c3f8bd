package convert

import (
	"bytes"
	"math"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

func extension(t *catalog.Type, v *config.Values) *Converter {
	switch t.Name {
	case "hstore":
		return hstore(v)
	case "vector":
		return vector("data.DoubleVector", envelope.Float64, 64, v.Placeholder)
	case "halfvec":
		return vector("data.FloatVector", envelope.Float32, 32, v.Placeholder)
	case "sparsevec":
		return structure("data.SparseDoubleVector", "Sparse double vector", toSparseVector,
			required("dimensions", envelope.Int16), envelope.Field{Name: "vector", Schema: &envelope.Schema{
				Type: envelope.Map, Keys: &envelope.Schema{Type: envelope.Int16}, Values: &envelope.Schema{Type: envelope.Float64},
			}}).mergesIf(loses(toSparseVector))
	}
	return nil
}

func vector(name string, element envelope.Type, bits int, placeholder []byte) *Converter {
	c := logical(envelope.Array, name, func(s *Scratch, text []byte) (datum, error) {
		numbers, err := s.coordinates(text, bits)
		start := len(s.items)
		for _, f := range numbers {
			s.items = append(s.items, datum{Float: f})
		}
		return datum{Items: s.items[start:]}, err
	})
	item := plain(element, nil)
	spelled := arrayPlaceholder(item, placeholder)
	c.Schema.Items, c.placeholder = &item.Schema, &spelled
	return c
}

var errWideVector = &LossError{"a sparse vector cannot have more than 32,767 dimensions", "keep a copy of it in a text column"}

// toSparseVector reads {1:0.5,20:-2}/30.
func toSparseVector(s *Scratch, text []byte) (datum, error) {
	entries, size, _ := bytes.Cut(bytes.TrimPrefix(text, []byte("{")), []byte("}/"))
	p := scanner{rest: size}
	dimensions := p.number(math.MaxInt32)
	if err := p.end(); err != nil {
		return null, err
	} else if dimensions > math.MaxInt16 {
		return null, errWideVector
	}
	start := len(s.items)
	for len(entries) > 0 {
		p.rest, entries, _ = bytes.Cut(entries, []byte(","))
		index := p.number(dimensions)
		p.expect(':')
		value, err := parseFloat(p.rest, 64)
		if p.bad || err != nil {
			return null, errSyntax
		}
		s.items = append(s.items, integer(index), value)
	}
	pairs := s.items[start:]
	s.sortByBucket(pairs, 1) // Debezium sizes this map to fit
	return s.group(integer(dimensions), datum{Items: pairs}), nil
}
