// Package query writes the SQL that reads captured tables: for snapshots, for backfills, and for values that the
// stream left out.
package query

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/postgres"
)

// Table is how to name a table and its columns in SQL, as the catalog has them now.
type Table struct {
	// Name is qualified and quoted.
	Name string
	// From is Name without the tables that inherit from it, whose changes are streamed under their own names.
	From string

	columns map[string]column
}

type column struct {
	typeOID uint32
	// base is the type, with domains resolved and without a modifier, and schema is where that is defined.
	base, schema string
	domain       bool
	notNull      bool
}

// Describe returns [catalog.ErrNoTable] if the table is gone.
func Describe(ctx context.Context, conn *pgx.Conn, oid uint32) (*Table, error) {
	all, err := DescribeAll(ctx, conn, []uint32{oid})
	if err != nil {
		return nil, err
	} else if all[0] == nil {
		return nil, catalog.ErrNoTable
	}
	return all[0], nil
}

// DescribeAll is [Describe] for each of many tables, in one round trip. It gives nil for one that is gone.
func DescribeAll(ctx context.Context, conn *pgx.Conn, oids []uint32) ([]*Table, error) {
	const sql = `
		SELECT format('%I.%I', n.nspname, c.relname), c.relkind = 'p', a.attname, a.atttypid, a.attnotnull,
			b.oid <> a.atttypid, format_type(b.oid, -1), b.typnamespace::regnamespace::text
		FROM pg_class c
		JOIN pg_namespace n ON n.oid = c.relnamespace
		JOIN pg_attribute a ON a.attrelid = c.oid AND NOT a.attisdropped
		CROSS JOIN LATERAL (
			WITH RECURSIVE chain AS (
				SELECT oid, typnamespace, typbasetype FROM pg_type WHERE oid = a.atttypid
				UNION ALL
				SELECT t.oid, t.typnamespace, t.typbasetype FROM chain JOIN pg_type t ON t.oid = chain.typbasetype)
			SELECT * FROM chain WHERE typbasetype = 0) b
		WHERE c.oid = $1`
	tables := make([]*Table, len(oids))
	var batch pgx.Batch
	for i, oid := range oids {
		batch.Queue(sql, oid).Query(func(rows pgx.Rows) (err error) {
			tables[i], err = scanTable(rows)
			return err
		})
	}
	if err := conn.SendBatch(ctx, &batch).Close(); err != nil {
		return nil, fmt.Errorf("describing tables: %w", err)
	}
	return tables, nil
}

// scanTable returns nil if there are no rows.
func scanTable(rows pgx.Rows) (*Table, error) {
	var (
		t           = &Table{columns: map[string]column{}}
		partitioned bool
		name        string
		c           column
	)
	_, err := pgx.ForEachRow(rows, []any{&t.Name, &partitioned, &name, &c.typeOID, &c.notNull, &c.domain, &c.base, &c.schema}, func() error {
		t.columns[name] = c
		return nil
	})
	if err != nil || t.Name == "" {
		return nil, err
	}
	if t.From = t.Name; !partitioned {
		t.From = "ONLY " + t.Name
	}
	return t, nil
}

// Has reports whether the table still has a column of this name and type.
func (t *Table) Has(c catalog.Column) bool { return t.columns[c.Name].typeOID == c.TypeOID }

// Lock is a statement that keeps the table from being altered until the transaction ends. Unlike LOCK TABLE,
// it is content with a grant on some of the columns.
func (t *Table) Lock() string { return "SELECT FROM " + t.From + " LIMIT 0" }

// Estimate returns the planner's guess at how many rows a SELECT returns.
func Estimate(ctx context.Context, conn *pgx.Conn, sql string) (int64, error) {
	result := conn.PgConn().ExecParams(ctx, "EXPLAIN (FORMAT JSON) "+sql, nil, nil, nil, nil).Read()
	if result.Err != nil {
		return 0, result.Err
	}
	var plans []struct {
		Plan struct {
			Rows float64 `json:"Plan Rows"`
		}
	}
	if len(result.Rows) != 1 || json.Unmarshal(result.Rows[0][0], &plans) != nil || len(plans) == 0 {
		return 0, nil // It is only for a progress bar.
	}
	return int64(plans[0].Plan.Rows), nil
}

// Columns is a select list with an entry for each column of a table. What is neither published, part of a key
// nor among also is not read, and is NULL. So is what offered denies, if that is not nil.
func Columns(table *catalog.Table, capture *config.Capture, also []int, offered func(name string) bool) (string, error) {
	list := make([]string, len(table.Columns))
	for i, c := range table.Columns {
		key := slices.Contains(table.Key, i)
		wanted, err := capture.Column(table.Schema, table.Name, c.Name)
		if err != nil {
			return "", err
		}
		switch {
		case offered != nil && !offered(c.Name) && key:
			return "", fmt.Errorf("the SELECT for table %s must return its key column %s", table, postgres.Identifier(c.Name))
		case offered != nil && !offered(c.Name):
			list[i] = "NULL"
		case wanted || key || slices.Contains(table.RowKey, i) || slices.Contains(also, i):
			list[i] = postgres.Identifier(c.Name)
		default:
			list[i] = "NULL"
		}
	}
	return strings.Join(list, ", "), nil
}

// Where joins the conditions that are not empty into a WHERE clause.
func Where(conditions ...string) string {
	conditions = slices.DeleteFunc(slices.Clone(conditions), func(c string) bool { return c == "" })
	if len(conditions) == 0 {
		return ""
	}
	// A condition may end in a comment.
	return " WHERE (" + strings.Join(conditions, "\n) AND (") + "\n)"
}

// InTree is the condition that a column holds the OID of the table $1, or of one of its partitions.
// It is an array so that an index serves it: with OR, all of pg_class would be read for each table.
func InTree(column string) string {
	return column + " = ANY (array_append(ARRAY(SELECT relid::oid FROM pg_partition_tree($1::oid::regclass)), $1::oid))"
}

// SearchPath is a statement that lets the rest of a transaction find the operators of key, which may be nil.
// With forUser it also finds what the role's own search_path does.
//
// Without this a citext key would be sorted as citext, but compared as text.
func SearchPath(key *Key, forUser bool) string {
	path := "pg_catalog"
	if key != nil {
		path = key.Schemas()
	}
	if forUser {
		return "SET LOCAL search_path TO DEFAULT; SELECT pg_catalog.set_config('search_path', pg_catalog.concat_ws(', ', " +
			postgres.Literal(path) + ", nullif(pg_catalog.current_setting('search_path'), '')), true)"
	}
	return "SET LOCAL search_path TO " + path
}
