package session

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/walpost/walpost/connector/internal/publication"
	"github.com/walpost/walpost/connector/internal/query"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/offsets"
)

// closesGaps reports whether a table is read when the stream has missed rows.
func (s *session) closesGaps(t publication.Table) bool {
	return s.cfg.Snapshot.Mode != config.SnapshotInitialOnly && !s.cfg.Signals.IsTable(t.Schema, t.Name)
}

// compareCoverage has a known table read again if the catalog shows that rows have changed without events.
func (s *session) compareCoverage(ctx context.Context, t publication.Table) error {
	table, survey := s.state.Table(t.Schema, t.Name), s.watcher.taken
	if !s.closesGaps(t) {
		s.cover(table)
		return nil
	}
	d := survey.Compare(t.OID, table.Coverage)
	cause, truncation, err := s.judge(ctx, table, d)
	switch {
	case err != nil:
	case cause != "":
		err = s.closeGap(ctx, table, cause)
	default:
		err = s.readAttached(ctx, table, d.Added)
	}
	if err != nil || table.OID == 0 {
		return err
	}
	if s.cover(table); truncation != nil {
		table.Coverage.Truncation = truncation
		s.state.Touch(table)
	}
	if cause == "" && !d.Removed {
		return nil
	}
	return s.renewBeforeReading(ctx, table)
}

// judge returns why a table must be read again whole, or else a TRUNCATE that the stream must yet confirm.
func (s *session) judge(
	ctx context.Context, table *offsets.Table, d publication.Difference,
) (string, *offsets.Truncation, error) {
	deletes := !s.cfg.Events.Skipped[envelope.OpTruncate]
	switch {
	case d.Cause != "":
		return d.Cause, nil, nil
	case d.Removed && deletes:
		return "a partition was dropped or detached", nil, nil
	case d.Removed:
		s.log.Warn("a partition was dropped or detached, and the copies keep its rows "+
			"since skipped.operations skips truncates",
			"table", table.String())
	}
	origins, err := publication.Origins(ctx, s.conn, slices.Collect(maps.Keys(d.Replaced)), s.state.Attached)
	if err != nil {
		return "", nil, err
	}
	truncatedBy := map[uint32]bool{}
	for _, origin := range origins {
		unlogged := d.Replaced[origin.OID] && !origin.Truncated
		if !unlogged && (!deletes || !s.watcher.taken.Facts[table.OID].SilentTruncates) {
			continue
		}
		switch kept, err := s.keptRows(ctx, origin); {
		case err != nil:
			return "", nil, err
		case kept:
		case unlogged:
			return "the table was rewritten, and may have been unlogged for a while", nil, nil
		default:
			truncatedBy[origin.ChangedBy] = true
		}
	}
	switch xids := slices.Collect(maps.Keys(truncatedBy)); {
	case len(xids) > 1:
		return truncatedSilently, nil, nil
	case len(xids) == 0 || s.truncatedBy[table.OID] == xids[0]:
		return "", nil, nil
	default:
		now, err := query.Flushed(ctx, s.conn)
		return "", &offsets.Truncation{XID: xids[0], Before: now}, err
	}
}

const truncatedSilently = "rows were truncated without an event"

// keptRows reports whether a heap's new file certainly holds all the rows of the old file.
func (s *session) keptRows(ctx context.Context, origin publication.Origin) (bool, error) {
	if origin.Unused && !origin.Truncated {
		return true, nil
	}
	if s.state.Attached == 0 {
		return false, nil
	}
	return origin.KeptRows(ctx, s.conn, s.state.Attached)
}

// closeGap has a table read again, whatever snapshot.mode says: the rows that the stream missed are no old data.
// A table that the role may not read is marked, and read once the role may.
func (s *session) closeGap(ctx context.Context, table *offsets.Table, cause string) error {
	if s.watcher.taken.Facts[table.OID].Readable {
		return s.readAgain(ctx, table, offsets.GapRead, cause)
	}
	s.markMissed(table, table.OID)
	return s.forget(ctx, table)
}

// markMissed notes that a table misses changes, so that it is read when it is back.
func (s *session) markMissed(table *offsets.Table, oid uint32) {
	if table.Coverage == nil {
		table.Coverage = &offsets.Coverage{}
	}
	if table.Coverage.Missed != oid {
		table.Coverage.Missed = oid
		s.state.Touch(table)
	}
}

// cover stores how the stream covers a known table now.
func (s *session) cover(table *offsets.Table) {
	now := s.watcher.taken.Facts[table.OID].Coverage
	if before := table.Coverage; before != nil {
		// A partition is often detached first, and dropped later.
		now.Parent, now.Truncation, now.RenewAt = cmp.Or(now.Parent, before.Parent), before.Truncation, before.RenewAt
		if before.Equal(&now) {
			return
		}
	}
	table.Coverage = &now
	s.state.Touch(table)
}

// noteTruncate remembers that the stream has sent a TRUNCATE of a whole table, which explains the table's new files.
func (s *session) noteTruncate(oid uint32) {
	if s.truncatedBy == nil {
		s.truncatedBy = map[uint32]uint32{}
	}
	if facts := s.watcher.taken.Facts[oid]; facts == nil || !facts.SilentTruncates {
		return
	}
	s.describedRoot = nil
	s.truncatedBy[oid] = s.transaction.XID
	for _, table := range s.captured {
		c := table.Coverage
		if table.OID == oid && c != nil && c.Truncation != nil && c.Truncation.XID == s.transaction.XID {
			c.Truncation = nil
			s.state.Touch(table)
		}
	}
}

// reviewCoverage does what is due once a second. Above all it has a table read again if the stream has passed
// the transaction that gave it new files, and has sent no TRUNCATE.
func (s *session) reviewCoverage(ctx context.Context) error {
	if s.releasing {
		return nil
	}
	if horizon, ok := s.watcher.settled(); ok {
		s.state.Attached = horizon
	}
	for _, table := range s.captured {
		c := table.Coverage
		if table.OID == 0 || c == nil || c.Truncation == nil || s.state.Position.Commit < c.Truncation.Before {
			continue
		}
		if err := s.closeGap(ctx, table, truncatedSilently); err != nil {
			return err
		}
		c.Truncation = nil
		s.state.Touch(table)
	}
	return s.retryReads(ctx)
}
