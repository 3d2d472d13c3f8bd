package session

import (
	"context"
	"errors"
	"slices"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/connector/internal/query"
	"github.com/walpost/walpost/offsets"
)

// readAgain schedules a read of a whole table that ends with a floor. A table with a key gets a backfill, which starts
// when the stream reaches the present end of the log. Any other table gets a snapshot. The floor and the outcome carry
// id. The caller decides whether the user's settings allow the read.
func (s *session) readAgain(ctx context.Context, table *offsets.Table, id, cause string) error {
	source, err := s.catalog.Current(ctx, s.conn, table.OID)
	if errors.Is(err, catalog.ErrNoTable) {
		return nil
	} else if err != nil {
		return err
	}
	now, err := query.Flushed(ctx, s.conn)
	if err != nil {
		return err
	}
	s.log.Info("reading a table again", "table", table.String(), "cause", cause)
	s.state.Touch(table)
	reading := offsets.Reading{Signal: id, Floor: true}
	if _, overridden := s.cfg.Snapshot.Overrides[table.String()]; overridden || len(source.RowKey) == 0 {
		// A snapshot that is already waiting may have been exported before the cause arose, so it does not count.
		table.Snapshots = append(table.Snapshots, &offsets.Snapshot{Reading: reading})
		s.snapshotDue = true
		return nil
	}
	waiting := slices.IndexFunc(table.Backfills, func(b *offsets.Backfill) bool {
		return b.Reading == reading && b.Filter == "" && b.Surrogate == ""
	})
	if waiting >= 0 {
		table.Backfills[waiting].From = now
		return nil
	}
	s.backfills.Add(table, offsets.Backfill{Reading: reading, From: now})
	return s.backfills.Started(ctx, id)
}
