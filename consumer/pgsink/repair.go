package pgsink

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/postgres"
)

// repair moves a damaged position to where its partition goes on. The same transaction opens a rebuild for the
// changes that the sink has missed, so that no crash can separate the two.
func (p *positions) repair(ctx context.Context, conn *pgx.Conn, row *storedPosition, d damage, facts topicFacts) error {
	next, err := p.resumption(ctx, *row, d, facts)
	if err != nil {
		return err
	}
	return pgx.BeginFunc(ctx, conn, func(pgx.Tx) error {
		// The version and its time stay, as they are facts about the target.
		rows, _ := conn.Query(ctx, `UPDATE `+p.books.positions+` SET next_offset = $5::int8, reached = greatest($5, 0),
				topic_id = $6, witness_offset = -1, skipped = true, complete_at = now()
			WHERE (sink, topic, partition, epoch) = ($1, $2, $3, $4) RETURNING `+positionColumns,
			p.cfg.Name, row.topic, row.number, row.epoch, next, facts.extents[row.topic].ID)
		repaired, err := pgx.CollectRows(rows, scanPosition)
		if err != nil {
			return err
		}
		if len(repaired) == 0 {
			return errFenced
		}
		age := row.age
		*row = repaired[0]
		if row.topic == p.cfg.TransactionTopic {
			p.log.Warn("applying the transactions that are left as they are found", "cause", d.cause)
			return nil
		}
		if d.kind == remade || d.kind == setBack {
			if err := p.retireOffsets(ctx, conn, row.partition, next); err != nil {
				return err
			}
			if err := p.dropPartitions(ctx, conn, row.topic, len(facts.extents[row.topic].Ends)); err != nil {
				return err
			}
		}
		return p.books.openRebuild(ctx, conn, rebuild{topic: row.topic, cause: d.cause, age: age})
	})
}

// dropPartitions removes the positions of the partitions that a topic no longer has.
func (p *positions) dropPartitions(ctx context.Context, conn *pgx.Conn, topic string, count int) error {
	rows, _ := conn.Query(ctx, "DELETE FROM "+p.books.positions+
		" WHERE sink = $1 AND topic = $2 AND partition >= $3 RETURNING partition", p.cfg.Name, topic, count)
	gone, err := pgx.CollectRows(rows, pgx.RowTo[int32])
	for i := 0; i < len(gone) && err == nil; i++ {
		err = p.retireOffsets(ctx, conn, partition{topic, gone[i]}, 0)
	}
	return err
}

// resumption returns the offset from which a damaged partition is read.
func (p *positions) resumption(ctx context.Context, row storedPosition, d damage, facts topicFacts) (int64, error) {
	start, end, _ := facts.span(row.partition)
	switch {
	case row.topic == p.cfg.TransactionTopic:
		return -1, nil // A source without a position takes the transactions so far as it finds them.
	case d.kind == expired:
		return max(start, row.next), nil
	case d.kind != setBack:
		return start, nil
	}
	// What was written after the restore is younger than all that the sink has read.
	lastRead := time.Now().Add(-row.age)
	if row.witness.Offset >= 0 {
		lastRead = row.witness.Time
	}
	younger, err := p.admin.ListOffsetsAfterMilli(ctx, lastRead.UnixMilli()+1, row.topic)
	if err == nil {
		err = younger.Error()
	}
	if err != nil {
		return 0, fmt.Errorf("listing the offsets of topic %s: %w", row.topic, err)
	}
	return max(start, min(younger[row.topic][row.number].Offset, row.next, end)), nil
}

// retireOffsets renames the topic in the rows of a history whose offsets the partition uses again.
// Otherwise the new records would count as duplicates of those rows, or as older than them.
func (p *positions) retireOffsets(ctx context.Context, conn *pgx.Conn, id partition, from int64) error {
	targets, err := p.books.targets(ctx, conn, "topic = "+postgres.Literal(id.topic))
	if err != nil {
		return err
	}
	former := id.topic + " until " + time.Now().UTC().Format(time.RFC3339Nano)
	for _, t := range targets {
		if !t.exists || !t.hasVersions || p.cfg.Table(t.schema, t.name).Write == config.WriteUpsert {
			continue
		}
		_, err := conn.Exec(ctx, "UPDATE "+t.target+" SET __topic = $1 WHERE (__topic, __partition) = ($2, $3) "+
			"AND __offset >= $4", former, id.topic, id.number, from)
		if postgres.Code(err) == postgres.InsufficientPrivilege {
			return fmt.Errorf("topic %s uses offsets again that its history already has: %w; "+
				"run on the target: GRANT UPDATE (__topic) ON %s TO %s;",
				id.topic, err, t.target, postgres.Identifier(conn.Config().User))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// forgetTransactions discards the position in the transaction topic, and reports whether there was one. The next
// session then takes the transactions so far as it finds them, although some of their events are gone.
func (p *positions) forgetTransactions(ctx context.Context, conn *pgx.Conn) (bool, error) {
	tag, err := conn.Exec(ctx, "UPDATE "+p.books.positions+" SET next_offset = -1, epoch = epoch + 1 "+
		"WHERE sink = $1 AND topic = $2 AND next_offset >= 0", p.cfg.Name, p.cfg.TransactionTopic)
	return tag.RowsAffected() > 0, err
}

// explainIncomplete goes on past a transaction whose events a damaged topic has lost, since a rebuild brings their
// rows. Otherwise only the user can decide to show readers part of a transaction.
func (s *session) explainIncomplete(ctx context.Context, incomplete error) error {
	if err := s.db.rollback(ctx); err != nil {
		return err
	}
	rows, err := s.books.readPositions(ctx, s.db.conn)
	if err != nil {
		return err
	}
	rows = s.positions.owned(rows)
	facts, err := s.positions.examine(ctx, rows)
	if err != nil {
		return err
	}
	lost := len(s.recovery.rebuilds) > 0
	for _, row := range rows {
		lost = lost || facts.extents[row.topic].Missing || s.positions.assess(row, facts, 0).kind != undamaged
	}
	if !lost {
		return fmt.Errorf("%w. To catch up with what is left of such transactions, run on the target: %s",
			incomplete, s.books.forget(s.cfg.TransactionTopic))
	}
	s.log.Warn("applying the transactions that are left as they are found", "cause", incomplete)
	if _, err := s.positions.forgetTransactions(ctx, s.db.conn); err != nil {
		return err
	}
	return errResume
}
