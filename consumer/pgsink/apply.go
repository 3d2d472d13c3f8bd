package pgsink

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/walpost/walpost/consumer"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/failpoint"
	"github.com/walpost/walpost/internal/postgres"
)

// applyEach commits changes with their positions. If the target refuses them it commits them by halves,
// until the record at fault stands alone.
func (s *session) applyEach(ctx context.Context, changes []change, next []envelope.Position) error {
	err := s.apply(ctx, changes, next, applyOptions{})
	if err == nil || !refusedData(err) || len(changes) == 0 {
		return err
	}
	if err := s.db.rollback(ctx); err != nil {
		return err
	}
	if len(changes) == 1 {
		if err := s.reject(ctx, changes[0].table, changes[0].event, err); err != nil {
			return err
		}
		return s.apply(ctx, nil, next, applyOptions{})
	}
	first, second := changes[:len(changes)/2], changes[len(changes)/2:]
	var middle []envelope.Position
	for _, c := range slices.Backward(first) {
		if at := c.event.Record.Position; !slices.ContainsFunc(middle, func(p envelope.Position) bool { return partitionOf(p) == partitionOf(at) }) {
			at.Offset++
			middle = append(middle, at)
		}
	}
	if err := s.applyEach(ctx, first, middle); err != nil {
		return err
	}
	return s.applyEach(ctx, second, next)
}

func (s *session) reject(ctx context.Context, t *table, e *envelope.Event, err error) error {
	if p, ok := errors.AsType[*poison](err); ok {
		err = p.cause
	}
	return s.dead.reject(ctx, &e.Record, fmt.Errorf("table %s: %w", t.target, err))
}

// applyWhole commits whole transactions of the source together. They are reduced like any other batch
// unless the target has constraints, which need the source's order of writes.
func (s *session) applyWhole(ctx context.Context, changes []change, batch *consumer.Batch) error {
	options := applyOptions{partial: batch.Partial, inOrder: slices.ContainsFunc(changes, func(c change) bool { return c.table.constrained })}
	continued := s.db.inTransaction()
	err := s.apply(ctx, changes, batch.Next, options)
	if err != nil && refusedData(err) && !options.inOrder && !continued {
		// In order, each statement has one record to blame.
		if options.inOrder, err = true, s.db.rollback(ctx); err == nil {
			err = s.apply(ctx, changes, batch.Next, options)
		}
	}
	if p, ok := errors.AsType[*poison](err); ok {
		i := slices.IndexFunc(changes, func(c change) bool { return c.event == p.event })
		if p.event.Op == envelope.OpRead && postgres.Code(p.cause) == foreignKeyViolation {
			err = fmt.Errorf("%w; a snapshot's rows come in no order, so add foreign keys after it, or let the sink's role SET session_replication_role", p.cause)
		}
		return s.reject(ctx, changes[i].table, p.event, err)
	}
	if err != nil && refusedData(err) && len(changes) > 0 {
		return fmt.Errorf("the target refused the transactions from %s on: %w", changes[0].event.Record.Position, err)
	}
	return err
}

const foreignKeyViolation = "23503"

// backlogFrom is the size of a batch that shows the sink to be behind. Its commit does not wait for the disk, just as
// those of PostgreSQL's own subscriptions do not: a crash that loses the rows loses their positions too.
const backlogFrom = 4096

type applyOptions struct {
	inOrder bool
	// partial leaves the transaction open for the next batch.
	partial bool
}

func (s *session) apply(ctx context.Context, changes []change, next []envelope.Position, options applyOptions) error {
	if len(changes) == 0 && len(next) == 0 && (options.partial || !s.db.inTransaction()) {
		return nil
	}
	// A key that is not the record's, or has several spellings, may be in any partition, and so with any instance.
	alone := slices.ContainsFunc(changes, func(c change) bool {
		return c.event.Op == envelope.OpTruncate || len(c.table.Key) > 0 && c.key == c.row || c.key.scattered()
	})
	if slices.ContainsFunc(next, func(p envelope.Position) bool { return s.positions.claimOn(partitionOf(p)).next <= 0 }) {
		if err := s.forgetPruned(ctx); err != nil {
			return err
		}
	}
	if err := s.begin(ctx, changes, alone); err != nil {
		return err
	}
	if len(changes) >= backlogFrom {
		s.db.queue("SET LOCAL synchronous_commit = off")
	}
	if options.partial { // The positions move at the end.
		s.db.queue(s.books.holdPositions())
	}
	moved, err := s.positions.advance(ctx, s.db, next, changes)
	if err != nil {
		return err
	}
	if err := s.db.flush(ctx); err != nil {
		return err
	}
	if err := moved(); err != nil {
		return err
	}
	failpoint.PositionsMoved.Reach()
	if err := s.write(ctx, changes, options.inOrder); err != nil {
		return err
	}
	failpoint.RowsPrepared.Reach()
	if !options.partial {
		s.db.queue("COMMIT")
	}
	if err := s.db.flush(ctx); err != nil {
		return err
	}
	failpoint.RowsCommitted.Reach()
	s.positions.note(next)
	return nil
}

