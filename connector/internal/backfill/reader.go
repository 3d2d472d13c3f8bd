package backfill

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/connector/internal/query"
	"github.com/walpost/walpost/connector/internal/visibility"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/giveway"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/internal/retry"
	"github.com/walpost/walpost/offsets"
)

// chunkBytes ends a chunk of wide rows before it has as many as the settings allow.
const chunkBytes = 4 << 20

// request asks for the next chunk of a backfill.
type request struct {
	ctx       context.Context
	notBefore time.Time
	table     offsets.Table // only its name and OID
	backfill  offsets.Backfill
	// afresh asks for the table to be described again.
	afresh bool
}

// chunk is rows in key order, and what was true when they were read.
type chunk struct {
	layout *layout
	*arena
	// within is the range that was read from. It is another than was asked for if the table's key has changed.
	within offsets.Range
	last   bool
	// total is an estimate of the table's rows, in a first chunk.
	total int64

	snapshot visibility.Snapshot
	// restart is the slot's restart_lsn, and closesAt lies beyond the commit of all that the read saw.
	restart, closesAt offsets.LSN
}

// reader reads chunks on a session of its own.
type reader struct {
	cfg     *config.Source
	db      config.Database
	log     *slog.Logger
	catalog *catalog.Catalog

	watcher *giveway.Watcher
	// losses counts the reads in a row that were aborted for a statement that was waiting for the table.
	losses int

	conn   *pgx.Conn
	layout *layout
	marks  watermarks
	limit  int
}

func (r *reader) close() {
	r.watcher.Close()
	if r.conn != nil {
		postgres.Close(r.conn)
		r.conn = nil
	}
}

func (r *reader) read(req request) (*chunk, error) {
	ctx := req.ctx
	if err := retry.Sleep(ctx, time.Until(req.notBefore)); err != nil {
		return nil, err
	}
	if r.conn == nil || r.conn.IsClosed() {
		var err error
		if r.conn, err = postgres.Connect(ctx, r.db, "backfill"); err != nil {
			return nil, err
		}
	}
	if req.afresh {
		r.layout, r.limit = nil, r.largest()
	}
	if req.backfill.Floor && req.backfill.Left.Through == nil {
		if err := awaitWriters(ctx, r.conn, r.log, &req.table); err != nil {
			return nil, err
		}
	}
	if err := r.marks.open(ctx, r.conn, &req); err != nil {
		return nil, err
	}
	c, err := r.transact(ctx, &req)
	for attempt := 0; errors.Is(err, errAltered) && attempt < 3; attempt++ {
		r.layout = nil
		c, err = r.transact(ctx, &req)
	}
	if errors.Is(err, errGaveWay) {
		return nil, err // The connection is closed.
	}
	closesAt, closeErr := r.marks.close(ctx, r.conn, &req)
	if err != nil {
		return nil, query.Explain(err, req.table.Schema, req.table.Name)
	}
	c.closesAt = closesAt
	return c, closeErr
}

func (r *reader) largest() int {
	if rate := r.cfg.Signals.RowsPerSecond; rate > 0 {
		return min(r.cfg.Signals.ChunkSize, rate)
	}
	return r.cfg.Signals.ChunkSize
}

// transact reads a chunk in a transaction that cannot write, and is rolled back with whatever a filter may have set.
// A chunk can take long if it has a filter or its key has no index, and is then given up for a migration.
func (r *reader) transact(ctx context.Context, req *request) (*chunk, error) {
	defer func() { _ = r.conn.PgConn().Exec(ctx, "ROLLBACK").Close() }() // If it fails the session is closed.
	results, err := r.conn.PgConn().Exec(ctx, "BEGIN READ ONLY; SELECT pg_backend_pid()").ReadAll()
	if err != nil {
		return nil, err
	}
	pid, err := strconv.ParseInt(string(results[1].Rows[0][0]), 10, 32)
	if err != nil {
		return nil, err
	}
	reading, abort := context.WithCancel(ctx)
	defer abort()
	watch := r.watcher.Watch(ctx, giveway.Read{
		PIDs: []int32{int32(pid)}, Abort: abort, Timeout: giveway.Timeout(r.losses),
	})
	c, err := r.readChunk(reading, req)
	if watch.End().Aborted && err != nil {
		r.losses++
		return nil, errGaveWay
	}
	r.losses = 0
	return c, err
}

// readChunk runs in a transaction. Each statement has its own snapshot, taken after the table's lock. An earlier one
// sees no more than a later one, so the snapshot that is returned vouches for the rows.
func (r *reader) readChunk(ctx context.Context, req *request) (*chunk, error) {
	var err error
	if r.layout == nil {
		if r.layout, err = r.describe(ctx, req); err != nil {
			return nil, err
		}
	}
	l := r.layout
	c := &chunk{layout: l, arena: takeArena(), within: req.backfill.Left}
	if err := r.observe(ctx, c); err != nil {
		return nil, err
	}
	if req.backfill.Key != l.key.String() || c.within.Through == nil {
		if err := r.survey(ctx, c); err != nil || c.last {
			return c, err
		}
	}
	return c, r.fetch(ctx, c)
}

