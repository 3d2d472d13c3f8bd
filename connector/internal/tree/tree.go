// Package tree describes a record's key or value as a tree of fields, in no format yet.
//
// A leaf is a constant, or reads its datum from the record that its plan is encoding. Package transform rewrites
// trees, and package plan compiles them.
package tree

import (
	"slices"

	"github.com/walpost/walpost/envelope"
)

// Node is a struct of further fields, a leaf with a writer, or else a constant. Its methods return changed copies.
type Node struct {
	Name   string
	Schema envelope.Schema // without the Fields of a struct that has Fields
	Fields []Node
	Write  Writer
	// Constant is the datum of a leaf without a writer. Its Null also counts for a struct.
	Constant envelope.Datum

	// Present is set for a field that is null unless it returns true.
	Present func() bool
	// Stamp is set for a leaf that seldom changes from one record to the next. While it returns the same,
	// the leaf's bytes are used again.
	Stamp func() Stamp

	// Default is the datum of the schema's default, if it has one. With ShowsDefault it is written in place of null
	// whatever replace.null.with.default says.
	Default      *envelope.Datum
	ShowsDefault bool
	// Column is the name of the table's column whose different values this leaf tells apart, if there is one.
	Column string
	// Schemaless marks a map of Java's that has no schema.
	Schemaless bool

	altered bool // by Map
	notNull bool // whatever the schema allows
}

// Writer appends a leaf's datum with the given encoder. It does not return the datum, since handing one from call
// to call costs more than making it.
type Writer func(dst []byte, encode envelope.Encoder) ([]byte, error)

// Stamp stands for a leaf's value.
type Stamp struct{ A, B uint64 }

// Group returns a struct.
func Group(name string, schema envelope.Schema, fields ...Node) Node {
	schema.Type = envelope.Struct
	return Node{Name: name, Schema: schema, Fields: fields}
}

// Constant returns a fixed string.
func Constant(name, text string) Node {
	return Node{Name: name, Schema: envelope.Schema{Type: envelope.String}, Constant: envelope.Datum{Bytes: []byte(text)}}
}

// Null returns an optional leaf that is always null.
func Null(name string, schema envelope.Schema) Node {
	return Node{Name: name, Schema: schema, Constant: envelope.Datum{Null: true}}.Optional()
}

// Leaf returns a leaf of any schema.
func Leaf(name string, schema envelope.Schema, value func() envelope.Datum) Node {
	return Node{Name: name, Schema: schema, Write: func(dst []byte, encode envelope.Encoder) ([]byte, error) {
		return encode(dst, value()), nil
	}}
}

// Number returns an int64 leaf. The numbers of the envelope are clocks and positions, which often repeat.
func Number(name string, value func() int64) Node {
	return Node{
		Name: name, Schema: envelope.Schema{Type: envelope.Int64},
		Write: func(dst []byte, encode envelope.Encoder) ([]byte, error) {
			return encode(dst, envelope.Datum{Int: value()}), nil
		},
		Stamp: func() Stamp { return Stamp{A: uint64(value())} },
	}
}

// Text returns a string leaf.
func Text(name string, appendText func([]byte) []byte) Node {
	var room []byte
	return Node{
		Name: name, Schema: envelope.Schema{Type: envelope.String},
		Write: func(dst []byte, encode envelope.Encoder) ([]byte, error) {
			room = appendText(room[:0])
			return encode(dst, envelope.Datum{Bytes: room}), nil
		},
	}
}

// Named gives the node another name.
func (n Node) Named(name string) Node {
	n.Name = name
	return n
}

// Optional makes the schema optional.
func (n Node) Optional() Node {
	n.Schema.Optional = true
	return n
}

// OnlyIf makes the node null unless present returns true.
func (n Node) OnlyIf(present func() bool) Node {
	n.Present = present
	return n.Optional()
}

// Stamped sets Stamp.
func (n Node) Stamped(by func() Stamp) Node {
	n.Stamp = by
	return n
}

// IsGroup reports whether the node is a struct whose fields are nodes.
func (n Node) IsGroup() bool { return n.Schema.Type == envelope.Struct && n.Write == nil }

// FullSchema returns the node's schema with those of its fields.
func (n Node) FullSchema() *envelope.Schema {
	schema := n.Schema
	for _, field := range n.Fields {
		schema.Fields = append(schema.Fields, envelope.Field{Name: field.Name, Schema: field.FullSchema()})
	}
	return &schema
}

// Field returns a field of a group, as it is while the group is not null.
func (n Node) Field(name string) (Node, bool) {
	if i := slices.IndexFunc(n.Fields, func(field Node) bool { return field.Name == name }); i >= 0 {
		return n.Fields[i], true
	}
	return Node{}, false
}

// Same reports whether a node that was made of original still has its names and values.
func (n Node) Same(original Node) bool {
	return !n.altered && n.Name == original.Name && n.Column == original.Column && slices.EqualFunc(n.Fields, original.Fields, Node.Same)
}
