// Package snapshot copies whole tables as they were at one point of the log, while the stream waits at that point.
//
// The same routine serves the first start, a blocking signal and a snapshot that was interrupted: export a snapshot,
// stream up to its point, copy the ranges of keys that are still to do. What changed in the finished ranges
// meanwhile has then been streamed.
//
// Only the table that is being read is locked, and only until a statement waits for that lock. The copy then goes on
// under the same snapshot if the statement has left the table's rows readable, and otherwise under the next.
package snapshot

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/connector/internal/emit"
	"github.com/walpost/walpost/connector/internal/fault"
	"github.com/walpost/walpost/connector/internal/plan"
	"github.com/walpost/walpost/connector/internal/visibility"
	"github.com/walpost/walpost/connector/internal/wal"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/failpoint"
	"github.com/walpost/walpost/internal/giveway"
	"github.com/walpost/walpost/internal/monitor"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/offsets"
)

// Env is what a snapshot works with. All of it is used from the goroutine that calls [Snapshot.Copy].
type Env struct {
	Config  *config.Source
	Log     *slog.Logger
	Catalog *catalog.Catalog
	State   *offsets.State
	Emitter *emit.Emitter
	// Conn is a session outside the snapshot.
	Conn *pgx.Conn
	// Synchronous is set if commits may wait for the stream, with their locks held.
	Synchronous bool
	// Streaming is set if a stream brings the published rows up to date.
	Streaming bool
	// ReadAgain schedules another read of a whole table.
	ReadAgain func(ctx context.Context, table *offsets.Table, id, cause string) error
}

// Snapshot is an imported snapshot, and the tables that are to be read under it.
type Snapshot struct {
	// Point is where the stream must stand when the tables are copied.
	Point offsets.LSN

	env      Env
	readers  []*pgx.Conn
	imported visibility.Snapshot
	jobs     []*job
	cuts     map[*offsets.Table]*offsets.Cut

	// The watcher knows the readers by their pids, and aborts them by closing their sockets.
	watcher *giveway.Watcher
	pids    []int32
	sockets []net.Conn
	// spent is set once no further table may be read under this snapshot.
	spent bool
	// publishErr is the error of publishing, which an abort of the readers must not hide.
	publishErr error

	event plan.Event
	held  held
	// begun is set once a row is published, and shipped once the batch with that row has gone.
	begun, shipped bool
	// shipDue and buffers outlast a table, since each of many may be done in a moment.
	shipDue <-chan time.Time
	buffers chan []byte
}

// Import opens the sessions that will read the first unfinished snapshot of each of tables. It reads no table yet.
func Import(ctx context.Context, env Env, db config.Database, export wal.Export, tables []*offsets.Table) (*Snapshot, error) {
	s := &Snapshot{Point: export.Point, env: env, event: plan.Event{Op: envelope.OpRead, Time: time.Now()}}
	s.watcher = giveway.NewWatcher(db, env.Log)
	for _, table := range tables {
		s.jobs = append(s.jobs, &job{stored: table, progress: table.Snapshots[0]})
	}
	if err := s.connect(ctx, db, export.Name); err != nil {
		s.Close()
		return nil, fmt.Errorf("importing a snapshot: %w", err)
	}
	failpoint.SnapshotImported.Reach()
	// Debezium gives its own transaction's id. Taking one would keep every other slot from being made until we are done.
	s.event.XID = s.imported.Next()
	return s, nil
}

func (s *Snapshot) connect(ctx context.Context, db config.Database, name string) error {
	begin := "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT " + postgres.Literal(name)
	for i := range max(s.env.Config.Snapshot.Threads, 1) {
		conn, err := postgres.Connect(ctx, db, "snapshot")
		if err != nil {
			return err
		}
		s.readers, s.sockets = append(s.readers, conn), append(s.sockets, conn.PgConn().Conn())
		timeout := "0"
		if i > 0 {
			timeout = "'100ms'"
		} else if s.env.Synchronous {
			// The lock's holder may be a commit that waits for the stream. The server cannot see that deadlock.
			timeout = "'1s'"
		}
		if _, err := conn.Exec(ctx, begin+"; SET LOCAL lock_timeout = "+timeout+"; SAVEPOINT "+savepoint); err != nil {
			// Which code a server gives for that depends on its version, and on how far the session had come in ending.
			if code := postgres.Code(err); code == "42704" || code == "22023" || code == "55000" {
				return fmt.Errorf("%w: %w", wal.ErrExportLost, err)
			}
			return err
		}
		var pid int32
		if err := conn.QueryRow(ctx, "SELECT pg_backend_pid()").Scan(&pid); err != nil {
			return err
		}
		s.pids = append(s.pids, pid)
	}
	var err error
	s.imported, err = visibility.Current(ctx, s.readers[0])
	return err
}

// Close ends the sessions, and with them their locks.
func (s *Snapshot) Close() {
	s.watcher.Close()
	for _, conn := range s.readers {
		postgres.Close(conn)
	}
}

