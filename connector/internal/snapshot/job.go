package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/connector/internal/emit"
	"github.com/walpost/walpost/connector/internal/query"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/offsets"
)

// job is one table's part in a snapshot.
type job struct {
	stored   *offsets.Table
	progress *offsets.Snapshot

	source *catalog.Table
	sql    *query.Table
	// query is the user's SELECT, if there is one. Key is what the table is split by, and nil if it has no key or a query.
	query string
	key   *query.Key

	table *emit.Table
	parts []part
	// begun is set once a row is published.
	begun bool
}

// jobError is the failure of one table.
type jobError struct {
	job *job
	err error
}

func (e *jobError) Error() string {
	return fmt.Sprintf("snapshot of table %s: %v", e.job.stored, e.err)
}
func (e *jobError) Unwrap() error { return e.err }

func (j *job) failed(err error) error {
	if _, ok := errors.AsType[*jobError](err); ok {
		return err
	}
	if code := postgres.Code(err); j.query == "" && (code == postgres.UndefinedTable || code == postgres.UndefinedColumn) {
		err = errAltered
	}
	return &jobError{j, query.Explain(err, j.stored.Schema, j.stored.Name)}
}

// prepareAll locks and describes the tables, and keeps those that can be read under this snapshot.
func (s *Snapshot) prepareAll(ctx context.Context) error {
	var ready []*job
	for _, j := range s.jobs {
		if !slices.Contains(j.stored.Snapshots, j.progress) {
			continue // It is no longer captured.
		}
		switch err := s.prepare(ctx, j); {
		case errors.Is(err, catalog.ErrNoTable):
			if err := s.conclude(ctx, j, err); err != nil {
				return err
			}
		case errors.Is(err, errAltered):
			s.env.Log.Info("a table was rewritten after the snapshot was taken, and gets another", "table", j.stored.String())
		case err != nil:
			return j.failed(err)
		default:
			ready = append(ready, j)
		}
	}
	s.jobs = ready
	return nil
}

func (s *Snapshot) prepare(ctx context.Context, j *job) error {
	conn, oid := s.readers[0], j.stored.OID
	var err error
	if j.sql, err = query.Describe(ctx, conn, oid); err != nil {
		return err
	}
	for _, reader := range s.readers {
		if _, err := reader.Exec(ctx, j.sql.Lock()); err != nil {
			return err
		}
	}
	// A table that was rewritten or truncated since the snapshot reads as empty under it. The row of pg_class is
	// as the snapshot sees it, and the two functions tell of now.
	unchanged := `
		SELECT to_regclass($2) IS NOT DISTINCT FROM $1::oid AND NOT EXISTS (
			SELECT FROM pg_class
			WHERE ` + query.InTree("oid") + `
			AND relfilenode <> 0 AND relfilenode IS DISTINCT FROM pg_relation_filenode(oid))`
	var same bool
	if err := conn.QueryRow(ctx, unchanged, oid, j.sql.Name).Scan(&same); err != nil {
		return err
	} else if !same {
		return errAltered
	}
	if j.source, err = s.env.Catalog.Current(ctx, conn, oid); err != nil {
		return err
	} else if j.source.Schema != j.stored.Schema || j.source.Name != j.stored.Name {
		return fmt.Errorf("%w under that name: it is now %s", catalog.ErrNoTable, j.source)
	}
	j.query = strings.TrimRight(cmp.Or(j.progress.Query, s.env.Config.Snapshot.Overrides[j.stored.String()]), "; \t\r\n")
	if j.query == "" && len(j.source.RowKey) > 0 {
		j.key, err = j.sql.Key(j.source, j.source.RowKey)
	}
	return err
}

// selection returns the SELECT for a job's rows, without a WHERE clause. The readers are then set up to run it.
func (s *Snapshot) selection(ctx context.Context, j *job) (string, error) {
	for _, reader := range s.readers {
		if _, err := reader.Exec(ctx, query.SearchPath(j.key, j.query != "")); err != nil {
			return "", err
		}
	}
	from := j.sql.From
	var offered func(string) bool
	if j.query != "" {
		// What parses alone as one statement cannot reach out of the brackets around it.
		described, err := s.readers[0].PgConn().Prepare(ctx, "", j.query, nil)
		if err != nil {
			return "", err
		}
		from = "(" + j.query + "\n) AS " + query.Quote(j.source.Name)
		offered = func(name string) bool {
			return slices.ContainsFunc(described.Fields, func(field pgconn.FieldDescription) bool { return field.Name == name })
		}
	}
	columns, err := query.Columns(j.source, &s.env.Config.Capture, nil, offered)
	return "SELECT " + columns + " FROM " + from, err
}
