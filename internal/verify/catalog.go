package verify

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/postgres"
)

// relation is a table as the catalog has it.
type relation struct {
	// Name is qualified, and quoted where it must be.
	Name        string
	Partitioned bool
	// Whole is set if the role may read the whole table, and so its system columns.
	Whole bool
	// Rows is the planner's guess.
	Rows       int64
	Attributes []*attribute
}

type attribute struct {
	Name   string
	Number int
	// Type is that of the column or of its domain, Base the same without a modifier, and Schema where it is defined.
	Type, Base, Schema string
	// Order is equal for two columns that sort their values alike.
	Order                       string
	Domain, Generated, Identity bool
	// Indexed is set if an index begins with the column.
	Indexed bool
	// absent is set for a column that the table lacks, and that reads as NULL.
	absent bool
}

// lookedUp casts text to what the column would make of it. A cast to a length would cut it, and a column refuses instead.
func (a *attribute) lookedUp(text string) string {
	if strings.HasPrefix(a.Type, "character varying") || strings.HasPrefix(a.Type, "bit varying") {
		return text + "::" + a.Base
	}
	if a.Base == "regclass" { // Its cast from text refuses the number of a table that is gone.
		return "regclassin(textout(" + text + "))"
	}
	return text + "::" + a.Type
}

const describeRelation = `
SELECT json_build_object('Name', c.oid::regclass::text, 'Partitioned', c.relkind = 'p', 'Whole', has_table_privilege(c.oid, 'SELECT'),
	'Rows', greatest(c.reltuples, (SELECT sum(greatest(p.reltuples, 0)) FROM pg_partition_tree(c.oid) JOIN pg_class p ON p.oid = relid WHERE isleaf),
		pg_relation_size(c.oid) / 100 * (c.reltuples < 0)::int, 0)::int8,
	'Attributes', (
		SELECT json_agg(json_build_object('Name', attname, 'Number', attnum, 'Type', format_type(base.oid, base.modifier),
			'Base', format_type(base.oid, -1), 'Schema', base.typnamespace::regnamespace::text,
			'Domain', base.oid <> atttypid, 'Generated', attgenerated <> '', 'Identity', attidentity = 'a',
			'Indexed', EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indkey[0] = attnum AND indisvalid AND indpred IS NULL),
			'Order', CASE WHEN base.oid IN ('text'::regtype, 'varchar'::regtype) THEN 'text' ELSE format_type(base.oid, -1) END || ' ' ||
				CASE WHEN attcollation = 0 THEN ''
				WHEN collname = 'default' THEN concat_ws(' ', d->>'datlocprovider', d->>'datcollate', d->>'daticulocale', d->>'datlocale')
				ELSE collname END) ORDER BY attnum)
		FROM pg_attribute LEFT JOIN pg_collation o ON o.oid = attcollation, LATERAL (
			WITH RECURSIVE chain (oid, modifier, depth) AS (
				SELECT atttypid, atttypmod, 0
				UNION ALL
				SELECT typbasetype, typtypmod, depth + 1 FROM chain JOIN pg_type USING (oid) WHERE typtype = 'd')
			SELECT oid, modifier, typnamespace FROM chain JOIN pg_type USING (oid) ORDER BY depth DESC LIMIT 1) base
		WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped))
FROM pg_class c, (SELECT to_json(d) FROM pg_database d WHERE datname = current_database()) database (d)
WHERE c.oid = to_regclass($1)`

// describe returns nil if there is no such table.
func (s *side) describe(ctx context.Context, name string) (*relation, error) {
	rows, _ := s.conn.Query(ctx, describeRelation, name)
	found, err := pgx.CollectRows(rows, pgx.RowTo[*relation]) // which returns the query's error
	if err != nil {
		return nil, fmt.Errorf("describing %s on the %s: %w", name, s.role, err)
	} else if len(found) == 0 {
		return nil, nil
	}
	return found[0], nil
}

func (r *relation) find(match func(*attribute) bool) *attribute {
	if i := slices.IndexFunc(r.Attributes, match); i >= 0 {
		return r.Attributes[i]
	}
	return nil
}

func (r *relation) attribute(name string) *attribute {
	return r.find(func(a *attribute) bool { return a.Name == name })
}

// searchPath finds the operators of the key. Without it a citext key would be sorted as citext, but compared as text.
func (s *side) searchPath() string {
	return strings.TrimSuffix("pg_catalog, "+list(s.key, func(_ int, a *attribute) string { return a.Schema }), ", ")
}

// prepare points the session at the side's key, or at the catalog alone while it has none.
func (s *side) prepare(ctx context.Context) error {
	return postgres.Set(ctx, s.conn, map[string]string{"jit": "off", "search_path": s.searchPath()})
}
