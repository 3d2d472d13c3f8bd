package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/connector/internal/query"
	"github.com/walpost/walpost/connector/internal/wal"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/offsets"
)

// A table that is attached as a partition brings rows that no event tells of. PostgreSQL 14 also goes on taking it for
// unpublished, and sends none of its changes, for as long as a stream lasts that saw it written before.

// attachment is a table that became a partition some time after it was made.
type attachment struct {
	attachmentID
	// Lineage is the table and its ancestors, and Condition what its rows meet.
	Lineage   []uint32
	Condition string
}

type attachmentID struct {
	OID uint32
	XID string
}

// attachments finds them from the watcher's goroutine, for the loop.
type attachments struct {
	// reported holds what this session has found.
	reported map[attachmentID]bool

	mu sync.Mutex
	// since is a transaction id before which all have been found, and found has those that the loop has yet to take.
	since uint32
	found []attachment
}

// begin goes back as far as the slot does, since one may have been attached while no connector ran. It goes back to
// stored if that is earlier, since the slot may have passed one before the last session saw to it.
func (a *attachments) begin(ctx context.Context, conn *pgx.Conn, slot string, stored uint32) error {
	const sql = `SELECT CASE WHEN $2::xid <> '0'::xid AND age($2) > age(catalog_xmin) THEN $2 ELSE catalog_xmin END
		FROM pg_replication_slots WHERE slot_name = $1`
	a.reported = map[attachmentID]bool{}
	if err := conn.QueryRow(ctx, sql, slot, stored).Scan(&a.since); err != nil {
		return fmt.Errorf("looking up slot %s: %w", slot, err)
	}
	return nil
}

// look reports whether it has found any.
func (a *attachments) look(ctx context.Context, conn *pgx.Conn) (bool, error) {
	// The row of a system column is written when its table is made, and never again.
	const sql = `
		SELECT c.oid, i.xmin::text, ARRAY(SELECT relid::oid FROM pg_partition_ancestors(c.oid)), coalesce(pg_get_partition_constraintdef(c.oid), '')
		FROM pg_inherits i JOIN pg_class c ON c.oid = i.inhrelid JOIN pg_attribute made ON (made.attrelid, made.attnum) = (c.oid, -1)
		WHERE c.relispartition AND NOT i.inhdetachpending AND age(i.xmin) BETWEEN 0 AND age($1::xid) AND NOT made.xmin = i.xmin`
	var (
		next  uint32
		found []attachment
		batch pgx.Batch
	)
	batch.Queue("SELECT pg_snapshot_xmin(pg_current_snapshot())::xid").QueryRow(func(row pgx.Row) error { return row.Scan(&next) })
	batch.Queue(sql, a.since).Query(func(rows pgx.Rows) error {
		var one attachment
		_, err := pgx.ForEachRow(rows, []any{&one.OID, &one.XID, &one.Lineage, &one.Condition}, func() error {
			if !a.reported[one.attachmentID] {
				a.reported[one.attachmentID], found = true, append(found, one)
			}
			one = attachment{}
			return nil
		})
		return err
	})
	if err := conn.SendBatch(ctx, &batch).Close(); err != nil {
		return false, fmt.Errorf("looking for attached partitions: %w", err)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.since, a.found = next, append(a.found, found...)
	return len(found) > 0, nil
}

func (a *attachments) take() []attachment {
	a.mu.Lock()
	defer a.mu.Unlock()
	found := a.found
	a.found = nil
	return found
}

// noteAttachments has the offset say how far they are seen to, unless some are waiting for that.
func (s *session) noteAttachments() {
	a := &s.attachments
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.found) == 0 {
		s.state.Attached = a.since
	}
}

// followAttachments has the rows of attached tables read, where they are not read as those of a new table.
func (s *session) followAttachments(ctx context.Context) error {
	found := slices.DeleteFunc(s.attachments.take(), func(a attachment) bool {
		_, done := s.memory.attached.Load(a.attachmentID)
		return done || len(a.Lineage) == 0
	})
	if len(found) == 0 {
		return nil
	}
	latest, err := s.watcher.latest(ctx, s.conn)
	if err != nil {
		return err
	}
	if err := s.reconcile(ctx, latest); err != nil {
		return err
	}
	now, err := query.Flushed(ctx, s.conn)
	if err != nil {
		return err
	}
	forgetful := postgres.Version(s.conn.PgConn()) < 15
	for _, a := range found {
		tables, err := s.capturedOf(ctx, a)
		if err != nil {
			return err
		}
		for _, table := range tables {
			// Under its own name it is a new table, unless the stream fails it.
			if forgetful || slices.Contains(a.Lineage[1:], table.OID) {
				if err := s.readAttached(ctx, table, a, now); err != nil {
					return err
				}
			}
		}
		if forgetful && len(tables) > 0 {
			s.memory.renewAt = now
		}
		s.batch.OnCommit(func() { s.memory.attached.Store(a.attachmentID, true) })
	}
	return nil
}

// capturedOf returns the tables under whose names the rows of an attachment are published.
func (s *session) capturedOf(ctx context.Context, a attachment) ([]*offsets.Table, error) {
	var tree []uint32
	if err := s.conn.QueryRow(ctx, "SELECT ARRAY(SELECT oid FROM pg_class WHERE "+query.InTree("oid")+")", a.OID).Scan(&tree); err != nil {
		return nil, fmt.Errorf("listing the partitions of an attached table: %w", err)
	}
	return slices.DeleteFunc(slices.Clone(s.captured), func(t *offsets.Table) bool {
		return !slices.Contains(a.Lineage, t.OID) && !slices.Contains(tree, t.OID)
	}), nil
}

func (s *session) readAttached(ctx context.Context, table *offsets.Table, a attachment, now offsets.LSN) error {
	wanted, err := s.cfg.ReadsUnasked(table.Schema, table.Name)
	if err != nil {
		return err
	}
	source, err := s.catalog.Current(ctx, s.conn, table.OID)
	if errors.Is(err, catalog.ErrNoTable) {
		return nil
	} else if err != nil {
		return err
	}
	if _, overridden := s.cfg.Snapshot.Overrides[table.String()]; !wanted || overridden || len(source.RowKey) == 0 || hasRoom(table) != nil {
		s.log.Warn("a partition was attached, and no events are sent for the rows that it has by now; `walpost snapshot FILE TABLE --blocking` publishes them",
			"table", table.String())
		return nil
	}
	backfill := offsets.Backfill{Reading: offsets.Reading{Signal: "walpost-attach"}, From: now}
	if slices.Contains(a.Lineage[1:], table.OID) {
		backfill.Filter = a.Condition
	}
	s.log.Info("reading the rows of a partition that was attached", "table", table.String(), "where", backfill.Filter)
	s.backfills.Add(table, backfill)
	return s.backfills.Started(ctx, backfill.Signal)
}

// renewStream ends a stream of PostgreSQL 14 once it has passed an attachment. The next one sends that table's changes,
// and no rows are read until then.
func (s *session) renewStream() error {
	if at := s.memory.renewAt; s.began < at && at <= s.state.Position.Commit && s.stream != nil {
		return fmt.Errorf("PostgreSQL 14 needs a new stream to send the changes of an attached partition; %w", wal.ErrMoved)
	}
	return nil
}
