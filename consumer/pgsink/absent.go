package pgsink

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/postgres"
)

// A row of absent_rows keeps an older event from bringing back a deleted key. The row is pruned once the sink has
// applied all that its topic held a day after the delete. An older event that arrives later cannot be on its first
// delivery, and so one version for the whole table, the highest that was pruned, can take the place of all such rows.
const (
	// keepDeleted is how long after a delete an older event of its key may first be written to another partition.
	keepDeleted = 24 * time.Hour

	reviewEvery = 30 * time.Second
	pruneEvery  = time.Hour
	// pruneChunk bounds how long pruning holds up the sink's batches.
	pruneChunk = 10_000
)

// pruned stands for the rows that have been pruned from a table's part of absent_rows.
type pruned struct {
	version envelope.Version
	// at is a time before which all of those deletes were committed at the source.
	at time.Time
	// reported is set once a refusal has been logged.
	reported bool
}

// covers reports whether an event for a key that the target knows nothing of is a replay of a deleted row.
// Versions can fall when Debezium moves to another cluster, so the event must also be old by its time.
// A topic that is not named after the event's connector may be shared with others, whose versions are unrelated.
func (p *pruned) covers(e *envelope.Event) bool {
	return versionOf(e).Compare(p.version) < 0 && e.Origin.Time.Before(p.at) &&
		strings.HasPrefix(e.Record.Topic, e.Origin.Connector+".")
}

// refusesAsPruned reports whether e must not create the row of en.
func (k *keySet) refusesAsPruned(en *entry, e *envelope.Event) bool {
	p := &k.table.pruned
	if en.inTable || en.listed || en.event != nil || !p.covers(e) {
		return false
	}
	if !p.reported {
		p.reported = true
		k.log.Info("skipping replayed events of rows that were deleted long ago; to restore rows that are missing, "+
			"read all of the topic from its beginning, or run walpost verify --repair",
			"table", k.db.readable(k.table.target))
	}
	return true
}

// forgetPruned lets a replay of a whole topic restore any row, since the deletes come again too.
func (s *session) forgetPruned(ctx context.Context) error {
	_, err := s.db.conn.Exec(ctx, `
		UPDATE `+s.books.tables+` t SET pruned_commit = 0, pruned_change = 0 WHERE sink = $1 AND pruned_commit <> 0
		AND NOT EXISTS (SELECT FROM `+s.books.positions+` p
			WHERE (p.sink, p.topic) = (t.sink, t.topic) AND next_offset > 0)`,
		s.cfg.Name)
	return err
}

// absentReviews schedules the reviews of absent_rows. Its zero value is ready to use.
type absentReviews struct {
	pending           []*absentReview
	nextRound, nextGo time.Time
	nextPrune         map[int32]time.Time // by table
}

// absentReview is the review of one table. It waits until the sink has passed the ends that the topic had at a time.
type absentReview struct {
	table int32
	topic string
	at    time.Time
	ends  []int64
	// after is the last key that was pruned.
	after *string
}

// reviewAbsent takes the next step in pruning absent_rows. It fails if a row has been displaced for good.
func (s *session) reviewAbsent(ctx context.Context) error {
	a, now := &s.reviews, time.Now()
	if !s.positions.claimed() || now.Before(a.nextGo) {
		return nil
	}
	a.nextGo = now.Add(time.Second)
	if now.After(a.nextRound) {
		a.nextRound = now.Add(reviewEvery)
		if err := s.beginReviews(ctx); err != nil {
			return err
		}
	}
	for _, review := range slices.Clone(a.pending) {
		done, err := s.review(ctx, review)
		if err != nil {
			return err
		}
		// A topic that was made anew may never reach the old ends.
		if done || now.Sub(review.at) > keepDeleted {
			a.pending = slices.DeleteFunc(a.pending, func(other *absentReview) bool { return other == review })
		}
	}
	return nil
}