// begin queues the start of a transaction, and the reading of what other copies may have changed.
func (s *session) begin(ctx context.Context, changes []change, alone bool) error {
	if !s.db.inTransaction() {
		s.db.queue("BEGIN")
		s.db.queue("SET CONSTRAINTS ALL DEFERRED")
	}
	s.db.queue(s.books.lockSQL(alone))
	tables := map[uint32][]*table{} // Several source tables share a target if they share a topic.
	r := newRows("int4")
	var last *table
	for i := range changes {
		if t := changes[i].table; t != last && !slices.Contains(tables[uint32(t.id)], t) {
			tables[uint32(t.id)] = append(tables[uint32(t.id)], t)
			addInt(r, nil, int64(t.id))
		}
		last = changes[i].table
	}
	return s.db.queueRows(ctx, r, func(source string) string {
		return "SELECT id, floor_commit, floor_change, EXISTS (SELECT FROM " + s.books.absent + " WHERE table_id = t.id OFFSET 0), " +
			"pruned_commit, pruned_change, (extract(epoch FROM pruned_at) * 1000)::int8 FROM " + s.books.tables + " t, " + source + " WHERE t.id = s.c0"
	}, func(values [][]byte) {
		for _, t := range tables[binary.BigEndian.Uint32(values[0])] {
			t.floor, t.hasAbsent = versionAt(values[1:]), values[3][0] != 0
			t.pruned.version, t.pruned.at = versionAt(values[4:]), time.UnixMilli(int64At(values[6]))
		}
	})
}

func (s *session) write(ctx context.Context, changes []change, inOrder bool) (err error) {
	kind := func(c change) envelope.Op {
		if op := c.event.Op; op == envelope.OpTruncate || op == envelope.OpRead && inOrder && c.table.hasForeignKeys {
			return op
		}
		return 0
	}
	if slices.ContainsFunc(changes, lacksConfiguredKey) {
		changes = slices.DeleteFunc(slices.Clone(changes), lacksConfiguredKey)
	}
	for len(changes) > 0 && err == nil {
		first := kind(changes[0])
		n := slices.IndexFunc(changes, func(c change) bool { return kind(c) != first })
		if n < 0 {
			n = len(changes)
		}
		switch {
		case first == envelope.OpRead:
			err = s.writeSnapshot(ctx, changes[:n])
		case first == envelope.OpTruncate:
			err = s.raiseFloors(ctx, changes[:n])
		case inOrder:
			err = s.writeInOrder(ctx, changes[:n])
		default:
			err = s.writeReduced(ctx, changes[:n])
		}
		changes = changes[n:]
	}
	if postgres.Code(err) == postgres.InsufficientPrivilege {
		return fmt.Errorf("%w; the sink's role needs SELECT, INSERT, UPDATE and DELETE on its tables, and BYPASSRLS where they have row security", err)
	}
	return err
}

// lacksConfiguredKey reports whether c is the delete of a stale key, whose record has no value for the table's
// configured key. The floor that follows removes the row.
func lacksConfiguredKey(c change) bool {
	return len(c.table.Key) > 0 && c.table.Write == config.WriteUpsert && c.event.Missed() != "" && !c.table.keyIn(c.event.Key)
}

