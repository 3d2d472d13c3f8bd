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

// The reasons for which the rest of a table is left to another snapshot.
var (
	errAltered = errors.New("it was altered after the snapshot was taken")
	errGaveWay = errors.New("a statement was waiting for the snapshot")
	errLocked  = errors.New("it is locked by a transaction whose commit may be waiting for the stream")
)

func unlock(ctx context.Context, conn *pgx.Conn) error {
	_, err := conn.Exec(ctx, "ROLLBACK TO "+savepoint)
	return err
}

// lock has the first reader lock a table. It returns [errAltered] if the table cannot be read under the snapshot.
// An abort ends reading, and must not close the loop's own connection, which is used under ctx.
func (s *Snapshot) lock(ctx, reading context.Context, j *job) error {
	_, err := s.readers[0].Exec(reading, j.sql.Lock())
	switch code := postgres.Code(err); {
	case code == postgres.UndefinedTable:
		return errAltered
	case code == postgres.LockNotAvailable:
		s.spent = true
		return errLocked
	case err != nil:
		return err
	}
	then, err := readDefinition(reading, s.readers[0], j)
	if err != nil {
		return err
	}
	var columns []string
	if err := s.env.Conn.QueryRow(ctx, columnsSQL, j.stored.OID).Scan(&columns); err != nil {
		return err
	}
	if !then.readable(columns) {
		return errAltered
	}
	j.storage = then.storage
	return nil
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

// columnsSQL lists the type and name of each of a table's columns, dropped ones included.
const columnsSQL = `
	SELECT ARRAY(SELECT concat_ws(' ', atttypid, attname) FROM pg_attribute
		WHERE attrelid = $1 AND attnum > 0 ORDER BY attnum)`

// definition is a table as the snapshot sees it.
type definition struct {
	columns []string
	// named is set if the table's name still leads to the table.
	named bool
	// rewritten is set if the table or a partition has got a new file, which reads as empty under the snapshot.
	rewritten bool
	// regrouped is set if a table of the snapshot has been attached, detached or dropped as a partition.
	regrouped bool
	// storage holds a fingerprint of the table's files, and one that changes whenever a column is altered.
	storage [2]string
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
		SELECT (` + columnsSQL + `), to_regclass($2) IS NOT DISTINCT FROM $1::oid,
			EXISTS (SELECT FROM present WHERE relfilenode <> 0 AND relfilenode IS DISTINCT FROM pg_relation_filenode(oid)),
			ARRAY(SELECT oid FROM past ORDER BY oid) <> ARRAY(SELECT oid FROM present ORDER BY oid),
			hashtextextended(ARRAY(SELECT relfilenode FROM present ORDER BY oid)::text, 0)::text,
			hashtextextended(ARRAY(SELECT xmin FROM pg_attribute WHERE attrelid = $1 ORDER BY attnum)::text, 0)::text`
	err = conn.QueryRow(ctx, sql, j.stored.OID, j.sql.Name).
		Scan(&d.columns, &d.named, &d.rewritten, &d.regrouped, &d.storage[0], &d.storage[1])
	return d, err
}

// readable reports whether a table that has columns now can still be read as the snapshot sees it.
// Columns may have been added since.
func (d definition) readable(columns []string) bool {
	kept := len(columns) >= len(d.columns) && slices.Equal(columns[:len(d.columns)], d.columns)
	return kept && d.named && !d.rewritten && !d.regrouped
}

// retyped reports whether a statement may have changed the values of every row since the table's finished ranges were
// read. Such a statement gives the table new files, and also alters a column.
func (j *job) retyped() bool {
	before := j.progress.Storage
	return before[0] != "" && before[0] != j.storage[0] && before[1] != j.storage[1]
}
