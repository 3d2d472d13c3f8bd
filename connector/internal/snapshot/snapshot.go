// Package snapshot copies whole tables as they were at one point of the log, while the stream waits at that point.
//
// The same routine serves the first start, a blocking signal and a snapshot that was interrupted: export a snapshot,
// stream up to its point, copy the ranges of keys that are still to do. What changed in the finished ranges
// meanwhile has then been streamed.
package snapshot

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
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
}

// Snapshot is an imported snapshot, and the tables that are to be read under it.
type Snapshot struct {
	// Point is where the stream must stand when the tables are copied.
	Point offsets.LSN

	env      Env
	readers  []*pgx.Conn
	imported visibility.Snapshot
	jobs     []*job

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
		s.readers = append(s.readers, conn)
		// A further reader may queue behind an ALTER that waits for the first, and any behind one whose commit waits
		// for the stream. The server can see neither deadlock.
		patience := "0"
		if i > 0 || s.env.Synchronous {
			patience = "'10s'"
		}
		if _, err := conn.Exec(ctx, begin+"; SET LOCAL lock_timeout = "+patience); err != nil {
			// Which code a server gives for that depends on its version, and on how far the session had come in ending.
			if code := postgres.Code(err); code == "42704" || code == "22023" || code == "55000" {
				return fmt.Errorf("%w: %w", wal.ErrExportLost, err)
			}
			return err
		}
	}
	var err error
	s.imported, err = visibility.Current(ctx, s.readers[0])
	return err
}

// Close ends the sessions, and with them their locks.
func (s *Snapshot) Close() {
	for _, conn := range s.readers {
		postgres.Close(conn)
	}
}

// errAltered means that a table was dropped, renamed or altered after the snapshot was exported.
var errAltered = errors.New("it was altered after the snapshot was taken")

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
	case errors.Is(err, errAltered):
		s.env.Log.Info("taking another snapshot", "cause", err)
		return nil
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
	// A reader holds one buffer and may have another waiting, which bounds memory.
	s.shipDue, s.buffers = time.Tick(shipEvery), make(chan []byte, 2*len(s.readers)+1)
	for _, j := range s.jobs {
		if err := s.copyTable(ctx, j); err != nil {
			return j.failed(err)
		}
	}
	return s.release(ctx, plan.Last)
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
