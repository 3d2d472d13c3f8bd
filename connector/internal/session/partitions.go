package session

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/connector/internal/publication"
	"github.com/walpost/walpost/connector/internal/query"
	"github.com/walpost/walpost/connector/internal/wal"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/offsets"
)

// A table that is attached as a partition brings rows that no event tells of. PostgreSQL 14 also goes on taking it for
// unpublished, and sends none of its changes, for as long as a stream lasts that saw it written before.
// Likewise it goes on sending the changes of a detached one.

func (s *session) forgetfulServer() bool { return postgres.Version(s.conn.PgConn()) < 15 }

// broughtRows returns those of some new heaps that may hold rows which the stream has not sent.
func (s *session) broughtRows(ctx context.Context, heaps []uint32) ([]publication.Origin, error) {
	origins, err := publication.Origins(ctx, s.conn, heaps, s.state.Attached)
	if err != nil {
		return nil, err
	}
	var filled []publication.Origin
	for _, origin := range origins {
		if !origin.Attached && !origin.Rewritten && !s.publishedLate(origin) {
			continue
		}
		empty, err := origin.Empty(ctx, s.conn)
		if err != nil {
			return nil, err
		}
		if !empty || s.forgetfulServer() {
			filled = append(filled, origin)
		}
	}
	return filled, nil
}

// publishedLate reports whether a heap is a new partition that had to be added to the publication by name.
func (s *session) publishedLate(origin publication.Origin) bool {
	facts := s.watcher.taken.Facts[origin.OID]
	return origin.New && facts != nil && facts.Named && facts.Coverage.Parent != 0
}

// noticeShortLived has a root read again if the stream sends rows of a partition that came and went between two looks.
// Before a partition's first change, the stream describes the root and then the partition.
func (s *session) noticeShortLived(ctx context.Context, oid uint32) error {
	root, facts := s.describedRoot, s.watcher.taken.Facts[oid]
	s.describedRoot = nil
	if s.releasing || s.replay != nil || s.cfg.Events.Skipped[envelope.OpTruncate] {
		return nil
	}
	if at := slices.IndexFunc(s.captured, func(t *offsets.Table) bool { return t.OID == oid }); at >= 0 && facts.Root {
		s.describedRoot = s.captured[at]
	}
	seenTo := func() bool {
		return root.OID == 0 || s.yetToBeRead(root) ||
			slices.ContainsFunc(root.Coverage.Heaps, func(h offsets.Heap) bool { return h.OID == oid })
	}
	if root == nil || facts != nil || seenTo() {
		return nil
	}
	tables, err := s.watcher.latest(ctx, s.conn)
	if err != nil {
		return err
	}
	if err := s.reconcile(ctx, tables); err != nil || seenTo() {
		return err
	}
	return s.closeGap(ctx, root, "a partition was dropped or detached")
}

// readAttached has the rows read that new partitions have brought to a root. If the root has a key, only the rows
// within those partitions' bounds are read.
func (s *session) readAttached(ctx context.Context, root *offsets.Table, added []uint32) error {
	filled, err := s.broughtRows(ctx, added)
	if err != nil || len(filled) == 0 {
		return err
	}
	if err := s.renewBeforeReading(ctx, root); err != nil {
		return err
	}
	source, err := s.catalog.Current(ctx, s.conn, root.OID)
	if errors.Is(err, catalog.ErrNoTable) {
		return nil
	} else if err != nil {
		return err
	}
	now, err := query.Flushed(ctx, s.conn)
	if err != nil {
		return err
	}
	_, overridden := s.cfg.Snapshot.Overrides[root.String()]
	chunked := len(source.RowKey) > 0 && !overridden && s.watcher.taken.Facts[root.OID].Readable
	for _, partition := range filled {
		bounds, err := partition.Bounds(ctx, s.conn)
		if err != nil {
			return err
		}
		if !chunked || bounds == "" || hasRoom(root) != nil {
			return s.closeGap(ctx, root, "a partition with rows was attached")
		}
		s.log.Info("reading the rows of a partition that was attached", "table", root.String(), "where", bounds)
		reading := offsets.Reading{Signal: offsets.AttachRead}
		s.backfills.Add(root, offsets.Backfill{Reading: reading, Filter: bounds, From: now})
	}
	return s.backfills.Started(ctx, offsets.AttachRead)
}

// renewBeforeReading has a stream of PostgreSQL 14 begin anew before a partition or a root is read.
func (s *session) renewBeforeReading(ctx context.Context, table *offsets.Table) error {
	facts := s.watcher.taken.Facts[table.OID]
	if table.OID == 0 || !s.forgetfulServer() || !facts.Root && facts.Coverage.Parent == 0 {
		return nil
	}
	now, err := query.Flushed(ctx, s.conn)
	if err != nil {
		return err
	}
	if table.Coverage == nil {
		s.cover(table)
	}
	table.Coverage.RenewAt, s.renewAt = now, now
	s.state.Touch(table)
	return nil
}

// renewStream ends a stream of PostgreSQL 14 once it has passed an attachment. The next one sends that table's changes,
// and no rows are read until then.
func (s *session) renewStream() error {
	if s.stream == nil || s.replay != nil || s.began >= s.renewAt || s.state.Position.Commit < s.renewAt {
		return nil
	}
	s.state.Last = offsets.Commit{LSN: s.state.Position.Commit} // The next stream must not begin before the attachment.
	return fmt.Errorf("PostgreSQL 14 needs a new stream to send the changes of an attached partition; %w", wal.ErrMoved)
}
