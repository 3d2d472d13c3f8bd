package session

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/jackc/pglogrepl"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/connector/internal/publication"
	"github.com/walpost/walpost/connector/internal/query"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/offsets"
)

var errNotCaptured = errors.New("it was dropped or renamed, or is no longer captured")

// follow takes in what the watcher has found.
func (s *session) follow(ctx context.Context) error {
	if !s.watcher.take() {
		return nil
	}
	return s.reconcile(ctx, s.watcher.taken.Tables)
}

// noticeRenamed has a captured table read again if it is written under another name. It may have its own back before
// the watcher looks, and its topic would then lack those changes for good.
func (s *session) noticeRenamed(ctx context.Context, relation *pglogrepl.RelationMessage) error {
	if err := s.noticeShortLived(ctx, relation.RelationID); err != nil {
		return err
	}
	at := slices.IndexFunc(s.captured, func(t *offsets.Table) bool { return t.OID == relation.RelationID })
	if at < 0 || s.releasing {
		return nil
	}
	table := s.captured[at]
	if (table.Schema == relation.Namespace && table.Name == relation.RelationName) || s.yetToBeRead(table) {
		return nil
	}
	tables, err := s.watcher.latest(ctx, s.conn)
	if err != nil {
		return err
	}
	s.log.Warn("a captured table was written under another name", "table", table.String(), "name", relation.Namespace+"."+relation.RelationName)
	s.markMissed(table, table.OID)
	if err := s.forget(ctx, table); err != nil {
		return err
	}
	return s.reconcile(ctx, tables)
}

// yetToBeRead reports whether all of a table will be read as of a point that the stream has not come to.
func (s *session) yetToBeRead(table *offsets.Table) bool {
	return slices.ContainsFunc(table.Snapshots, func(snapshot *offsets.Snapshot) bool { return snapshot.Left == nil && snapshot.Query == "" }) ||
		slices.ContainsFunc(table.Backfills, func(b *offsets.Backfill) bool { return b.From > s.state.Position.Commit })
}

// reconcile forgets the tables that are gone, and has the rows of new ones read.
func (s *session) reconcile(ctx context.Context, tables []publication.Table) error {
	defer s.noteSnapshotsDue()
	s.captured = s.captured[:0]
	found := make(map[*offsets.Table]publication.Table, len(tables))
	for _, t := range tables {
		stored := s.state.Table(t.Schema, t.Name)
		s.captured, found[stored] = append(s.captured, stored), t
	}
	for _, stored := range s.state.Tables() {
		if t, ok := found[stored]; !ok || (stored.OID != 0 && (stored.OID != t.OID || stored.Listing != t.Listing)) {
			if err := s.removeTable(ctx, stored, ok); err != nil {
				return err
			}
		}
	}
	if s.releasing {
		return nil
	}
	for _, u := range s.watcher.taken.Unfollowed {
		if u.Unlogged {
			s.markMissed(s.state.Table(u.Schema, u.Name), u.OID)
		}
	}
	var unknown []publication.Table
	for i, t := range tables {
		if s.captured[i].OID == 0 {
			unknown = append(unknown, t)
		} else if err := s.compareCoverage(ctx, t); err != nil {
			return err
		}
	}
	if err := s.welcomeAll(ctx, unknown); err != nil {
		return err
	}
	s.state.Attached = s.watcher.taken.Horizon
	s.reportUnfollowed()
	return nil
}

// removeTable forgets a table that the stream does not cover as it did. Listed says that a table of that name is
// published now. If one is or may be again, the stored table is marked as having missed changes.
func (s *session) removeTable(ctx context.Context, table *offsets.Table, listed bool) error {
	oid, parent := table.OID, uint32(0)
	if c := table.Coverage; c != nil {
		oid, parent = cmp.Or(oid, c.Missed), c.Parent
	}
	captured, err := s.cfg.Capture.Table(table.Schema, table.Name)
	if err != nil {
		return err
	}
	if listed || captured && s.watcher.taken.Exists(oid) {
		s.markMissed(table, oid)
		return s.forget(ctx, table)
	}
	if captured && parent != 0 && !s.cfg.Events.Skipped[envelope.OpTruncate] {
		table.Parent = parent
		if table.Dropped, err = query.Flushed(ctx, s.conn); err != nil {
			return err
		}
	}
	if table.Coverage != nil {
		table.Coverage, table.Warnings = nil, nil
		s.state.Touch(table)
	}
	return s.forget(ctx, table)
}