// beginReviews adds the tables that have absent rows.
// The instance that reads a topic's first partition reviews its table.
func (s *session) beginReviews(ctx context.Context) error {
	a := &s.reviews
	var (
		begun  []*absentReview
		topics []string
		row    absentReview
	)
	rows, _ := s.db.conn.Query(ctx, "SELECT id, topic, now() FROM "+s.books.tables+" t WHERE sink = $1 "+
		"AND EXISTS (SELECT FROM "+s.books.absent+" WHERE table_id = t.id OFFSET 0)", s.cfg.Name)
	_, err := pgx.ForEachRow(rows, []any{&row.table, &row.topic, &row.at}, func() error {
		waiting := slices.ContainsFunc(a.pending, func(other *absentReview) bool { return other.table == row.table })
		if !waiting && s.positions.claimOn(partition{row.topic, 0}).epoch != 0 {
			begun, topics = append(begun, new(row)), append(topics, row.topic)
		}
		return nil
	})
	if err != nil || len(begun) == 0 {
		return err
	}
	ends, _ := s.positions.admin.ListEndOffsets(ctx, topics...) // A topic that is not listed waits for the next round.
	for _, review := range begun {
		for number := range int32(len(ends[review.topic])) {
			if end, listed := ends.Lookup(review.topic, number); listed && end.Err == nil {
				review.ends = append(review.ends, end.Offset)
			}
		}
		if len(review.ends) > 0 && len(review.ends) == len(ends[review.topic]) {
			a.pending = append(a.pending, review)
		}
	}
	return nil
}

func (s *session) review(ctx context.Context, r *absentReview) (done bool, _ error) {
	var passed bool
	// While a table is being rebuilt, the sink has not had all of its deletes.
	err := s.db.conn.QueryRow(ctx, `
		SELECT NOT EXISTS (SELECT FROM `+s.books.rebuilds+` WHERE (sink, topic) = ($1, $2)) AND NOT EXISTS (
			SELECT FROM unnest($3::int8[]) WITH ORDINALITY e (end_offset, n)
			LEFT JOIN `+s.books.positions+` p ON (sink, topic, partition) = ($1, $2, n::int4 - 1)
			WHERE end_offset > greatest(next_offset, 0))`,
		s.cfg.Name, r.topic, r.ends).Scan(&passed)
	if err != nil || !passed {
		return false, err
	}
	if err := s.confirmDisplaced(ctx, r); err != nil {
		return false, err
	}
	a := &s.reviews
	if r.after == nil && time.Now().Before(a.nextPrune[r.table]) {
		return true, nil
	}
	if a.nextPrune == nil {
		a.nextPrune = map[int32]time.Time{}
	}
	a.nextPrune[r.table] = time.Now().Add(pruneEvery)
	return s.prune(ctx, r)
}

// prune removes the next chunk of a table's deleted keys, and reports whether that was the last.
func (s *session) prune(ctx context.Context, r *absentReview) (done bool, _ error) {
	at := postgres.Literal(r.at.UTC().Format(time.RFC3339Nano)) + "::timestamptz"
	due := fmt.Sprintf("table_id = %d AND lacks IS NULL AND NOT displaced AND since < %s - interval '%d seconds'",
		r.table, at, int(keepDeleted.Seconds()))
	from := ""
	if r.after != nil {
		from = *r.after
	}
	// The search needs no lock, however many rows it must pass.
	rows, _ := s.db.conn.Query(ctx, "SELECT key FROM "+s.books.absent+" WHERE "+due+
		" AND key >= $1 ORDER BY key LIMIT $2", from, pruneChunk)
	keys, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil || len(keys) == 0 {
		return true, err
	}
	r.after = &keys[len(keys)-1]
	chunk := newRows("text")
	for _, key := range keys {
		chunk.add([]byte(key))
	}
	// The lock keeps a batch from reading the pruned version before this commit, and absent_rows after it.
	if err := s.begin(ctx, nil, true); err != nil {
		return false, err
	}
	err = s.db.queueRows(ctx, chunk, func(source string) string {
		return fmt.Sprintf(`
			WITH gone AS (DELETE FROM %s USING %s WHERE %s AND key = s.c0 RETURNING version_commit, version_change),
			highest AS (SELECT * FROM gone ORDER BY 1 DESC, 2 DESC LIMIT 1)
			UPDATE %s SET pruned_commit = version_commit, pruned_change = version_change, pruned_at = %s FROM highest
			WHERE id = %d AND (pruned_commit, pruned_change) < (version_commit, version_change)`,
			s.books.absent, source, due, s.books.tables, at, r.table)
	}, nil)
	if err != nil {
		return false, err
	}
	s.db.queue("COMMIT")
	s.reviews.nextGo = time.Time{} // The next chunk follows the next batch.
	return len(keys) < pruneChunk, s.db.flush(ctx)
}
