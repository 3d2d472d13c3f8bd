package pgsink

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/failpoint"
	"github.com/walpost/walpost/internal/postgres"
)

// waitingFloor is a floor that waits for the positions to pass its ends.
type waitingFloor struct {
	envelope.Floor
	// answers has the IDs of the requests that the floor answers, or that a floor answered which it has replaced.
	answers []string
}

// floors has the waiting floors of each topic, in the order of the control topic.
type floors map[string][]waitingFloor

// add lets a table's snapshot replace an earlier one, as compaction would. The connector may have taken the later
// snapshot because the topic has lost rows of the earlier.
func (f floors) add(floor envelope.Floor) {
	next := waitingFloor{floor, []string{floor.Request}}
	kept := slices.DeleteFunc(f[floor.Topic], func(old waitingFloor) bool {
		replaced := floor.Cause != envelope.FloorTruncate && old.Cause == floor.Cause &&
			old.Schema == floor.Schema && old.Name == floor.Name
		if replaced && old.TopicID == floor.TopicID && old.Version.Compare(floor.Version) <= 0 {
			next.answers = append(next.answers, old.answers...)
		}
		return replaced
	})
	f[floor.Topic] = append(kept, next)
}

// answered reports whether the floor that ends a rebuild has been heard.
func (f floors) answered(r rebuild) bool {
	return slices.ContainsFunc(f[r.topic], func(floor waitingFloor) bool {
		return slices.Contains(floor.answers, r.request)
	})
}

// covers reports whether a delete is one that the connector has sent for a snapshot whose floor removes the row too.
func (f floors) covers(e *envelope.Event) bool {
	return len(f) > 0 && e.Missed() == envelope.MissedSnapshot &&
		slices.ContainsFunc(f[e.Record.Topic], func(floor waitingFloor) bool {
			return floor.Cause == envelope.FloorSnapshot && floor.Version.Compare(e.Version) >= 0
		})
}

func (f floors) highest(topic string) (highest envelope.Version) {
	for _, floor := range f[topic] {
		highest = later(highest, floor.Version)
	}
	return highest
}

// passedBy reports whether the positions in the floor's partitions are all at or beyond its ends.
func (f waitingFloor) passedBy(rows []storedPosition) bool {
	next := make([]int64, len(f.Ends))
	for _, row := range rows {
		if f.TopicID != "" && row.topicID != "" && f.TopicID != row.topicID {
			return false
		}
		next[row.number] = max(row.next, 0)
	}
	for number, end := range f.Ends {
		if next[number] < end {
			return false
		}
	}
	return true
}

// floorRound is one pass over the waiting floors.
type floorRound struct {
	positions map[string][]storedPosition
	applied   map[int32]envelope.Version // the floor of each table
	rebuilds  map[string]rebuild
	due       []dueFloor
}

// dueFloor is a floor whose ends the positions have passed.
type dueFloor struct {
	waitingFloor
	positions []storedPosition
	// change has no table if the floor removes nothing, and ends is nil unless the floor ends a rebuild.
	change change
	ends   *rebuild
}

func (s *session) beginFloorRound(ctx context.Context) (*floorRound, error) {
	round := &floorRound{positions: map[string][]storedPosition{}, applied: map[int32]envelope.Version{}}
	positions, err := s.books.readPositions(ctx, s.db.conn)
	if err != nil {
		return nil, err
	}
	for _, row := range positions {
		round.positions[row.topic] = append(round.positions[row.topic], row)
	}
	var id int32
	var floor envelope.Version
	rows, _ := s.db.conn.Query(ctx,
		"SELECT id, floor_commit, floor_change FROM "+s.books.tables+" WHERE sink = $1", s.cfg.Name)
	if _, err := pgx.ForEachRow(rows, []any{&id, &floor.Commit, &floor.Change}, func() error {
		round.applied[id] = floor
		return nil
	}); err != nil {
		return nil, err
	}
	// A position passes lost records only together with the rebuild for them, so the rebuilds are read last.
	round.rebuilds, err = s.books.readRebuilds(ctx, s.db.conn)
	return round, err
}

// judge adds a floor to the round if it is due, and reports whether the floor must go on waiting.
//
// A snapshot's floor removes the rows that the snapshot has not renewed, so the sink must have applied every row of the
// snapshot. Once records have been lost or skipped, that is certain only of a snapshot asked for afterwards.
func (s *session) judge(ctx context.Context, round *floorRound, floor waitingFloor) (waits bool, _ error) {
	t, err := s.table(ctx, tableName{floor.Topic, floor.Schema, floor.Name}, envelope.Origin{})
	if err != nil {
		return false, err
	}
	op, wanted := envelope.OpTruncate, t.Truncate != config.TruncateIgnore
	if floor.Cause != envelope.FloorTruncate {
		op, wanted = envelope.OpRead, t.Write == config.WriteUpsert && t.Delete != config.DeleteIgnore
	}
	if op == envelope.OpTruncate && !wanted {
		return false, s.ignoreTruncate(ctx, t, floor.Version)
	}
	wanted = wanted && !t.signal && floor.Version.Compare(round.applied[t.id]) > 0
	rows := slices.DeleteFunc(slices.Clone(round.positions[floor.Topic]), func(row storedPosition) bool {
		return int(row.number) >= len(floor.Ends) // It is newer than the floor, or of a topic that is gone.
	})
	r, rebuilding := round.rebuilds[floor.Topic]
	answers := rebuilding && slices.Contains(floor.answers, r.request)
	skipped := slices.ContainsFunc(rows, func(row storedPosition) bool { return row.skipped })
	switch {
	case !wanted && !answers:
		return false, nil
	case t.id == 0 || !floor.passedBy(rows), op == envelope.OpRead && rebuilding && !answers:
		return true, nil
	case op == envelope.OpRead && !answers && skipped:
		cause := "the sink has skipped records of topic " + floor.Topic + ", which may be rows of its last snapshot"
		return true, s.openRebuild(ctx, rebuild{topic: floor.Topic, cause: cause})
	}
	d := dueFloor{waitingFloor: floor, positions: rows}
	if wanted {
		record := envelope.Record{Position: envelope.Position{Topic: floor.Topic, Partition: -1, Offset: -1}}
		d.change = change{table: t, event: &envelope.Event{Op: op, Version: floor.Version, Record: record}}
	}
	if answers {
		d.ends = &r
	}
	round.due = append(round.due, d)
	return false, nil
}

