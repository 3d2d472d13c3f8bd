package session

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/walpost/walpost/connector/internal/wal"
	"github.com/walpost/walpost/offsets"
)

func unfinished(table *offsets.Table) bool { return len(table.Snapshots) > 0 }

func unasked(backfill *offsets.Backfill) bool { return backfill.Signal == "" }

func (s *session) noteSnapshotsDue() {
	s.snapshotDue = slices.ContainsFunc(slices.Collect(s.state.All()), unfinished)
}

// snapshotIfDue exports a snapshot if a table needs one, and copies once the stream has reached its point.
// The stream must stand between two transactions.
func (s *session) snapshotIfDue(ctx context.Context) error {
	if err := s.renewStream(); err != nil {
		return err
	}
	for s.snapshotDue || s.snapshot != nil || s.exporter != nil {
		if s.snapshot == nil {
			if err := s.exportSnapshot(ctx); err != nil || s.snapshot == nil {
				return err
			}
		}
		point := s.snapshot.Point
		if s.state.Position.Commit < point {
			return nil
		}
		restart := point
		if s.stream != nil {
			// The copy waits for the commits in its snapshot, which may be waiting to be confirmed.
			if err := s.shipPending(ctx); err != nil {
				return err
			}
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
		if s.stream == nil && s.snapshotDue {
			if err := s.followWithoutStream(ctx); err != nil {
				return err
			}
		}
	}
	if s.stream == nil {
		return s.sweeper.Finish(ctx)
	}
	return nil
}

// followWithoutStream looks at the tables again before a snapshot that no stream follows goes on. A migration may have
// renamed or replaced a table, and nothing else would notice.
func (s *session) followWithoutStream(ctx context.Context) error {
	tables, err := s.watcher.latest(ctx, s.conn)
	if err != nil {
		return err
	}
	if err := s.reconcile(ctx, tables); err != nil {
		return err
	}
	// The backfill of a new table would wait for a stream.
	for _, table := range s.captured {
		if slices.ContainsFunc(table.Backfills, unasked) {
			table.Backfills = slices.DeleteFunc(table.Backfills, unasked)
			table.Snapshots = append(table.Snapshots, &offsets.Snapshot{Reading: offsets.Reading{Floor: true}})
			s.state.Touch(table)
		}
	}
	s.noteSnapshotsDue()
	return nil
}