func (s *session) forget(ctx context.Context, table *offsets.Table) error {
	if table.OID == 0 && table.Shape == "" && len(table.Readings()) == 0 {
		return nil
	}
	snapshots := table.Snapshots
	table.OID, table.Shape, table.Snapshots = 0, "", nil
	s.state.Touch(table)
	for _, snapshot := range snapshots {
		s.emitter.Log(slog.LevelError, "snapshot failed", "table", table.String(), "signal", snapshot.Signal, "error", errNotCaptured)
		s.state.Conclude(offsets.Outcome{Signal: snapshot.Signal, Table: table.String(), Rows: snapshot.Rows, Failure: errNotCaptured.Error()})
	}
	return s.backfills.Drop(ctx, table, errNotCaptured)
}

// welcomeAll sees to the existing rows of tables that are new.
func (s *session) welcomeAll(ctx context.Context, tables []publication.Table) error {
	if len(tables) == 0 {
		return nil
	}
	described, err := s.catalog.CurrentAll(ctx, s.conn, oidsOf(tables))
	if err != nil {
		return err
	}
	filled, err := s.broughtRows(ctx, oidsOf(tables))
	if err != nil {
		return err
	}
	now, err := query.Flushed(ctx, s.conn)
	for i := 0; err == nil && i < len(tables); i++ {
		t := tables[i]
		brought := slices.ContainsFunc(filled, func(origin publication.Origin) bool { return origin.OID == t.OID })
		missed := s.closesGaps(t) && (brought || s.state.Table(t.Schema, t.Name).Coverage != nil)
		if err = s.welcome(ctx, t, described[i], now, missed); err == nil && missed {
			err = s.renewBeforeReading(ctx, s.state.Table(t.Schema, t.Name))
		}
	}
	return err
}

// surveyTopics looks up the topics of many tables at once. A few are better looked up late, with the settings they have by then.
func (s *session) surveyTopics(ctx context.Context, tables []publication.Table) {
	const many = 50
	if len(tables) < many {
		return
	}
	names := make([]string, len(tables))
	for i, t := range tables {
		names[i] = s.cfg.Topics.Table(t.Schema, t.Name)
	}
	s.publisher.Topics.Survey(ctx, names)
}

func oidsOf(tables []publication.Table) []uint32 {
	oids := make([]uint32, len(tables))
	for i, t := range tables {
		oids[i] = t.OID
	}
	return oids
}

// welcome has a new table read: beside the stream, once that has come to now, if it can be, and else by a snapshot.
// A floor follows either, since the topic may hold the rows of an earlier table of that name, or of this one before
// it missed changes. A table that is known to have missed changes is read whatever snapshot.mode says.
func (s *session) welcome(
	ctx context.Context, t publication.Table, described catalog.Description, now offsets.LSN, missed bool,
) error {
	wanted, err := s.cfg.ReadsUnasked(t.Schema, t.Name)
	if err != nil {
		return err
	}
	if missed && !s.watcher.taken.Facts[t.OID].Readable {
		s.markMissed(s.state.Table(t.Schema, t.Name), t.OID)
		return nil
	} else if missed && !wanted {
		return s.readAgain(ctx, s.know(t), offsets.GapRead, "the stream has missed changes")
	}
	chunked := false
	if _, overridden := s.cfg.Snapshot.Overrides[t.String()]; wanted && !overridden {
		if errors.Is(described.Err, catalog.ErrNoTable) {
			return nil
		} else if described.Err != nil {
			return described.Err
		}
		chunked = len(described.Table.RowKey) > 0
	}
	table := s.know(t)
	s.log.Info("capturing a new table", "table", table.String(), "existing_rows", wanted)
	if chunked {
		s.backfills.Add(table, offsets.Backfill{Reading: offsets.Reading{Floor: true}, From: now})
		return s.backfills.Started(ctx, "")
	} else if wanted {
		table.Snapshots = append(table.Snapshots, &offsets.Snapshot{Reading: offsets.Reading{Floor: true}})
	}
	return nil
}

// know notes that a table's existing rows are seen to.
func (s *session) know(t publication.Table) *offsets.Table {
	table := s.state.Table(t.Schema, t.Name)
	table.OID, table.Listing = t.OID, t.Listing
	s.cover(table)
	s.state.Touch(table)
	return table
}
