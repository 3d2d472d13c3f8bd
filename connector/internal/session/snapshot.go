package session

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/walpost/walpost/connector/internal/query"
	"github.com/walpost/walpost/connector/internal/snapshot"
	"github.com/walpost/walpost/connector/internal/wal"
	"github.com/walpost/walpost/offsets"
)

func unfinished(table *offsets.Table) bool { return len(table.Snapshots) > 0 }

func (s *session) noteSnapshotsDue() {
	s.snapshotDue = slices.ContainsFunc(slices.Collect(s.state.All()), unfinished)
}

// snapshotIfDue exports a snapshot if a table needs one, and copies once the stream has reached its point.
// The stream must stand between two transactions.
func (s *session) snapshotIfDue(ctx context.Context) error {
	for s.snapshotDue || s.snapshot != nil {
		if s.snapshot == nil {
			if err := s.exportSnapshot(ctx); err != nil {
				return err
			}
		}
		point := s.snapshot.Point
		if s.state.Position.Commit < point {
			return nil
		}
		restart := point
		if s.stream != nil {
			slot, ok, err := wal.FindSlot(ctx, s.conn, s.cfg.Slot.Name)
			if !ok {
				return cmp.Or(err, fmt.Errorf("slot %s was dropped", s.cfg.Slot.Name))
			}
			restart = slot.Restart
		}
		err := s.snapshot.Copy(ctx, s.state.Snapshot(point, restart))
		s.snapshot.Close()
		if s.snapshot = nil; err != nil {
			return err
		}
		s.noteSnapshotsDue()
	}
	return nil
}

// exportSnapshot keeps the stream where it is until the snapshot's point is known, so that it cannot pass that.
func (s *session) exportSnapshot(ctx context.Context) error {
	if s.stream == nil {
		return s.exportWithoutSlot(ctx)
	}
	// Making a slot waits for every open transaction to end.
	if err := s.ship(ctx); err != nil {
		return err
	}
	conn, err := wal.Connect(ctx, s.db, s.log)
	if err != nil {
		return err
	}
	defer conn.Close()
	export, err := conn.CreateTemporarySlot(ctx, s.conn)
	if err != nil {
		return err
	}
	return s.importSnapshot(ctx, export)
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
	if export.Point, err = query.Flushed(ctx, s.conn); err != nil {
		return err
	}
	s.reach(export.Point)
	return s.importSnapshot(ctx, export)
}

func (s *session) importSnapshot(ctx context.Context, export wal.Export) error {
	tables := slices.DeleteFunc(slices.Clone(s.captured), func(table *offsets.Table) bool { return !unfinished(table) })
	env := snapshot.Env{Config: s.cfg, Log: s.log, Catalog: s.catalog, State: s.state, Emitter: s.emitter, Conn: s.conn}
	var err error
	s.snapshot, err = snapshot.Import(ctx, env, s.db, export, tables)
	return err
}
