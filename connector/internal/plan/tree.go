package plan

import "github.com/walpost/walpost/envelope"

// node is a field of a record that is made from a T. It is a struct of further fields, a leaf with a writer,
// or else a constant.
type node[T any] struct {
	name     string
	schema   envelope.Schema // without the Fields of a struct that has fields
	fields   []node[T]
	write    writer[T]
	constant envelope.Datum

	// present is set for a field that is null unless it returns true.
	present func(*T) bool
	// stamp is set for a leaf that seldom changes from one record to the next. While it returns the same,
	// the leaf's bytes are used again.
	stamp func(*T) stamp
}

// writer appends a leaf's datum with the given encoder. It does not return the datum, since handing one from call
// to call costs more than making it.
type writer[T any] func(dst []byte, in *T, encode envelope.Encoder) ([]byte, error)

type stamp struct{ a, b uint64 }

func group[T any](name string, schema envelope.Schema, fields ...node[T]) node[T] {
	schema.Type = envelope.Struct
	return node[T]{name: name, schema: schema, fields: fields}
}

func constant[T any](name, text string) node[T] {
	return node[T]{name: name, schema: envelope.Schema{Type: envelope.String}, constant: envelope.Datum{Bytes: []byte(text)}}
}

func leaf[T any](name string, schema envelope.Schema, value func(*T) envelope.Datum) node[T] {
	return node[T]{name: name, schema: schema, write: func(dst []byte, in *T, encode envelope.Encoder) ([]byte, error) {
		return encode(dst, value(in)), nil
	}}
}

// number returns an int64 leaf. The numbers of the envelope are clocks and positions, which often repeat.
func number[T any](name string, value func(*T) int64) node[T] {
	return node[T]{
		name: name, schema: envelope.Schema{Type: envelope.Int64},
		write: func(dst []byte, in *T, encode envelope.Encoder) ([]byte, error) {
			return encode(dst, envelope.Datum{Int: value(in)}), nil
		},
		stamp: func(in *T) stamp { return stamp{a: uint64(value(in))} },
	}
}

func text[T any](name string, appendText func([]byte, *T) []byte) node[T] {
	var room []byte
	return node[T]{
		name: name, schema: envelope.Schema{Type: envelope.String},
		write: func(dst []byte, in *T, encode envelope.Encoder) ([]byte, error) {
			room = appendText(room[:0], in)
			return encode(dst, envelope.Datum{Bytes: room}), nil
		},
	}
}

func (n node[T]) optional() node[T] {
	n.schema.Optional = true
	return n
}

func (n node[T]) onlyIf(present func(*T) bool) node[T] {
	n.present = present
	return n.optional()
}

func (n node[T]) stamped(by func(*T) stamp) node[T] {
	n.stamp = by
	return n
}

func (n node[T]) isGroup() bool { return n.schema.Type == envelope.Struct && n.write == nil }

// fullSchema returns the node's schema with those of its fields.
func (n node[T]) fullSchema() *envelope.Schema {
	schema := n.schema
	for _, field := range n.fields {
		schema.Fields = append(schema.Fields, envelope.Field{Name: field.name, Schema: field.fullSchema()})
	}
	return &schema
}

// lift makes a tree that reads a part of T into one that reads T.
func lift[T, Part any](n node[Part], part func(*T) *Part) node[T] {
	lifted := node[T]{name: n.name, schema: n.schema, constant: n.constant}
	for _, field := range n.fields {
		lifted.fields = append(lifted.fields, lift(field, part))
	}
	if n.write != nil {
		lifted.write = func(dst []byte, in *T, encode envelope.Encoder) ([]byte, error) {
			return n.write(dst, part(in), encode)
		}
	}
	if n.present != nil {
		lifted.present = func(in *T) bool { return n.present(part(in)) }
	}
	return lifted
}
