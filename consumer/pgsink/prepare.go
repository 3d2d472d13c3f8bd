package pgsink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/walpost/walpost/consumer"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/retry"
)

// change is an event with the means to write it.
type change struct {
	event *envelope.Event
	table *table
	// row is for the row that the event carries, and key for the row that identifies it. Either may be nil.
	row, key *plan
}

// misfit says that a target table must be altered before an event can be written to it.
type misfit struct {
	table        *table
	problem, sql string
}

func (m *misfit) Error() string {
	return fmt.Sprintf("table %s: %s; run on the target: %s", m.table.target, m.problem, m.sql)
}

// stop is where a partition waits for its table to be altered.
type stop struct {
	event envelope.Event
	epoch int64
}

const checkStoppedInterval = 2 * time.Second

// prepare makes the target's tables fit a batch. A partition in which an event does not fit stops at that event,
// and batch.Next is changed to say so. Its table's other partitions go on until they come to the same change,
// so that whatever has the old shape is applied before the table gets the new.
func (s *session) prepare(ctx context.Context, batch *consumer.Batch) ([]change, error) {
	for id, stop := range s.stopped {
		if s.positions.claimOn(id).epoch != stop.epoch {
			delete(s.stopped, id)
		}
	}
	changes := make([]change, 0, len(batch.Events))
	var last *table
	for i := range batch.Events {
		e := &batch.Events[i]
		if len(s.stopped) > 0 && s.stopped[partitionOf(e.Record.Position)].epoch != 0 {
			continue
		}
		c, err := s.change(ctx, e, last)
		if err == nil {
			if c.table != nil {
				changes, last = append(changes, c), c.table
			}
			continue
		}
		m, ok := errors.AsType[*misfit](err)
		if !ok {
			return nil, err
		}
		s.watch.tableStopped(s.db.readable(m.Error()))
		if !m.table.reported {
			s.log.Error("table stopped", "table", s.db.readable(m.table.target), "cause", m.problem, "run", s.db.readable(m.sql))
			m.table.reported = true
		}
		if s.cfg.TransactionTopic != "" {
			return nil, s.awaitFit(ctx, e)
		}
		id := partitionOf(e.Record.Position)
		s.stopped[id] = stop{*e, s.positions.claimOn(id).epoch}
	}
	batch.Next = slices.DeleteFunc(batch.Next, func(next envelope.Position) bool {
		stop, stopped := s.stopped[partitionOf(next)]
		return stopped && s.positions.claimOn(partitionOf(next)).next == stop.event.Record.Offset
	})
	for i, next := range batch.Next {
		if stop, stopped := s.stopped[partitionOf(next)]; stopped {
			batch.Next[i] = stop.event.Record.Position
		}
	}
	return changes, nil
}

// change returns a change without a table for an event that needs no write.
func (s *session) change(ctx context.Context, e *envelope.Event, t *table) (c change, err error) {
	if e.Op == envelope.OpMessage {
		return c, nil
	}
	// The floor of a truncate does what truncate.mode asks for, and a key that has moved still has its row.
	if missed := e.Missed(); missed == envelope.MissedTruncate || missed == envelope.MissedMoved {
		return c, nil
	}
	if t == nil || t.tableName != (tableName{e.Record.Topic, e.Origin.Schema, e.Origin.Table}) {
		if t, err = s.tableOf(ctx, e); err != nil {
			return c, err
		}
	}
	switch {
	case t.signal, e.Op == envelope.OpDelete && t.Delete == config.DeleteIgnore:
		return c, nil
	case e.Op == envelope.OpDelete && t.Write == config.WriteUpsert && s.floors.covers(e):
		return c, nil // Floors remove the rows of several tables at once, which keeps foreign keys whole.
	case e.Op == envelope.OpDelete && t.Write == config.WriteUpsert && s.recovery.keeps[t] && e.Missed() != "":
		return c, nil // The row may be one that an ignored truncate has left, which only a floor can tell.
	case e.Op == envelope.OpTruncate:
		if err := s.open(ctx, t); err != nil || t.id == 0 {
			return c, err
		}
		if t.Truncate == config.TruncateIgnore {
			return c, s.ignoreTruncate(ctx, t, versionOf(e))
		}
		return change{event: e, table: t}, nil
	case e.Tombstone && t.Write != config.WriteUpsert && e.Record.Offset > 0 && e.Record.Offset == s.positions.claimOn(partitionOf(e.Record.Position)).first:
		return c, nil // The last owner of the partition has written the delete just before it.
	}

	if e.Tombstone {
		if err := s.open(ctx, t); err != nil || t.id == 0 {
			return c, err // Without a table there is nothing to delete.
		}
	}
	c = change{event: e, table: t}
	if row := e.After; row.Len() > 0 {
		c.row, err = s.plan(ctx, t, e, row, true)
	} else if e.Before.Len() > 0 && (t.id == 0 || !t.keyIn(e.Key)) {
		c.row, err = s.plan(ctx, t, e, e.Before, true)
	}
	if c.key = c.row; err == nil && e.Key.Len() > 0 && (len(t.Key) == 0 || t.keyIn(e.Key)) {
		c.key, err = s.plan(ctx, t, e, e.Key, false)
	}
	return c, err
}

// fits reports whether an event that was a misfit can be written now.
func (s *session) fits(ctx context.Context, e *envelope.Event) (bool, error) {
	_, err := s.change(ctx, e, nil)
	if _, still := errors.AsType[*misfit](err); still {
		return false, nil
	}
	return err == nil, err
}

func (s *session) checkStopped(ctx context.Context) error {
	if time.Now().Before(s.nextCheck) {
		return nil
	}
	s.nextCheck = time.Now().Add(checkStoppedInterval)
	for _, stop := range s.stopped {
		if fits, err := s.fits(ctx, &stop.event); err != nil {
			return err
		} else if fits {
			s.log.Info("table resumed", "topic", stop.event.Record.Topic)
			return errResume
		}
	}
	return nil
}

// awaitFit stops the whole sink, since no table may get ahead of the others.
func (s *session) awaitFit(ctx context.Context, e *envelope.Event) error {
	if err := s.db.rollback(ctx); err != nil {
		return err
	}
	clear(s.tables) // What was altered may have been rolled back.
	for {
		if fits, err := s.fits(ctx, e); err != nil {
			return err
		} else if fits {
			s.log.Info("table resumed", "topic", e.Record.Topic)
			return errResume
		}
		if err := retry.Sleep(ctx, checkStoppedInterval); err != nil {
			return err
		}
	}
}