// Copy publishes the tables' rows under version. It may leave some of them unfinished, for another snapshot:
// that is no error.
func (s *Snapshot) Copy(ctx context.Context, version envelope.Version) error {
	s.event.Version = version
	begun := time.Now()
	if err := visibility.AwaitSafe(ctx, s.env.Conn, s.env.Log, s.imported); err != nil {
		return err
	}
	err := s.copyAll(ctx)
	failed, ok := errors.AsType[*jobError](err)
	switch {
	case err == nil:
		return s.finish(ctx, begun)
	case !ok || ctx.Err() != nil || fault.Transient(err):
		return err
	case failed.job.progress.Signal == "":
		return err
	}
	// What a signal asked for must not stop the stream. The sessions are spoilt, so other tables get another snapshot.
	if s.held.job != failed.job {
		if err := s.release(ctx, plan.LastInTable); err != nil {
			return err
		}
	}
	if err := s.conclude(ctx, failed.job, failed.err); err != nil {
		return err
	}
	return s.notify(ctx, "ABORTED")
}

func (s *Snapshot) copyAll(ctx context.Context) error {
	if err := s.prepareAll(ctx); err != nil || len(s.jobs) == 0 {
		return err
	}
	s.env.Log.Info("snapshot started", "tables", len(s.jobs), "lsn", s.Point, "threads", len(s.readers))
	if err := errors.Join(s.notify(ctx, "STARTED"), s.notify(ctx, "DATA_COLLECTIONS_RESOLVED", "data_collections", s.names())); err != nil {
		return err
	}
	if err := s.takeCuts(ctx); err != nil {
		return err
	}
	// A reader holds one buffer and may have another waiting, which bounds memory.
	s.shipDue, s.buffers = time.Tick(shipEvery), make(chan []byte, 2*len(s.readers)+1)
	for _, j := range s.jobs {
		if err := s.copyTable(ctx, j); err != nil {
			return j.failed(err)
		}
		if s.spent && j != s.jobs[len(s.jobs)-1] {
			return s.release(ctx, plan.LastInTable)
		}
	}
	return s.release(ctx, plan.Last)
}

// takeCuts notes where the tables' topics end. The stream waits, so that holds until each table's turn.
func (s *Snapshot) takeCuts(ctx context.Context) (err error) {
	var tables []*offsets.Table
	for _, j := range s.jobs {
		if j.query == "" {
			tables = append(tables, j.stored)
		}
	}
	s.cuts, err = s.env.Emitter.Cuts(ctx, tables...)
	return err
}

// finish reports the end, unless there is more to come.
func (s *Snapshot) finish(ctx context.Context, begun time.Time) error {
	for table := range s.env.State.All() {
		if len(table.Snapshots) > 0 {
			return nil
		}
	}
	var rows int64
	for _, j := range s.jobs {
		if rows += j.progress.Rows; j.progress.Marred {
			return nil
		}
	}
	if len(s.jobs) == 0 {
		return nil
	}
	s.env.Emitter.Log(slog.LevelInfo, "snapshot finished", "tables", len(s.jobs), "rows", rows, "took", time.Since(begun).Round(time.Millisecond))
	return errors.Join(s.notify(ctx, "COMPLETED"), s.env.Emitter.Heartbeat(ctx))
}

// conclude takes a table off the list, as done or, if there is a failure, as given up.
func (s *Snapshot) conclude(ctx context.Context, j *job, failure error) error {
	j.stored.Snapshots = slices.DeleteFunc(j.stored.Snapshots, func(other *offsets.Snapshot) bool { return other == j.progress })
	s.env.State.Touch(j.stored)
	outcome, status := offsets.Outcome{Signal: j.progress.Signal, Table: j.stored.String(), Rows: j.progress.Rows}, "SUCCEEDED"
	switch {
	case failure != nil:
		outcome.Failure, status = failure.Error(), "SQL_EXCEPTION"
		monitor.From(ctx).CountError(monitor.SnapshotFailed)
		if j.progress.Owed() {
			j.stored.OID = 0 // The topic lacks rows, so the table is taken for a new table again.
		}
		s.env.Emitter.Log(slog.LevelError, "snapshot failed", "table", outcome.Table, "signal", outcome.Signal, "error", failure)
	case j.query == "":
		s.env.Emitter.EndRead(j.table, &j.progress.Reading)
		fallthrough
	default:
		s.env.Emitter.Log(slog.LevelInfo, "table copied", "table", outcome.Table, "rows", outcome.Rows)
	}
	if outcome.Signal != "" {
		s.env.State.Conclude(outcome)
	}
	return s.notify(ctx, "TABLE_SCAN_COMPLETED", "scanned_collection", outcome.Table, "data_collections", s.names(),
		"total_rows_scanned", strconv.FormatInt(outcome.Rows, 10), "status", status)
}

func (s *Snapshot) notify(ctx context.Context, kind string, details ...string) error {
	return Notify(ctx, s.env.Emitter, kind, details...)
}

// Notify sends a notification about an initial or blocking snapshot.
func Notify(ctx context.Context, emitter *emit.Emitter, kind string, details ...string) error {
	return emitter.Notify(ctx, "Initial Snapshot", uuid.NewString(), kind, details...)
}

func (s *Snapshot) names() string {
	if !s.env.Emitter.Notifies() {
		return ""
	}
	names := make([]string, len(s.jobs))
	for i, j := range s.jobs {
		names[i] = j.stored.String()
	}
	return strings.Join(names, ",")
}