// ignoreTruncate notes the rows that truncate.mode=ignore keeps, so that no later snapshot takes them for deleted.
func (s *session) ignoreTruncate(ctx context.Context, t *table, version envelope.Version) error {
	s.recovery.keeps[t] = true
	_, err := s.db.conn.Exec(ctx, "UPDATE "+s.books.tables+" SET (kept_commit, kept_change) = ($2, $3) "+
		"WHERE id = $1 AND (kept_commit, kept_change) < ($2, $3)", t.id, version.Commit, version.Change)
	return err
}

// confirmFloors puts those snapshots' floors back whose positions are in logs that are gone, as positions may be until
// their partitions are claimed. It returns what the other floors do.
func (s *session) confirmFloors(ctx context.Context, due []dueFloor) (changes []change, ended []rebuild, _ error) {
	var rows []storedPosition
	for _, d := range due {
		if d.Cause != envelope.FloorTruncate {
			rows = append(rows, d.positions...)
		}
	}
	var facts topicFacts
	if len(rows) > 0 {
		var err error
		if facts, err = s.positions.examine(ctx, rows); err != nil {
			return nil, nil, err
		}
	}
	doubtful := func(row storedPosition) bool {
		kind := facts.assess(row, 0).kind
		return facts.require(row.partition) != nil || kind == remade || kind == setBack
	}
	for _, d := range due {
		if d.Cause != envelope.FloorTruncate && slices.ContainsFunc(d.positions, doubtful) {
			s.floors[d.Topic] = append(s.floors[d.Topic], d.waitingFloor)
			continue
		}
		if d.change.table != nil {
			changes = append(changes, d.change)
		}
		if d.ends != nil {
			ended = append(ended, *d.ends)
		}
	}
	return changes, ended, nil
}

// settleFloors applies the floors whose ends the sink has passed, in this copy and in the others.
func (s *session) settleFloors(ctx context.Context) error {
	// A copy that stands by leaves them to the one that works: were it to freeze with the lock, nobody would succeed it.
	if len(s.floors) == 0 || !s.positions.claimed() {
		return nil
	}
	round, err := s.beginFloorRound(ctx)
	if err != nil {
		return err
	}
	for topic, all := range s.floors {
		var waiting []waitingFloor
		for _, floor := range all {
			if waits, err := s.judge(ctx, round, floor); err != nil {
				return err
			} else if waits {
				waiting = append(waiting, floor)
			}
		}
		if s.floors[topic] = waiting; len(waiting) == 0 {
			delete(s.floors, topic)
		}
	}
	due, ended, err := s.confirmFloors(ctx, round.due)
	if err != nil || len(due) == 0 && len(ended) == 0 {
		return err
	}
	return s.commitFloors(ctx, due, ended)
}

func (s *session) commitFloors(ctx context.Context, due []change, ended []rebuild) error {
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
	for _, r := range ended {
		if r.cause == lackingCause { // The read has not found these keys, and a floor may not have removed them.
			s.db.queue(fmt.Sprintf(`UPDATE %s a SET lacks = NULL FROM %s t JOIN %s r USING (sink, topic)
				WHERE a.table_id = t.id AND r.request = %s AND a.lacks IS NOT NULL AND a.since <= r.complete_at`,
				s.books.absent, s.books.tables, s.books.rebuilds, postgres.Literal(r.request)))
		}
		s.db.queue(s.books.closeRebuild(r))
		// A rebuild that has been renewed meanwhile is still there, and its partitions stay marked.
		s.db.queue(fmt.Sprintf(`UPDATE %s p SET skipped = false WHERE sink = %s AND topic = %s
			AND NOT EXISTS (SELECT FROM %s r WHERE (r.sink, r.topic) = (p.sink, p.topic))`,
			s.books.positions, s.books.sink, postgres.Literal(r.topic), s.books.rebuilds))
	}
	s.db.queue("COMMIT")
	if err := s.db.flush(ctx); err != nil {
		return err
	}
	for _, r := range ended {
		s.log.Info("table rebuilt", "topic", r.topic)
		s.recovery.lookNow()
	}
	return nil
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
		if t.Truncate == config.TruncateIgnore {
			below += fmt.Sprintf(" AND (%s) >= (SELECT kept_commit, kept_change FROM %s WHERE id = %d)",
				storedVersion, s.books.tables, t.id)
		}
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
