package session

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/walpost/walpost/connector/internal/query"
	"github.com/walpost/walpost/connector/internal/snapshot"
	"github.com/walpost/walpost/connector/internal/wal"
	"github.com/walpost/walpost/internal/panics"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/offsets"
)

// exporter makes a temporary slot, for its snapshot, beside the stream.
//
// That waits for every open transaction to end, which may take long, or may itself wait for the stream to be confirmed.
// So the stream goes on meanwhile, but only as far as is known to lie before the snapshot's point.
type exporter struct {
	// due is what the snapshot is for. A table that came later may have missed changes after its point.
	due []*offsets.Snapshot
	// bound lies before the point, and raised says that it has moved.
	bound  atomic.Uint64
	raised chan struct{}
	cancel context.CancelFunc

	// The rest may be read once done is closed.
	done   chan struct{}
	conn   *wal.Conn
	export wal.Export
	err    error
}

func (s *session) startExport(ctx context.Context) *exporter {
	e := &exporter{due: s.dueSnapshots(), raised: make(chan struct{}, 1), done: make(chan struct{})}
	ctx, e.cancel = context.WithCancel(ctx)
	work := panics.Guard(func() error {
		watch, err := postgres.Connect(ctx, s.db, "snapshot")
		if err != nil {
			return err
		}
		defer postgres.Close(watch)
		if e.conn, err = wal.Connect(ctx, s.db, s.log); err == nil {
			e.export, err = e.conn.CreateTemporarySlot(ctx, watch, e.raise)
		}
		return err
	})
	go func() {
		defer close(e.done)
		e.err = work()
	}()
	return e
}

func (e *exporter) raise(bound offsets.LSN) {
	e.bound.Store(uint64(bound))
	select {
	case e.raised <- struct{}{}:
	default:
	}
}

func (e *exporter) close() {
	e.cancel()
	if <-e.done; e.conn != nil {
		e.conn.Close()
	}
}

// exportSnapshot returns once a snapshot is imported, or the stream may go on for a while without.
func (s *session) exportSnapshot(ctx context.Context) error {
	if s.stream == nil {
		return s.exportWithoutSlot(ctx)
	}
	if s.exporter == nil {
		s.exporter = s.startExport(ctx)
	}
	e := s.exporter
	for !closed(e.done) {
		if s.state.Position.Commit < offsets.LSN(e.bound.Load()) {
			return nil
		}
		if err := s.shipPending(ctx); err != nil {
			return err
		}
		select {
		case <-e.done:
		case <-e.raised:
		}
	}
	s.exporter = nil
	err := e.err
	// The bound fails if the last transaction in the way stalled between ending and saying so.
	overtaken := err == nil && s.state.Previous > e.export.Point
	if err == nil && !overtaken {
		err = s.importSnapshot(ctx, e.export, e.due)
	}
	if e.close(); overtaken {
		return s.exportSnapshot(ctx)
	}
	return err
}

func closed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// exportWithoutSlot serves a snapshot that no stream follows, and whose point therefore need not be exact.
func (s *session) exportWithoutSlot(ctx context.Context) error {
	tx, err := s.plain.Begin(ctx)
	if err != nil {
		return fmt.Errorf("exporting a snapshot: %w", err)
	}
	defer tx.Rollback(ctx)
	var export wal.Export
	if err := tx.QueryRow(ctx, "SELECT pg_export_snapshot()").Scan(&export.Name); err != nil {
		return fmt.Errorf("exporting a snapshot: %w", err)
	}
	if export.Point, err = query.AwaitFlush(ctx, s.conn, s.cfg); err != nil {
		return err
	}
	s.reach(export.Point)
	return s.importSnapshot(ctx, export, s.dueSnapshots())
}

// dueSnapshots returns the first unfinished snapshot of each table.
func (s *session) dueSnapshots() []*offsets.Snapshot {
	var due []*offsets.Snapshot
	for _, table := range s.captured {
		if unfinished(table) {
			due = append(due, table.Snapshots[0])
		}
	}
	return due
}

func (s *session) importSnapshot(ctx context.Context, export wal.Export, due []*offsets.Snapshot) error {
	tables := slices.DeleteFunc(slices.Clone(s.captured), func(table *offsets.Table) bool {
		return !unfinished(table) || !slices.Contains(due, table.Snapshots[0])
	})
	env := snapshot.Env{
		Config: s.cfg, Log: s.log, Catalog: s.catalog, State: s.state, Emitter: s.emitter, Conn: s.conn,
		Synchronous: s.stream != nil && s.stream.Synchronous(),
		Streaming:   s.replication != nil, ReadAgain: s.readAgain,
	}
	var err error
	s.snapshot, err = snapshot.Import(ctx, env, s.db, export, tables)
	return err
}
