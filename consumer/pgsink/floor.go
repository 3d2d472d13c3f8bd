package pgsink

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/failpoint"
)

// settleFloors applies the floors whose ends the sink has passed, in this copy and in the others.
func (s *session) settleFloors(ctx context.Context) error {
	// A copy that stands by leaves them to the one that works: were it to freeze with the lock, nobody would succeed it.
	if len(s.floors) == 0 || !s.positions.claimed() {
		return nil
	}
	stored := map[partition]int64{}
	var id partition
	var next int64
	rows, _ := s.db.conn.Query(ctx, "SELECT topic, partition, next_offset FROM "+s.books.positions+" WHERE sink = $1", s.cfg.Name)
	if _, err := pgx.ForEachRow(rows, []any{&id.topic, &id.number, &next}, func() error { stored[id] = next; return nil }); err != nil {
		return err
	}
	var waiting []envelope.Floor
	var due []change
	for _, floor := range s.floors {
		t, err := s.table(ctx, tableName{floor.Topic, floor.Schema, floor.Name}, envelope.Origin{})
		if err != nil {
			return err
		}
		op, wanted := envelope.OpTruncate, t.Truncate != config.TruncateIgnore
		if floor.Cause != envelope.FloorTruncate {
			op, wanted = envelope.OpRead, t.Write == config.WriteUpsert && t.Delete != config.DeleteIgnore
		}
		passed := t.id != 0
		for number, end := range floor.Ends {
			passed = passed && stored[partition{floor.Topic, int32(number)}] >= end
		}
		switch at := (envelope.Position{Topic: floor.Topic, Partition: -1, Offset: -1}); {
		case !wanted || t.signal:
		case passed:
			due = append(due, change{table: t, event: &envelope.Event{Op: op, Version: floor.Version, Record: envelope.Record{Position: at}}})
		default:
			waiting = append(waiting, floor)
		}
	}
	if s.floors = waiting; len(due) == 0 {
		return nil
	}
	if err := s.begin(ctx, due, true); err != nil {
		return err
	}
	s.db.queue(s.books.holdPositions())
	if err := s.db.flush(ctx); err != nil {
		return err
	}
	failpoint.FloorDue.Reach()
	if err := s.raiseFloors(ctx, due); err != nil {
		return err
	}
	s.db.queue("COMMIT")
	return s.db.flush(ctx)
}

// raiseFloors removes the rows below each event's version. The events are truncates, or OpRead for a snapshot.
// All tables go in one statement, as in the TRUNCATE at the source, so that foreign keys among them hold.
func (s *session) raiseFloors(ctx context.Context, floors []change) error {
	removals := map[*table]string{}
	for _, c := range floors {
		t, floor := c.table, versionOf(c.event)
		if floor.Compare(t.floor) <= 0 {
			continue
		}
		if c.event.Op == envelope.OpTruncate && t.Truncate == config.TruncateFail {
			return fmt.Errorf("%[1]s.%[2]s was truncated at the source. Set truncate.mode, or tables.%[1]s.%[2]s.truncate.mode, "+
				"to apply, which does the same to %[3]s, or to ignore, which keeps its rows", t.schema, t.name, t.target)
		}
		t.floor = floor
		version := fmt.Sprintf("(%d, %d)", int64(floor.Commit), int64(floor.Change))
		s.db.queue(fmt.Sprintf("UPDATE %s SET (floor_commit, floor_change) = %s WHERE id = %d", s.books.tables, version, t.id))
		s.db.queue(fmt.Sprintf("DELETE FROM %s WHERE table_id = %d AND (version_commit, version_change) < %s", s.books.absent, t.id, version))
		below := " WHERE (" + storedVersion + ") < " + version
		switch {
		case t.Write != config.WriteUpsert:
			if err := s.db.insert(ctx, insertion{table: t.target, names: factNames, types: factCasts, count: 1, suffix: onConflict(t),
				write: func(w valueWriter, _ int) error { addFacts(w, nil, c.event); return nil }}); err != nil {
				return err
			}
		case t.Delete == config.DeleteSoft:
			removals[t] = "UPDATE " + t.target + " t SET " + config.DeletedColumn + " = true, (" + versionColumns + ") = " + version + below + " AND " + config.DeletedColumn + " IS NOT TRUE"
		default:
			removals[t] = "DELETE FROM " + t.target + " t" + below
		}
		s.log.Info("removing older rows", "table", s.db.readable(t.target), "cause", map[envelope.Op]string{envelope.OpTruncate: "truncate", envelope.OpRead: "snapshot"}[c.event.Op])
	}
	var parts []string
	for t, removal := range removals {
		parts = append(parts, fmt.Sprintf("t%d AS (%s)", t.id, removal))
	}
	if len(parts) > 0 {
		s.db.queue("WITH " + strings.Join(parts, ", ") + " SELECT")
	}
	return nil
}
