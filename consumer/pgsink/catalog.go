package pgsink

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
)

// relation is a target table as the catalog has it.
type relation struct {
	Columns []relationColumn
	Indexes []relationIndex
	// ForeignKeys has those from and to the table, unless session_replication_role has turned them off.
	ForeignKeys []foreignKey
}

type relationColumn struct {
	Name   string
	Number int
	// Type is that of the column, or of its domain. Cast is the same without a length, to which a cast would silently cut.
	Type, Cast          string
	Generated, Identity bool
	// TypeName is the unqualified name of Type, and Enum is set if that is an enum.
	TypeName string
	Enum     bool
	// Equals is the qualified equality operator of a type that an extension defines, which search_path may not have.
	Equals string
	// Nondeterministic names the column's collation, if that holds different strings equal.
	Nondeterministic string
}

// relationIndex is a unique or exclusion index.
type relationIndex struct {
	Name string
	// Columns is nil if it has expressions, or is for exclusion.
	Columns []string
	Partial bool
	// Constraint is set if it belongs to one.
	Constraint bool
}

type foreignKey struct{ Table, Name string }

const describeRelation = `
SELECT json_build_object(
	'Columns', (
		SELECT json_agg(json_build_object('Name', attname, 'Number', attnum, 'Type', format_type(base.oid, base.modifier),
			'Cast', format_type(base.oid, -1), 'Generated', attgenerated <> '', 'Identity', attidentity = 'a',
			'TypeName', typname, 'Enum', typtype = 'e',
			'Equals', (SELECT format('OPERATOR(%s.=)', oprnamespace::regnamespace) FROM pg_operator
				WHERE (oprname, oprleft, oprright, oprnamespace) = ('=', base.oid, base.oid, typnamespace) AND oid >= 16384),
			'Nondeterministic', (SELECT oid::regcollation::text FROM pg_collation WHERE oid = attcollation AND NOT collisdeterministic)
			) ORDER BY attnum)
		FROM pg_attribute, LATERAL (
			WITH RECURSIVE chain (oid, modifier, depth) AS (
				SELECT atttypid, atttypmod, 0
				UNION ALL
				SELECT typbasetype, typtypmod, depth + 1 FROM chain JOIN pg_type t USING (oid) WHERE typtype = 'd')
			SELECT * FROM chain ORDER BY depth DESC LIMIT 1) base JOIN pg_type ON pg_type.oid = base.oid
		WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
	'Indexes', (
		SELECT json_agg(json_build_object('Name', i.relname, 'Partial', indpred IS NOT NULL,
			'Constraint', EXISTS (SELECT FROM pg_constraint WHERE conindid = i.oid AND contype <> 'f'),
			'Columns', (SELECT json_agg(attname) FROM pg_attribute
				WHERE attrelid = c.oid AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1]) AND indexprs IS NULL AND indisunique)) ORDER BY i.relname)
		FROM pg_index JOIN pg_class i ON i.oid = indexrelid
		WHERE indrelid = c.oid AND (indisunique OR indisexclusion) AND indisvalid),
	'ForeignKeys', (
		SELECT json_agg(json_build_object('Table', conrelid::regclass::text, 'Name', conname) ORDER BY conname)
		FROM pg_constraint
		WHERE contype = 'f' AND c.oid IN (conrelid, confrelid) AND conparentid = 0 AND current_setting('session_replication_role') <> 'replica'))
FROM pg_class c WHERE c.oid = to_regclass($1)`

// describe returns nil if there is no such table.
func describe(ctx context.Context, conn *pgx.Conn, target string) (*relation, error) {
	rows, _ := conn.Query(ctx, describeRelation, target)
	found, err := pgx.CollectRows(rows, pgx.RowTo[*relation])
	if err != nil {
		return nil, fmt.Errorf("reading the catalog: %w", err)
	}
	if len(found) == 0 {
		return nil, nil
	}
	return found[0], nil
}

func (r *relation) find(match func(relationColumn) bool) *relationColumn {
	if i := slices.IndexFunc(r.Columns, match); i >= 0 {
		return &r.Columns[i]
	}
	return nil
}

func (r *relation) column(name string) *relationColumn {
	return r.find(func(c relationColumn) bool { return c.Name == name })
}

// covers reports whether an index has all of the columns, and so is never violated by rows that differ in them.
func (i relationIndex) covers(columns []string) bool {
	return !slices.ContainsFunc(columns, func(name string) bool { return !slices.Contains(i.Columns, name) })
}

func (r *relation) uniqueOn(columns ...string) bool {
	return slices.ContainsFunc(r.Indexes, func(i relationIndex) bool {
		return !i.Partial && len(i.Columns) == len(columns) && i.covers(columns)
	})
}
