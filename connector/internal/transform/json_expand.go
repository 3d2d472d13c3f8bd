package transform

import (
	"reflect"
	"slices"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

var kindTypes = [...]envelope.Type{
	booleanKind: envelope.Boolean, intKind: envelope.Int32, longKind: envelope.Int64, doubleKind: envelope.Float64,
	stringKind: envelope.String, arrayKind: envelope.Array, objectKind: envelope.Struct, hugeKind: "",
}

// inference derives the schema of a payload, as Debezium's outbox router does.
type inference struct {
	*document
	*config.Expansion
}

// schema returns nil if no schema describes the payload, as when an array has both numbers and strings.
func (in inference) schema(name string) *envelope.Schema {
	if schema := in.infer(0, name); in.fits(0, schema) {
		return schema
	}
	return nil
}

// infer returns nil for a value that is left out. What it returns need not fit.
func (in inference) infer(at int, name string) *envelope.Schema {
	v := &in.values[at]
	schema := &envelope.Schema{Type: kindTypes[v.kind], Optional: true}
	switch empty := v.end == at+1; {
	case v.kind == nullKind && in.KeepNulls:
		schema.Type = envelope.Bytes
	case v.kind == arrayKind && empty && in.KeepEmptyArrays:
		schema.Items = &envelope.Schema{Type: envelope.String, Optional: true}
	case v.kind == nullKind, v.kind == arrayKind && empty:
		return nil
	case v.kind == arrayKind:
		schema.Items = in.items(at, name)
	case v.kind == objectKind:
		schema.Name = name
		if name != "" {
			name += "."
		}
		for _, member := range in.members(at) {
			field := in.FieldNames.Field(string(in.values[member].name))
			if inner := in.infer(member, name+field); inner != nil {
				schema.Fields = append(schema.Fields, envelope.Field{Name: field, Schema: inner})
			}
		}
	}
	return schema
}

// members returns an object's members. Of those with one name the last counts, in the place of the first.
func (in inference) members(at int) []int {
	var members []int
	places := map[string]int{}
	for i := range in.inside(at) {
		if place, seen := places[string(in.values[i].name)]; seen {
			members[place] = i
		} else {
			places[string(in.values[i].name)], members = len(members), append(members, i)
		}
	}
	return members
}

// items returns the schema of the elements of an array that is not empty, or nil if the first that is not null has none.
func (in inference) items(at int, name string) *envelope.Schema {
	var first, all *envelope.Schema
	alike := true
	for i := range in.inside(at) {
		if in.values[i].kind == nullKind {
			continue
		} else if in.values[i].kind != objectKind {
			name = ""
		}
		schema := in.infer(i, name)
		if first == nil {
			if first, all = schema, schema; first == nil {
				return nil
			}
		} else if schema != nil && !reflect.DeepEqual(first, schema) {
			all, alike = merge(all, schema), false
		}
	}
	if first == nil {
		return in.infer(at+1, "")
	}
	// Debezium's merged struct is not optional.
	all.Optional = alike || all.Type != envelope.Struct
	return all
}

// merge returns a schema with the fields of both, at any depth. Bytes is the type of null, and gives way.
func merge(a, b *envelope.Schema) *envelope.Schema {
	switch {
	case a == nil || b != nil && a.Type == envelope.Bytes:
		return b
	case b == nil || a.Type != b.Type:
		return a
	}
	merged := *a
	merged.Items, merged.Fields = merge(a.Items, b.Items), slices.Clone(a.Fields)
	places := fieldPlaces(a)
	for _, field := range b.Fields {
		if i, both := places[field.Name]; both {
			merged.Fields[i].Schema = merge(a.Fields[i].Schema, field.Schema)
		} else {
			merged.Fields = append(merged.Fields, field)
		}
	}
	return &merged
}

func fieldPlaces(schema *envelope.Schema) map[string]int {
	places := make(map[string]int, len(schema.Fields))
	for i, field := range schema.Fields {
		places[field.Name] = i
	}
	return places
}

func (in inference) fits(at int, schema *envelope.Schema) bool {
	switch kind := in.values[at].kind; {
	case schema == nil || schema.Type == "" || schema.Type == envelope.Array && schema.Items == nil:
		return false
	case kind == nullKind:
		return schema.Optional
	case kindTypes[kind] != schema.Type:
		return false
	case kind == arrayKind:
		return !slices.ContainsFunc(slices.Collect(in.inside(at)), func(i int) bool { return !in.fits(i, schema.Items) })
	case kind == objectKind:
		places, taken := fieldPlaces(schema), map[string]bool{}
		for _, member := range in.members(at) {
			name := in.FieldNames.Field(string(in.values[member].name))
			if i, kept := places[name]; taken[name] || kept && !in.fits(member, schema.Fields[i].Schema) {
				return false
			}
			taken[name] = true
		}
	}
	return true
}

// layout is a schema, made ready for finding the fields of members.
type layout struct {
	kind   envelope.Type
	items  *layout
	fields []*layout
	// places has the index in fields for each name of a member that has been seen, or -1.
	places map[string]int
	place  func(member string) int
}

func newLayout(schema *envelope.Schema, names config.Adjustment) *layout {
	l, places := &layout{kind: schema.Type, places: map[string]int{}}, fieldPlaces(schema)
	l.place = func(member string) int {
		if i, kept := places[names.Field(member)]; kept {
			return i
		}
		return -1
	}
	if schema.Items != nil {
		l.items = newLayout(schema.Items, names)
	}
	for _, field := range schema.Fields {
		l.fields = append(l.fields, newLayout(field.Schema, names))
	}
	return l
}

// datum returns the payload that was parsed last, which must fit the layout. It lasts until the next is parsed.
func (d *document) datum(l *layout) envelope.Datum {
	if !d.built {
		d.items = d.items[:0]
		d.whole, d.built = d.build(0, l), true
	}
	return d.whole
}

func (d *document) build(at int, l *layout) envelope.Datum {
	v := &d.values[at]
	switch {
	case kindTypes[v.kind] != l.kind:
		return envelope.Datum{Null: true} // It is null, or a later member of its name replaces it.
	case v.kind == arrayKind:
		count := 0
		for range d.inside(at) {
			count++
		}
		items := d.reserve(count)[:0]
		for i := range d.inside(at) {
			items = append(items, d.build(i, l.items))
		}
		return envelope.Datum{Items: items}
	case v.kind == objectKind:
		items := d.reserve(len(l.fields))
		for i := range d.inside(at) {
			name := d.values[i].name
			place, seen := l.places[string(name)]
			if !seen {
				place = l.place(string(name))
				l.places[string(name)] = place
			}
			if place >= 0 {
				items[place] = d.build(i, l.fields[place])
			}
		}
		return envelope.Datum{Items: items}
	default:
		return v.datum
	}
}

// reserve returns n nulls. Growing leaves the earlier ones where they are.
func (d *document) reserve(n int) []envelope.Datum {
	start := len(d.items)
	for range n {
		d.items = append(d.items, envelope.Datum{Null: true})
	}
	return d.items[start:len(d.items):len(d.items)]
}