// observe locks the table, makes sure that it is as it was described, and notes what is visible.
func (r *reader) observe(ctx context.Context, c *chunk) error {
	l := c.layout
	results, err := r.conn.PgConn().Exec(ctx, fmt.Sprintf(`%s;
		SELECT pg_current_snapshot(), (%s), coalesce((SELECT restart_lsn FROM pg_replication_slots WHERE slot_name = %s), '0/0'); %s`,
		l.sql.Lock(), l.fingerprintSQL(), postgres.Literal(r.cfg.Slot.Name), query.SearchPath(l.key, l.filtered))).ReadAll()
	if postgres.Code(err) == postgres.UndefinedTable || (err == nil && string(results[1].Rows[0][1]) != l.fingerprint) {
		return errAltered
	} else if err != nil {
		return err
	}
	row := results[1].Rows[0]
	if c.snapshot, err = visibility.Parse(string(row[0])); err != nil {
		return err
	}
	return c.restart.UnmarshalText(row[2])
}

// survey begins at the start, and fixes the end: rows beyond the greatest key will be streamed.
func (r *reader) survey(ctx context.Context, c *chunk) error {
	l := c.layout
	greatest := r.conn.PgConn().ExecParams(ctx,
		"SELECT "+l.key.List("")+" FROM "+l.sql.From+" ORDER BY "+l.key.List(" DESC")+" LIMIT 1", nil, nil, nil, nil).Read()
	if greatest.Err != nil || len(greatest.Rows) == 0 {
		c.within, c.last = offsets.Range{}, true
		return greatest.Err
	}
	c.within = offsets.Range{Through: query.Bound(greatest.Rows[0])}
	var err error
	c.total, err = query.Estimate(ctx, r.conn, l.selection)
	return err
}

// fetch asks for one row more than it keeps, which tells whether any follow.
func (r *reader) fetch(ctx context.Context, c *chunk) error {
	l := c.layout
	result := r.conn.PgConn().ExecParams(ctx, fmt.Sprintf("SELECT * FROM (%s) AS chunk%s ORDER BY %s LIMIT %d",
		l.selection, query.Where(l.key.Within(c.within)), l.key.List(""), r.limit+1), nil, nil, nil, nil)
	repeated := false
	for c.last = true; c.last && !repeated && result.NextRow(); {
		row := c.keep(result.Values())
		if n := len(c.rows); n > 0 && !l.unique {
			repeated = !slices.ContainsFunc(l.key.Indexes, func(i int) bool { return !row[i].Equal(c.rows[n-1][i]) })
		}
		if c.last = len(c.rows) == 0 || (len(c.rows) < r.limit && c.size < chunkBytes); c.last {
			c.rows = append(c.rows, row)
		}
	}
	if _, err := result.Close(); err != nil {
		return err
	}
	if repeated {
		return fmt.Errorf("two rows have the same %s, so it cannot be read in chunks; name a unique column as surrogate-key, or ask for a blocking snapshot", l.key.List(""))
	}
	// What does not fit is fetched in vain.
	r.limit = min(r.largest(), max(1, len(c.rows))*2, max(1, len(c.rows)*chunkBytes/(c.size+1)))
	return nil
}

// awaitWriters waits for the transactions that are writing to a table. If it has just been added to the publication,
// what they wrote before that will not be streamed, and so must be there to be read.
func awaitWriters(ctx context.Context, conn *pgx.Conn, log *slog.Logger, table *offsets.Table) error {
	sql := `
		WITH locks AS MATERIALIZED (SELECT * FROM pg_locks)
		SELECT coalesce(array_agg(transactionid::text), '{}') FROM locks
		WHERE locktype = 'transactionid' AND granted AND ($2::text[] IS NULL OR transactionid::text = ANY ($2))
		AND virtualtransaction IN (
			SELECT virtualtransaction FROM locks
			WHERE mode = 'RowExclusiveLock' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
			AND ` + query.InTree("relation") + `)`
	const poll, patience = 200 * time.Millisecond, 10
	var xids []string
	for round := 0; ; round++ {
		if err := conn.QueryRow(ctx, sql, table.OID, xids).Scan(&xids); err != nil || len(xids) == 0 {
			return err
		}
		if round == patience {
			log.Warn("a backfill waits for the transactions that were writing to its table when that was added", "table", table.String(), "xids", xids)
		}
		if err := retry.Sleep(ctx, poll); err != nil {
			return err
		}
	}
}