// writeSnapshot turns foreign keys off if the role may, as PostgreSQL's own replication does:
// a snapshot's rows come in no order.
func (s *session) writeSnapshot(ctx context.Context, changes []change) error {
	const setRole = "DO $$BEGIN SET LOCAL session_replication_role TO %s; EXCEPTION WHEN insufficient_privilege THEN NULL; END$$"
	s.db.queue(fmt.Sprintf(setRole, "replica"))
	err := s.writeInOrder(ctx, changes)
	s.db.queue(fmt.Sprintf(setRole, "DEFAULT"))
	return err
}

func byTable(changes []change) (tables []*table, groups map[*table][]*change) {
	groups = map[*table][]*change{}
	for start, end := 0, 0; start < len(changes); start = end {
		t := changes[start].table
		group, known := groups[t]
		if !known {
			tables = append(tables, t)
		}
		for ; end < len(changes) && changes[end].table == t; end++ {
			group = append(group, &changes[end])
		}
		groups[t] = group
	}
	return tables, groups
}

func (s *session) writeReduced(ctx context.Context, changes []change) error {
	tables, groups := byTable(changes)
	for _, t := range tables {
		group := groups[t]
		if t.Write != config.WriteUpsert {
			if err := s.appendHistory(ctx, group); err != nil {
				return err
			}
			continue
		}
		for len(group) > 0 {
			n, p := sameShape(group)
			if err := s.upsert(ctx, group[:n], p); err != nil {
				return err
			}
			group = group[n:]
		}
	}
	return nil
}

// sameShape returns how many of the first changes have one key and, deletes aside, one plan.
func sameShape(changes []*change) (n int, p *plan) {
	first := changes[0].key
	for n, c := range changes {
		otherKey := c.key != first && (c.key == nil || first == nil || c.key.keySQL != first.keySQL)
		if otherKey || c.event.Op != envelope.OpDelete && p != nil && c.row != p {
			return n, p
		}
		if c.event.Op != envelope.OpDelete {
			p = c.row
		}
	}
	return len(changes), p
}

// writeInOrder makes a statement of each change.
func (s *session) writeInOrder(ctx context.Context, changes []change) (err error) {
	tables, groups := byTable(changes)
	sets := map[*table]*keySet{}
	steps := make(map[*change]step, len(changes))
	for _, t := range tables {
		if t.Write != config.WriteUpsert {
			continue
		}
		sets[t] = s.newKeySet(t, len(groups[t]))
		for _, c := range groups[t] {
			if steps[c], err = sets[t].step(c); err != nil {
				return err
			}
		}
		if err := sets[t].probe(ctx); err != nil {
			return err
		}
		for _, c := range groups[t] {
			steps[c] = sets[t].spellings.resolve(steps[c])
		}
	}
	for i := 0; i < len(changes) && err == nil; i++ {
		c := &changes[i]
		k, st := sets[c.table], steps[c]
		if k == nil {
			err = s.appendHistory(ctx, []*change{c})
			continue
		}
		var next step
		if i+1 < len(changes) {
			next = steps[&changes[i+1]]
		}
		err = k.writeStep(ctx, st, next)
	}
	return err
}

// writeStep writes one change. A delete that begins a change of key looks ahead to the create in next.
func (k *keySet) writeStep(ctx context.Context, st, next step) error {
	if k.movable(st, next) {
		if st.entry == next.entry {
			return nil // The target stores both keys alike, so the create is an update.
		}
		if err := k.move(ctx, st.entry, next.entry, st.event); err != nil {
			return err
		}
	}
	k.reduce(st)
	if st.old != nil {
		if err := k.write(ctx, st.row, st.old); err != nil {
			return err
		}
	}
	return k.write(ctx, st.row, st.entry)
}

// movable reports whether two steps are the delete and the create of one change of key, and can be one update.
func (k *keySet) movable(from, to step) bool {
	if from.event.Op != envelope.OpDelete || to.entry == nil || to.table != k.table || to.event.Op != envelope.OpCreate ||
		from.event.Record.Header(envelope.HeaderNewKey) == nil || from.event.Version != to.event.Version {
		return false
	}
	_, fresh := admit(from.event, from.entry.version, k.table.floor)
	_, wanted := admit(to.event, to.entry.version, k.table.floor)
	free := (!to.entry.inTable || to.entry == from.entry) && !k.spellings.rowTaken(to.entry, from.entry)
	return fresh && wanted && from.entry.live && free && k.table.Delete == config.DeleteHard &&
		!slices.ContainsFunc(to.key.key, func(c planColumn) bool { return c.constant })
}
