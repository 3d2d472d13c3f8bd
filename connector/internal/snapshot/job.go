package snapshot

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/connector/internal/emit"
	"github.com/walpost/walpost/connector/internal/query"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/internal/progress"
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
	// obstacle is why the table cannot be read as the snapshot sees it, if it cannot.
	obstacle error
	// storage is that of its [definition].
	storage [2]string

	// These are set when the table's turn has come. Unread counts the parts whose rows have yet to come.
	table  *emit.Table
	meter  *progress.Meter
	parts  []part
	unread int
	// spooled is set if the rows are read from a copy that the server makes.
	spooled bool
	// begun is set once a row is published.
	begun bool
}

func (j *job) closeMeter() {
	if j.meter != nil {
		j.meter.Close()
	}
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
	return &jobError{j, query.Explain(err, j.stored.Schema, j.stored.Name)}
}

// selection returns the SELECT for a job's rows, without a WHERE clause. The first reader is then set up to run it.
func (s *Snapshot) selection(ctx context.Context, j *job) (string, error) {
	if _, err := s.readers[0].Exec(ctx, query.SearchPath(j.key, j.query != "")); err != nil {
		return "", err
	}
	from := j.sql.From
	var offered func(string) bool
	if j.query != "" {
		// What parses alone as one statement cannot reach out of the brackets around it.
		described, err := s.readers[0].PgConn().Prepare(ctx, "", j.query, nil)
		if err != nil {
			return "", err
		}
		from = "(" + j.query + "\n) AS " + postgres.Identifier(j.source.Name)
		offered = func(name string) bool {
			return slices.ContainsFunc(described.Fields, func(field pgconn.FieldDescription) bool { return field.Name == name })
		}
	}
	columns, err := query.Columns(j.source, &s.env.Config.Capture, nil, offered)
	return "SELECT " + columns + " FROM " + from, err
}
