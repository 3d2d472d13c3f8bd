package catalog

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/money"
)

// Type is a column's type, seen through any domains. It does not change once made. Its JSON is stored in offsets.
type Type struct {
	// Declared is the typname that the column was declared with, which may be a domain's.
	Declared string `json:"declared"`
	// Domain is set if that is a domain, and NotNull if a domain forbids NULL.
	Domain  bool `json:"domain,omitempty"`
	NotNull bool `json:"notNull,omitempty"`
	// Name is the typname of a type that is built in or is an extension's. It is empty for arrays, and for enums,
	// composites and ranges of the user's, which may be called anything.
	Name string `json:"name,omitempty"`
	// Mod is the type modifier, or -1.
	Mod int32 `json:"mod"`
	// SQL is the type as [envelope.Column] gives it.
	SQL string `json:"sql"`

	// BuiltIn is set for a type that never changes. Its columns with the same modifier all have the same *Type.
	BuiltIn bool `json:"-"`

	Enum   bool     `json:"enum,omitempty"`
	Labels []string `json:"labels,omitempty"`
	// Element is set for an array.
	Element *Type `json:"element,omitempty"`
	// Delimiter stands between values of this type in an array.
	Delimiter byte `json:"delimiter"`
	// Money is the database's locale, if the type holds money at any depth.
	Money *money.Locale `json:"money,omitempty"`
}

type typeID struct {
	oid uint32
	mod int32
}

// firstUserOID is PostgreSQL's FirstNormalObjectId. The types below it never change.
const firstUserOID = 16384

// typesQuery follows each type down through domains and array elements, and returns the innermost first.
const typesQuery = `
	WITH RECURSIVE chain (place, depth, oid, mod) AS (
		SELECT place, 0, oid, mod FROM unnest($1::oid[], $2::int4[]) WITH ORDINALITY AS wanted (oid, mod, place)
		UNION ALL
		SELECT place, depth + 1, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
			CASE WHEN typtypmod <> -1 THEN typtypmod ELSE mod END
		FROM chain JOIN pg_type USING (oid)
		WHERE typtype = 'd' OR typinput = 'array_in'::regproc
	)
	SELECT place - 1, typname, typtype, typinput = 'array_in'::regproc, typtype = 'b' OR nspname = 'pg_catalog',
		typnotnull, typdelim, mod,
		CASE WHEN typtype = 'b' THEN replace(format_type(t.oid, mod), quote_ident(nspname) || '.', '')
			ELSE format_type(t.oid, mod) END,
		ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder)
	FROM chain JOIN pg_type t USING (oid) JOIN pg_namespace n ON n.oid = typnamespace
	ORDER BY place, depth DESC`

type typeRow struct {
	Place                 int
	Name                  string
	Kind                  byte
	Array, Known, NotNull bool
	Delimiter             byte
	Mod                   int32
	SQL                   string
	Labels                []string
}

// around returns the row's type, given the one that it is a domain over or an array of.
func (r *typeRow) around(inner *Type) *Type {
	t := Type{Declared: r.Name, Mod: r.Mod, SQL: r.SQL, Enum: r.Kind == 'e', Labels: r.Labels, Delimiter: r.Delimiter}
	switch {
	case inner == nil && r.Known:
		t.Name = r.Name
	case inner == nil:
	case r.Kind == 'd':
		t = *inner
		t.Declared, t.Domain, t.NotNull = r.Name, true, inner.NotNull || r.NotNull
	case r.Array:
		t.Element, t.SQL = inner, inner.SQL+"[]"
	}
	return &t
}

// droppedType stands for a type that was dropped before it was ever read. Its values go on as their text.
var droppedType = &Type{Declared: "text", Name: "text", Mod: -1, SQL: "text", Delimiter: ','}

// resolveTypes sets each column's Type. User-defined types are read afresh, since no message tells of a change to one.
func (c *Catalog) resolveTypes(ctx context.Context, conn *pgx.Conn, tables ...*Table) error {
	var columns []*Column
	for _, table := range tables {
		for i := range table.Columns {
			columns = append(columns, &table.Columns[i])
		}
	}
	oids, mods := c.unresolved(columns)
	read := map[typeID]*Type{}
	if len(oids) > 0 {
		result, _ := conn.Query(ctx, typesQuery, oids, mods) // CollectRows returns the error
		rows, err := pgx.CollectRows(result, pgx.RowToStructByPos[typeRow])
		if err != nil {
			return err
		}
		for _, row := range rows {
			id := typeID{oids[row.Place], mods[row.Place]}
			read[id] = row.around(read[id])
			read[id].BuiltIn = id.oid < firstUserOID
		}
		if err := markMoney(ctx, conn, read); err != nil {
			return err
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	for _, column := range columns {
		id := typeID{column.TypeOID, column.TypeMod}
		if read[id] != nil {
			c.types[id] = read[id]
		}
		if column.Type = c.types[id]; column.Type == nil {
			column.Type = droppedType
		}
		column.NotNull = column.NotNull || column.Type.NotNull
	}
	return nil
}

func (c *Catalog) unresolved(columns []*Column) (oids []uint32, mods []int32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	listed := map[typeID]bool{}
	for _, column := range columns {
		if id := (typeID{column.TypeOID, column.TypeMod}); !listed[id] && (id.oid >= firstUserOID || c.types[id] == nil) {
			listed[id], oids, mods = true, append(oids, id.oid), append(mods, id.mod)
		}
	}
	return oids, mods
}
