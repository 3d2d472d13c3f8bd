package publication

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/postgres"
)

// Origin is what the catalogs tell of how a heap came by its place and its file.
type Origin struct {
	OID uint32
	// Name is qualified and quoted.
	Name string
	// ChangedBy is the last transaction that changed the heap's row in pg_class.
	ChangedBy uint32
	// Truncated is set if the file certainly comes from a TRUNCATE.
	Truncated bool
	// Unused is set if the heap has never had a row, and its file comes from VACUUM FULL or CLUSTER.
	Unused bool
	// Attached is set if the heap or an ancestor has become a partition since the horizon, and may have had rows by
	// then.
	Attached bool
	// New is set if the heap was created since the horizon, and Rewritten if it has another file already, as after SET
	// LOGGED.
	New, Rewritten bool
}

// originsQuery rests on three details of PostgreSQL. Each only proves a heap harmless, so a miss costs no more than a
// read.
//
// TRUNCATE numbers the new files of a table and its TOAST table or index in a row, while a rewrite creates two types in
// between.
//
// VACUUM FULL counts the rows, while TRUNCATE and SET LOGGED leave reltuples of an empty table at -1. ANALYZE counts
// too, so the statistics must agree that no row was ever inserted.
//
// ATTACH PARTITION updates the pg_attribute row of every user column, but not those of the system columns. So a table
// was created as a partition if a user column's row still comes from the command that wrote the system columns.
// Recovery sets command IDs to zero, which the order of the rows and the later command ID in pg_inherits guard against.
const originsQuery = `
WITH horizon AS (SELECT CASE WHEN $2::xid = '0'::xid THEN 2147483647 ELSE age($2::xid) END AS age)
SELECT c.oid, c.oid::regclass::text, c.xmin,
       EXISTS (SELECT FROM pg_class x
               WHERE x.oid = ANY (ARRAY(SELECT indexrelid FROM pg_index WHERE indrelid = c.oid) || c.reltoastrelid)
                 AND x.relfilenode::int8 = c.relfilenode::int8 + 1),
       c.reltuples = 0 AND pg_stat_get_tuples_inserted(c.oid) = 0 AND NOT pg_is_in_recovery(),
       EXISTS (SELECT FROM pg_partition_ancestors(c.oid) a
               JOIN pg_inherits i ON i.inhrelid = a.relid
               JOIN pg_attribute made ON (made.attrelid, made.attnum) = (a.relid, -1)
               WHERE age(i.xmin) BETWEEN 0 AND horizon.age AND NOT EXISTS (
                   SELECT FROM pg_attribute col
                   WHERE col.attrelid = a.relid AND col.attnum > 0 AND col.xmin = made.xmin AND col.cmin = made.cmin
                     AND col.ctid < made.ctid AND i.xmin = made.xmin AND i.cmin::text::int8 > made.cmin::text::int8)),
       age(born.xmin) BETWEEN 0 AND horizon.age, age(born.xmin) BETWEEN 0 AND horizon.age AND c.relfilenode <> c.oid
FROM pg_class c JOIN pg_attribute born ON (born.attrelid, born.attnum) = (c.oid, -1), horizon
WHERE c.oid = ANY ($1) AND c.relkind = 'r' ORDER BY c.oid`

// Origins describes those of the heaps that still exist. It takes no lock. Horizon is that of an earlier [Survey], or
// zero.
func Origins(ctx context.Context, conn *pgx.Conn, heaps []uint32, horizon uint32) ([]Origin, error) {
	if len(heaps) == 0 {
		return nil, nil
	}
	rows, _ := conn.Query(ctx, originsQuery, heaps, horizon) // CollectRows returns the error.
	origins, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Origin])
	if err != nil {
		return nil, fmt.Errorf("look up where tables come from: %w", err)
	}
	return origins, nil
}

// Empty reports whether the heap certainly has no rows.
func (o Origin) Empty(ctx context.Context, conn *pgx.Conn) (bool, error) {
	return probe[bool](ctx, conn, "SELECT coalesce(pg_relation_size($1::oid) = 0, true)", o.OID)
}

// KeptRows reports whether the heap certainly has a row from before horizon. No such row outlasts a TRUNCATE,
// and SET LOGGED gives every row a new xmin.
func (o Origin) KeptRows(ctx context.Context, conn *pgx.Conn, horizon uint32) (bool, error) {
	sql := "SELECT EXISTS (SELECT FROM (SELECT xmin AS xid FROM ONLY " + o.Name + " LIMIT 1000) s " +
		"WHERE age(xid) > age($1::xid))"
	return probe[bool](ctx, conn, sql, horizon)
}

// Bounds returns the condition that a partition's rows meet, or "" if there is none or it cannot be had now.
func (o Origin) Bounds(ctx context.Context, conn *pgx.Conn) (string, error) {
	return probe[string](ctx, conn, "SELECT coalesce(pg_get_partition_constraintdef($1), '')", o.OID)
}

// probe returns the value of a query that locks a table, or the zero value if the table is locked, closed to us or
// gone.
func probe[T any](ctx context.Context, conn *pgx.Conn, sql string, argument uint32) (T, error) {
	var value, zero T
	err := pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "SET LOCAL lock_timeout = '250ms'"); err != nil {
			return err
		}
		return tx.QueryRow(ctx, sql, pgx.QueryExecModeDescribeExec, argument).Scan(&value)
	})
	switch {
	case err == nil:
		return value, nil
	case postgres.Refused(err):
		return zero, nil
	default:
		return zero, fmt.Errorf("look at a table that has changed: %w", err)
	}
}
