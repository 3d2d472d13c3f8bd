package envelope

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hamba/avro/v2"
)

// CanRead returns nil if Avro's rules let a reader with this schema read what was written with another.
// Otherwise its error names the columns that are in the way. It goes by the names of fields alone, not their aliases.
func (a *AvroSchema) CanRead(writer *AvroSchema) error {
	var c avroConflicts
	c.resolve("", a.root, writer.root)
	return c.err()
}

// SameEncoding returns nil if each datum of the writer's schema is, byte for byte, the same datum of this one.
// Otherwise its error names the columns that differ.
func (a *AvroSchema) SameEncoding(writer *AvroSchema) error {
	var c avroConflicts
	c.match("", a.root, writer.root)
	return c.err()
}

type avroConflicts []string

// add notes a conflict at a path such as ".after.total". The two images of a row report it once.
func (c *avroConflicts) add(path, format string, args ...any) {
	place := "the record"
	if path != "" {
		column := path[1:]
		if image, rest, ok := strings.Cut(column, "."); ok && (image == "before" || image == "after") {
			column = rest
		}
		place = fmt.Sprintf("column %q", column)
	}
	if conflict := place + " " + fmt.Sprintf(format, args...); !slices.Contains(*c, conflict) {
		*c = append(*c, conflict)
	}
}

func (c *avroConflicts) err() error {
	if len(*c) == 0 {
		return nil
	}
	return errors.New(strings.Join(*c, "; "))
}

func (c *avroConflicts) addTypes(path string, reader, writer *avroType) {
	c.add(path, "is written as %s but read as %s", writer.describe(), reader.describe())
}

func (c *avroConflicts) resolve(path string, reader, writer *avroType) {
	switch {
	case reader.Type != writer.Type || reader.members == nil:
		if avro.NewSchemaCompatibility().Compatible(reader.parsed, writer.parsed) != nil {
			c.addTypes(path, reader, writer)
		}
	case writer.Optional && !reader.Optional:
		c.addTypes(path, reader, writer)
	case reader.Type == Struct:
		c.resolveFields(path, reader, writer)
	default:
		for i := range reader.members {
			c.resolve(path, reader.members[i], writer.members[i])
		}
	}
}

func (c *avroConflicts) resolveFields(path string, reader, writer *avroType) {
	for i, field := range reader.Fields {
		if written := writer.member(field.Name); written != nil {
			c.resolve(path+"."+field.Name, reader.members[i], written)
		} else if !reader.members[i].defaulted {
			c.add(path+"."+field.Name, "is not written, and has no default to read")
		}
	}
}

func (c *avroConflicts) match(path string, reader, writer *avroType) {
	switch {
	case reader.Type != writer.Type && (avroPrimitives[reader.Type] != "int" || avroPrimitives[writer.Type] != "int"),
		reader.Optional != writer.Optional, reader.size != writer.size, !slices.EqualFunc(reader.symbols, writer.symbols, slices.Equal),
		// A type that names no meaning agrees with any, since connect.meta.data=false leaves the names out.
		reader.Type != Struct && reader.Name != "" && writer.Name != "" && reader.meaning() != writer.meaning():
		c.addTypes(path, reader, writer)
	case reader.branches != writer.branches || reader.null != writer.null:
		c.add(path, "has the branches of its union in another order")
	case reader.Type == Struct:
		c.matchFields(path, reader, writer)
	default:
		for i := range reader.members {
			c.match(path, reader.members[i], writer.members[i])
		}
	}
}

func (c *avroConflicts) matchFields(path string, reader, writer *avroType) {
	for _, field := range writer.Fields {
		if reader.member(field.Name) == nil {
			c.add(path+"."+field.Name, "is written but not read")
		}
	}
	for i, field := range reader.Fields {
		switch written := writer.member(field.Name); {
		case written == nil:
			c.add(path+"."+field.Name, "is read but not written")
		case len(reader.members) == len(writer.members) && writer.members[i] != written:
			c.add(path+"."+field.Name, "is in another position")
		default:
			c.match(path+"."+field.Name, reader.members[i], written)
		}
	}
}

func (t *avroType) member(name string) *avroType {
	if i := slices.IndexFunc(t.Fields, func(f Field) bool { return f.Name == name }); i >= 0 {
		return t.members[i]
	}
	return nil
}

// meaning is the logical type, with a decimal's scale.
func (t *avroType) meaning() string {
	if scale, ok := t.decimalScale(); ok {
		return fmt.Sprintf("decimal of scale %d", scale)
	}
	return t.Name
}

func (t *avroType) describe() string {
	text := string(t.Type)
	switch {
	case t.Type == Array:
		text += " of " + t.members[0].describe()
	case t.symbols != nil:
		text = "enum"
	case t.size > 0:
		text = "fixed"
	case t.Name != "":
		text += " (" + t.meaning() + ")"
	}
	if t.Optional {
		return "nullable " + text
	}
	return text
}
