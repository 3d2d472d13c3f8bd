// Package reread fetches from a table the large values that an update left unchanged, and the stream therefore lacks.
// It also reads the columns that a reselect post-processor asks for, and rows whose key another row shared for a moment.
package reread

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/connector/internal/query"
	"github.com/walpost/walpost/connector/internal/tuple"
	"github.com/walpost/walpost/internal/postgres"
)

const (
	maxRequests = 256
	maxBytes    = 8 << 20
)

// Request asks for some columns of a row.
type Request struct {
	// Row is the new row of a change, by whose row key the row is found. [Reader.Read] fills in the columns.
	Row     tuple.Row
	Columns []int
	// Found lists the columns that were filled in. One is missing if the row, the column or the table is gone,
	// or the column has another type by now.
	Found []int
}

// Reader sizes its batches by the values that it has seen. Its zero value is ready to use.
type Reader struct {
	// LockTimeout is how long a read waits for a table that is locked. Zero is no limit.
	LockTimeout time.Duration

	batch int
}

// Batch is how many requests the next [Reader.Read] should get, if there are that many.
func (r *Reader) Batch() int { return max(r.batch, 4) }

// Read answers requests for rows of one table in one round trip, and returns how many: at least one, and fewer
// than all if the values are huge. The caller must know that the transactions it asks about are visible.
func (r *Reader) Read(ctx context.Context, conn *pgx.Conn, table *catalog.Table, requests []Request) (int, error) {
	const attempts = 3
	for attempt := 1; ; attempt++ {
		answered, err := r.read(ctx, conn, table, requests)
		if err == nil || errors.Is(err, catalog.ErrNoTable) {
			return answered, nil
		}
		// The table was altered between looking it up and reading it.
		if code := postgres.Code(err); (code != postgres.UndefinedColumn && code != postgres.UndefinedTable) || attempt == attempts {
			return 0, fmt.Errorf("reading rows again from table %s: %w", table, err)
		}
	}
}

func (r *Reader) read(ctx context.Context, conn *pgx.Conn, table *catalog.Table, requests []Request) (int, error) {
	current, err := query.Describe(ctx, conn, table.OID)
	if err != nil {
		return len(requests), err
	}
	key, err := current.Key(table, table.RowKey)
	if err != nil {
		return len(requests), nil //nolint:nilerr // With another key, the rows are as good as gone.
	}

	// The statements of a batch share one transaction.
	var batch pgconn.Batch
	batch.ExecParams("SELECT set_config('search_path', $1, true), set_config('lock_timeout', $2, true)",
		[][]byte{[]byte(key.Schemas()), strconv.AppendInt(nil, r.LockTimeout.Milliseconds(), 10)}, nil, nil, nil)
	for i := range requests {
		request := &requests[i]
		var names []string
		request.Found = nil
		for _, c := range request.Columns {
			if current.Has(table.Columns[c]) {
				names, request.Found = append(names, postgres.Identifier(table.Columns[c].Name)), append(request.Found, c)
			}
		}
		values := make([][]byte, len(key.Indexes))
		for j, c := range key.Indexes {
			values[j] = request.Row[c].Text
		}
		batch.ExecParams("SELECT "+strings.Join(names, ", ")+" FROM "+current.From+query.Where(key.Equals(), table.RowFilter)+" LIMIT 1", values, nil, nil, nil)
	}

	results := conn.PgConn().ExecBatch(ctx, &batch)
	answered, size := 0, 0
	for i := -1; results.NextResult(); i++ {
		result := results.ResultReader()
		if i >= 0 && size < maxBytes {
			answered++
			size += requests[i].answer(result)
		}
		_, _ = result.Close() // results.Close returns the error.
	}
	if err := results.Close(); err != nil {
		return 0, err
	}
	r.batch = min(maxRequests, 2*r.Batch(), maxBytes/2/(size/answered+1))
	return answered, nil
}

// answer takes the row from result, if there is one, and returns its size.
func (r *Request) answer(result *pgconn.ResultReader) int {
	if !result.NextRow() {
		r.Found = nil
		return 0
	}
	size := 0
	for i, value := range result.Values() {
		r.Row[r.Found[i]] = tuple.FromValues(nil, [][]byte{bytes.Clone(value)})[0]
		size += len(value)
	}
	return size
}
