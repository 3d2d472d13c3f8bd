package snapshot

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/connector/internal/query"
	"github.com/walpost/walpost/internal/postgres"
)

// savepoint is set in each reader's transaction before its first lock. Rolling back to the savepoint releases the
// locks, and keeps the snapshot.
const savepoint = "unlocked"

var (
	// errAltered means that a table can no longer be read as it was when the snapshot was exported.
	errAltered = errors.New("it was altered after the snapshot was taken")
	// errRetyped is the errAltered of a statement that may have changed the values of every row.
	errRetyped = errors.New("a column was rewritten after the snapshot was taken")
)

func unlock(ctx context.Context, conn *pgx.Conn) error {
	_, err := conn.Exec(ctx, "ROLLBACK TO "+savepoint)
	return err
}

// lock has the first reader lock a table. It returns [errAltered] or [errRetyped] if the table cannot be read under
// the snapshot.
func (s *Snapshot) lock(ctx, reading context.Context, j *job) error {
	if _, err := s.readers[0].Exec(reading, j.sql.Lock()); postgres.Code(err) == postgres.UndefinedTable {
		return errAltered
	} else if err != nil {
		return err
	}
	then, err := readDefinition(reading, s.readers[0], j)
	if err != nil {
		return err
	}
	now, err := readColumns(ctx, s.env.Conn, j)
	if err != nil {
		return err
	}
	return then.compare(now)
}

// lockMore returns up to wanted readers that hold the table's lock, the first reader among them. A further reader
// hardly waits for the lock: it would be queued behind a statement that waits for the first reader.
func (s *Snapshot) lockMore(ctx context.Context, j *job, wanted int) ([]*pgx.Conn, error) {
	wanted = min(wanted, len(s.readers))
	for i := 1; i < wanted; i++ {
		_, err := s.readers[i].Exec(ctx, j.sql.Lock()+"; "+query.SearchPath(j.key, j.query != ""))
		if postgres.Code(err) == postgres.LockNotAvailable {
			return s.readers[:i], unlock(ctx, s.readers[i])
		} else if err != nil {
			return nil, err
		}
	}
	return s.readers[:wanted], nil
}

// columns is a table's columns, dropped ones included, as one connection sees them.
type columns struct {
	// types has each column's type and name, and writers the transaction that last changed each column.
	types, writers []string
}

const columnsSQL = `
	SELECT array_agg(concat_ws(' ', atttypid, attname) ORDER BY attnum), array_agg(xmin::text ORDER BY attnum)
	FROM pg_attribute WHERE attrelid = $1 AND attnum > 0`

func readColumns(ctx context.Context, conn *pgx.Conn, j *job) (c columns, err error) {
	err = conn.QueryRow(ctx, columnsSQL, j.stored.OID).Scan(&c.types, &c.writers)
	return c, err
}

// definition is a table as the snapshot sees it.
type definition struct {
	columns
	// named is set if the table's name still leads to the table.
	named bool
	// rewritten is set if the table or a partition has got a new file, which reads as empty under the snapshot.
	rewritten bool
	// regrouped is set if a table of the snapshot has been attached, detached or dropped as a partition.
	regrouped bool
}

func readDefinition(ctx context.Context, conn *pgx.Conn, j *job) (d definition, err error) {
	// The catalogs' rows are as the snapshot sees them, and the functions tell of now.
	sql := `
		WITH RECURSIVE past AS (
			SELECT $1::oid AS oid
			UNION ALL
			SELECT i.inhrelid FROM past JOIN pg_class parent USING (oid) JOIN pg_inherits i ON i.inhparent = parent.oid
			WHERE parent.relkind = 'p' AND NOT i.inhdetachpending),
		present AS (SELECT oid, relfilenode FROM pg_class WHERE ` + query.InTree("oid") + `)
		SELECT columns.*, to_regclass($2) IS NOT DISTINCT FROM $1::oid,
			EXISTS (SELECT FROM present WHERE relfilenode <> 0 AND relfilenode IS DISTINCT FROM pg_relation_filenode(oid)),
			ARRAY(SELECT oid FROM past ORDER BY oid) <> ARRAY(SELECT oid FROM present ORDER BY oid)
		FROM (` + columnsSQL + `) AS columns`
	err = conn.QueryRow(ctx, sql, j.stored.OID, j.sql.Name).Scan(&d.types, &d.writers, &d.named, &d.rewritten, &d.regrouped)
	return d, err
}

// compare returns nil if the table can still be read as the snapshot sees it. It may have got more columns since.
func (d definition) compare(now columns) error {
	begins := func(all, start []string) bool { return len(all) >= len(start) && slices.Equal(all[:len(start)], start) }
	switch {
	case d.named && d.rewritten && !begins(now.writers, d.writers):
		return errRetyped
	case !d.named, d.rewritten, d.regrouped, !begins(now.types, d.types):
		return errAltered
	default:
		return nil
	}
}
