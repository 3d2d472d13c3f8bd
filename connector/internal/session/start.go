package session

import (
	"context"
	"fmt"
	"slices"

	"github.com/walpost/walpost/connector/internal/publication"
	"github.com/walpost/walpost/connector/internal/query"
	"github.com/walpost/walpost/connector/internal/snapshot"
	"github.com/walpost/walpost/connector/internal/wal"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/failpoint"
	"github.com/walpost/walpost/internal/sharing"
	"github.com/walpost/walpost/offsets"
)

// start decides where to go on from, makes what is missing for that, and starts the stream.
func (s *session) start(ctx context.Context) error {
	system, err := s.replication.Identify(ctx)
	if err != nil {
		return err
	}
	slot, err := s.findSlot(ctx)
	if err != nil {
		return err
	}
	debezium, err := s.inherit(ctx, slot)
	if err != nil {
		return err
	}
	// Whether the topics may hold rows from before.
	used := s.state.Status != "" || debezium != nil || slot != nil

	resuming := s.hasPosition()
	if resuming {
		if resuming, err = s.canResume(ctx, system, slot, debezium); err != nil {
			return err
		}
	}
	if resuming {
		s.watcher.keeper.Resume()
	}
	if err := s.preflight(ctx, slot, resuming); err != nil {
		return err
	}
	// The publication comes first: a slot cannot decode what was written before its publication existed.
	tables, err := s.watcher.first(ctx, s.conn)
	if err != nil {
		return err
	}
	if err := s.prepareForFailover(ctx, system, slot); err != nil {
		return err
	}
	if resuming {
		err = s.resume(ctx, tables, debezium)
	} else {
		err = s.startAfresh(ctx, system, slot, tables, used)
	}
	if err != nil {
		return err
	}
	s.surveyTopics(ctx, tables)
	s.batch.OnCommit(func() { s.memory.led.Store(true) })
	s.state.Slot, s.state.Database, s.state.SystemID, s.state.Timeline = s.cfg.Slot.Name, s.cfg.Database.Name, system.ID, system.Timeline
	s.state.Standby, s.state.Gap = system.Standby, ""
	if !resuming {
		slot, s.state.Attached = nil, s.watcher.taken.Horizon
	}
	return s.startStream(ctx, system, s.planReplay(slot))
}

func (s *session) startStream(ctx context.Context, system wal.System, from offsets.LSN) error {
	var err error
	s.began, s.logEnd = from, system.End
	for _, table := range s.captured {
		if table.Coverage != nil {
			s.renewAt = max(s.renewAt, table.Coverage.RenewAt)
		}
	}
	if s.stream, err = s.replication.Start(ctx, s.cfg, system, from, s.memory.strikes); err != nil {
		return err
	}
	s.stream.HoldConfirmations(s.replay != nil)
	if err := s.checkHeldSlot(ctx, from); err != nil {
		return err
	}
	if err := sharing.Leave(ctx, s.conn, s.cfg.Publication.Name); err != nil {
		return err
	}
	return s.askSynchronous(ctx, s.conn)
}

// hasPosition reports whether the state has a place in a slot to go on from.
func (s *session) hasPosition() bool { return s.state.Status == offsets.Running && s.state.Slot != "" }

// findSlot returns nil if the slot does not exist, and refuses one that cannot be ours.
func (s *session) findSlot(ctx context.Context) (*wal.Slot, error) {
	slot, ok, err := wal.FindSlot(ctx, s.conn, s.cfg.Slot.Name)
	switch {
	case !ok:
		return nil, err
	case slot.Plugin == "":
		return nil, fmt.Errorf("slot %s is a physical slot, which belongs to a standby or a backup. Choose another slot.name", slot.Name)
	case slot.Database != s.cfg.Database.Name:
		return nil, fmt.Errorf("slot %s belongs to database %s, and the names of slots are shared by the whole server. Choose another slot.name", slot.Name, slot.Database)
	case slot.Plugin != "pgoutput":
		return nil, fmt.Errorf("slot %s was made for the plugin %s, and walpost reads only pgoutput. Choose another slot.name, and drop this slot once nothing reads it",
			slot.Name, slot.Plugin)
	}
	return slot, nil
}

// resume carries on from the stored position, and notes which tables are new since then.
func (s *session) resume(ctx context.Context, tables []publication.Table, debezium *inheritance) error {
	if debezium != nil {
		if err := s.adopt(ctx, tables, debezium); err != nil {
			return err
		}
	}
	if s.cfg.Snapshot.Mode == config.SnapshotNoData {
		s.dropInitialSnapshots()
	}
	if s.cfg.Snapshot.Mode == config.SnapshotAlways && !s.memory.Led() && !s.releasing {
		if err := s.compareUnread(ctx, tables); err != nil {
			return err
		}
		return s.snapshotAll(ctx, tables, true)
	}
	if err := s.reconcile(ctx, tables); err != nil || s.snapshotDue || s.releasing {
		return err
	}
	return snapshot.Notify(ctx, s.emitter, "SKIPPED")
}

