package catalog

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

type typeName struct{ schema, name string }

// NoteType takes a Type message, which says what a type was called when the changes that follow were made.
// For a domain the message names the base type.
func (c *Catalog) NoteType(oid uint32, schema, name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sentTypes[oid] = typeName{schema, name}
}

// resolveSentTypes sets the types of a streamed table as they were then. A type that has been dropped or renamed is
// taken from past, which may be nil. If it was both made and dropped unseen, its name is all there is to go by.
func (c *Catalog) resolveSentTypes(ctx context.Context, conn *pgx.Conn, table *Table, past *stored) error {
	if err := c.resolveTypes(ctx, conn, table); err != nil {
		return err
	}
	for i := range table.Columns {
		column := &table.Columns[i]
		c.mu.Lock()
		sent, named := c.sentTypes[column.TypeOID]
		c.mu.Unlock()
		dropped := column.Type == droppedType
		renamed := named && !column.Type.Domain && column.Type.Declared != sent.name
		var err error
		switch then := past.findType(typeID{column.TypeOID, column.TypeMod}); {
		case then != nil && (dropped || renamed && then.Declared == sent.name):
			column.Type = then
		case dropped && named:
			column.Type, err = c.typeByName(ctx, conn, sent, column.TypeMod)
		}
		if err != nil {
			return err
		}
		column.NotNull = column.NotNull || column.Type.NotNull
	}
	return nil
}

// extensionTypes have a form of their own in records.
var extensionTypes = []string{"citext", "hstore", "ltree", "geometry", "geography", "vector", "halfvec", "sparsevec"}

// typeByName stands in for a dropped type. That may have been a domain over a type that still exists, or an enum that
// another has replaced.
func (c *Catalog) typeByName(ctx context.Context, conn *pgx.Conn, sent typeName, mod int32) (*Type, error) {
	const sql = `
		SELECT t.oid FROM pg_type t JOIN pg_namespace n ON n.oid = typnamespace WHERE (nspname, typname) = ($1, $2)`
	namesake := &Table{Columns: []Column{{TypeMod: mod}}}
	err := conn.QueryRow(ctx, sql, sent.schema, sent.name).Scan(&namesake.Columns[0].TypeOID)
	if errors.Is(err, pgx.ErrNoRows) {
		return unknownType(sent.name, mod), nil
	} else if err != nil {
		return nil, err
	}
	if err := c.resolveTypes(ctx, conn, namesake); err != nil {
		return nil, err
	}
	t := *namesake.Columns[0].Type
	element := &t
	if t.Element != nil {
		element = t.Element
	}
	if element.Domain || element.Name == "" && !element.Enum { // Nothing says that it takes the old type's values.
		return unknownType(sent.name, mod), nil
	}
	t.Domain, t.BuiltIn = t.BuiltIn, false
	return &t, nil
}

// unknownType is for a name that no type has any longer.
// PostgreSQL names an array type after its element, with an underscore.
func unknownType(name string, mod int32) *Type {
	if element, isArray := strings.CutPrefix(name, "_"); isArray {
		inner := unknownType(element, mod)
		return &Type{Declared: name, Mod: mod, SQL: inner.SQL + "[]", Element: inner, Delimiter: inner.Delimiter}
	}
	if !slices.Contains(extensionTypes, name) {
		return droppedType
	}
	t := &Type{Declared: name, Name: name, Mod: mod, SQL: name, Delimiter: ','}
	if name == "geometry" || name == "geography" {
		t.Delimiter = ':'
	}
	return t
}
