package pgsink

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

const auditInterval = 30 * time.Second

type audited struct{ next, end int64 }

// audit now and then compares this instance's positions with their partitions, and notes the partitions in which
// nothing is waiting. A damaged position ends the session, so that the next claim repairs it.
func (s *session) audit(ctx context.Context) error {
	p := s.positions
	if time.Now().Before(p.nextAudit) {
		return nil
	}
	p.nextAudit = time.Now().Add(auditInterval)
	var now time.Time
	if err := s.db.conn.QueryRow(ctx, "SELECT now()").Scan(&now); err != nil {
		return err
	}
	rows, err := s.books.readPositions(ctx, s.db.conn)
	if rows = p.owned(rows); err != nil || len(rows) == 0 {
		return err
	}
	facts, err := p.describe(ctx, topicsOf(rows))
	if err != nil {
		return err
	}
	seen, complete := map[partition]audited{}, &pgx.Batch{}
	for _, row := range rows {
		_, end, known := facts.span(row.partition)
		seen[row.partition] = audited{row.next, end}
		_, isStopped := s.stopped[row.partition]
		// Where compaction has removed the last records, a position stays short of the end.
		if known && (row.next >= end || !isStopped && p.lastAudit[row.partition] == seen[row.partition]) {
			complete.Queue("UPDATE "+p.books.positions+" SET complete_at = $1 "+
				"WHERE (sink, topic, partition, epoch) = ($2, $3, $4, $5)",
				now, p.cfg.Name, row.topic, row.number, row.epoch)
			row.age = 0
		}
		if d := p.assess(row, facts, 2*auditInterval); d.kind != undamaged {
			s.log.Warn("claiming the partitions again", "cause", d.cause)
			return errResume
		}
	}
	p.lastAudit = seen
	if err := s.db.conn.SendBatch(ctx, complete).Close(); err != nil {
		return err
	}
	return s.rebuildLacking(ctx)
}