// compareUnread looks for missed changes in the known tables that snapshot.include.collection.list keeps from a
// snapshot.
func (s *session) compareUnread(ctx context.Context, tables []publication.Table) error {
	for _, t := range tables {
		wanted, err := s.cfg.ReadsUnasked(t.Schema, t.Name)
		if err == nil && !wanted && s.state.Table(t.Schema, t.Name).OID == t.OID {
			err = s.compareCoverage(ctx, t)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// startAfresh begins at the slot's own position, with a snapshot unless the mode forbids one.
func (s *session) startAfresh(ctx context.Context, system wal.System, slot *wal.Slot, tables []publication.Table, used bool) error {
	if slot != nil && (slot.Invalid() || s.replaceSlot) {
		s.log.Warn("replacing a slot that cannot be streamed any further", "slot", slot.Name)
		if err := s.replication.DropSlot(ctx, slot.Name); err != nil {
			return err
		}
		slot = nil
	}
	if err := s.snapshotAll(ctx, tables, used); err != nil {
		return err
	}
	if slot != nil {
		s.log.Info("using a slot that already exists", "slot", slot.Name, "lsn", slot.Confirmed)
		// A server that was restored from a copy of its files has the same id and timeline, and a slot that is further
		// back.
		otherLog := s.state.SystemID != system.ID || s.state.Timeline != system.Timeline ||
			slot.Confirmed < s.state.Previous
		s.state.Restart(slot.Confirmed, otherLog)
		return nil
	}
	export, err := s.replication.CreateSlot(ctx, s.conn, s.cfg.Slot.Name, s.cfg.Slot.Failover)
	if err != nil {
		return err
	}
	failpoint.SlotCreated.Reach()
	s.log.Info("created slot", "slot", s.cfg.Slot.Name, "lsn", export.Point)
	s.state.Restart(export.Point, true)
	if !s.snapshotDue {
		return nil
	}
	// Before anything else is asked of the replication session, which would end the export.
	return s.importSnapshot(ctx, export, s.dueSnapshots())
}

// snapshotAll takes every table for known, and has those read whole that the settings want read.
func (s *session) snapshotAll(ctx context.Context, tables []publication.Table, floor bool) error {
	s.dropInitialSnapshots()
	for _, t := range tables {
		stored := s.know(t)
		wanted, err := s.cfg.ReadsUnasked(stored.Schema, stored.Name)
		if err != nil {
			return err
		}
		// What was begun from another position cannot be resumed from this one.
		for _, other := range stored.Snapshots {
			other.Left = nil
		}
		for _, other := range stored.Backfills {
			other.From = 0
		}
		if wanted {
			stored.Snapshots = slices.Insert(stored.Snapshots, 0, &offsets.Snapshot{Reading: offsets.Reading{Floor: floor}})
			stored.Backfills = slices.DeleteFunc(stored.Backfills, func(b *offsets.Backfill) bool { return b.Signal == "" })
		}
	}
	if err := s.reconcile(ctx, tables); err != nil || s.snapshotDue {
		return err
	}
	return snapshot.Notify(ctx, s.emitter, "SKIPPED")
}

// dropInitialSnapshots gives up the unfinished snapshots that no signal asked for.
func (s *session) dropInitialSnapshots() {
	for table := range s.state.All() {
		if kept := slices.DeleteFunc(table.Snapshots, func(other *offsets.Snapshot) bool { return other.Signal == "" }); len(kept) < len(table.Snapshots) {
			table.Snapshots = kept
			s.state.Touch(table)
		}
	}
}

// snapshotOnly is snapshot.mode=initial_only. With no stream to bring finished tables up to date,
// an interrupted snapshot starts over.
func (s *session) snapshotOnly(ctx context.Context) error {
	debezium, err := s.inherit(ctx, nil)
	if err != nil {
		return err
	}
	if s.noteSnapshotsDue(); s.state.Status == offsets.Running && !s.snapshotDue {
		s.log.Info("the snapshot was taken before, and snapshot.mode=initial_only asks for no more; `walpost offsets FILE reset` has it taken again")
		return nil
	}
	if err := s.preflight(ctx, nil, false); err != nil {
		return err
	}
	tables, err := s.watcher.first(ctx, s.conn)
	if err != nil {
		return err
	}
	if err := s.snapshotAll(ctx, tables, s.state.Status != "" || debezium != nil); err != nil {
		return err
	}
	point, err := query.Flushed(ctx, s.conn)
	if err != nil {
		return err
	}
	s.state.Restart(point, true)
	return s.supervise(ctx, s.snapshotIfDue)
}
