package pgsink

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/consumer"
	"github.com/walpost/walpost/envelope"
)

// superviseInterval is the longest that a session goes without looking at what the target has stored.
const superviseInterval = 5 * time.Second

// recovery is a session's state in keeping the target right through losses in Kafka and on the target.
type recovery struct {
	// due is the time of the next look at the target, and assignments is the count of claims at the last.
	due         time.Time
	assignments int
	// reviewed has the targets that the session knows to have been reviewed.
	reviewed map[*table]bool
	// keeps has the targets with rows from before a truncate that was ignored.
	keeps map[*table]bool
	// rebuilds has the open ones, of the topics in which this instance has partitions.
	rebuilds map[string]rebuild
	// askAgain is set when a connector has started, which may have lost its requests.
	askAgain bool
	// advised has the advice that the session has logged, by topic.
	advised map[string]string
}

func newRecovery() recovery {
	return recovery{reviewed: map[*table]bool{}, keeps: map[*table]bool{}, advised: map[string]string{}}
}

// lookNow has the next call of supervise look at the target.
func (r *recovery) lookNow() { r.due = time.Time{} }

// supervise runs before a batch is applied. It makes sure that the target is as the session left it, pursues the
// rebuilds, and only then lets the canaries count that have been heard so far.
func (s *session) supervise(ctx context.Context, batch *consumer.Batch, changes []change) error {
	if err := s.inspect(ctx, changes); err != nil {
		return err
	}
	r := &s.recovery
	r.askAgain = r.askAgain || len(batch.Servers) > 0
	if len(batch.Canaries) > 0 || len(batch.Tables) > 0 || len(batch.Servers) > 0 {
		r.lookNow()
	}
	assignments := s.positions.assignments()
	if s.db.inTransaction() || assignments == r.assignments && time.Now().Before(r.due) {
		return nil
	}
	if !s.positions.claimed() { // An instance that stands by takes no locks.
		return nil
	}
	if err := s.reviewTargets(ctx, false); err != nil {
		return err
	}
	assigned, verified, err := s.positions.verify(ctx, s.db.conn, s.source.Assigned)
	if err != nil || !verified {
		return err
	}
	if err := s.pursueRebuilds(ctx, assigned); err != nil {
		return err
	}
	r.due, r.assignments = time.Now().Add(superviseInterval), assignments
	s.watch.supervised(assignments, r.rebuilds, s.origins.canaryTimes())
	return nil
}

// pursueRebuilds reads the rebuilds. The instance that has a topic's first partition acts for all.
func (s *session) pursueRebuilds(ctx context.Context, assigned map[partition]bool) error {
	rebuilds, err := s.books.readRebuilds(ctx, s.db.conn)
	if err != nil {
		return err
	}
	channel := &requestChannel{cfg: s.cfg.Kafka, log: s.log, client: s.positions.client}
	defer channel.close()
	topics := map[string]bool{}
	for id := range assigned {
		topics[id.topic] = true
	}
	for topic, r := range rebuilds {
		open := topics[topic]
		if assigned[partition{topic, 0}] {
			if open, err = s.pursue(ctx, &r, channel); err != nil {
				return err
			}
		}
		// A topic without a table, such as one of heartbeats, has nothing to rebuild.
		if _, described := s.origins.prefixes[topic]; open && (described || r.hasTarget) {
			rebuilds[topic] = r
		} else {
			delete(rebuilds, topic)
		}
	}
	s.recovery.rebuilds, s.recovery.askAgain = rebuilds, false
	return nil
}

// openRebuild is for a loss that the session finds while it reads.
func (s *session) openRebuild(ctx context.Context, r rebuild) error {
	s.recovery.lookNow()
	return s.books.openRebuild(ctx, s.db.conn, r)
}

// inspect looks for signs, in a batch, that a topic does not replay to its table.
func (s *session) inspect(ctx context.Context, changes []change) error {
	found := map[string]rebuild{}
	for len(changes) > 0 {
		t, number, n := changes[0].table, changes[0].event.Record.Partition, 1
		for n < len(changes) && changes[n].table == t && changes[n].event.Record.Partition == number {
			n++
		}
		if !s.recovery.reviewed[t] {
			s.recovery.reviewed[t] = true
			s.recovery.lookNow()
		}
		if number >= 0 { // A truncate from the control topic has no partition.
			s.inspectRun(changes[:n], found)
		}
		changes = changes[n:]
	}
	for _, topic := range slices.Sorted(maps.Keys(found)) {
		// A rebuild that has asked for higher versions already covers a fall.
		r := found[topic]
		open, isOpen := s.recovery.rebuilds[topic]
		if isOpen && r.above.Commit > 0 && open.above.Compare(r.above) >= 0 {
			continue
		}
		if err := s.openRebuild(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

// inspectRun takes changes of one table from one partition, and adds to found the rebuild that they call for.
func (s *session) inspectRun(changes []change, found map[string]rebuild) {
	id := partitionOf(changes[0].event.Record.Position)
	trail, floor := s.positions.claimOn(id).trail, changes[0].table.floor
	if floor.Commit > 0 && !s.origins.takesRequests(id.topic) { // Other writers send events twice.
		floor = envelope.Version{}
	}
	if from, fell := trail.follow(changes, floor); fell {
		found[id.topic] = rebuild{topic: id.topic, above: later(from, found[id.topic].above), cause: fmt.Sprintf(
			"the versions in topic %s have fallen, so the sink would refuse newer changes as older", id.topic)}
	}
	if trail.samples == 0 || !trail.findsMovedKey(changes, s.floors.highest(id.topic)) {
		return
	}
	// Other writers may place their keys by other rules.
	if _, known := found[id.topic]; !known && s.origins.prefixes[id.topic] != "" {
		found[id.topic] = rebuild{topic: id.topic, cause: fmt.Sprintf("keys in topic %s have moved to other "+
			"partitions, so compaction may have kept rows and removed their deletes", id.topic)}
	}
}

// lackingCause is the cause of a rebuild that a delete or a backfill can make needless.
const lackingCause = "rows are left out, since their updates lack a large value that the sink has never seen"

// rebuildLacking asks for the rows that still lack a large value although the sink has since caught up.
// Until then the delete that explains such a row may be on its way.
func (s *session) rebuildLacking(ctx context.Context) error {
	lacking := `SELECT t.topic FROM ` + s.books.tables + ` t JOIN ` + s.books.absent + ` a ON a.table_id = t.id
		WHERE t.sink = $1 AND a.lacks IS NOT NULL`
	settled := "DELETE FROM " + s.books.rebuilds + " WHERE sink = $1 AND cause = $2 AND topic NOT IN (" + lacking + ")"
	if _, err := s.db.conn.Exec(ctx, settled, s.cfg.Name, lackingCause); err != nil {
		return err
	}
	rows, _ := s.db.conn.Query(ctx, lacking+`
		AND NOT EXISTS (SELECT FROM `+s.books.rebuilds+` r WHERE (r.sink, r.topic) = (t.sink, t.topic))
		GROUP BY t.topic HAVING min(a.since) + interval '10 seconds' <
			(SELECT min(complete_at) FROM `+s.books.positions+` p WHERE (p.sink, p.topic) = ($1, t.topic))`, s.cfg.Name)
	topics, err := pgx.CollectRows(rows, pgx.RowTo[string])
	for _, topic := range topics {
		if err == nil && s.positions.claimOn(partition{topic, 0}).epoch != 0 {
			err = s.openRebuild(ctx, rebuild{topic: topic, cause: lackingCause})
		}
	}
	return err
}
