package pgsink

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/finding"
)

// A key is displaced when another key that the target holds equal takes its row. As a rule its delete is on the way in
// another partition. If that delete never comes, both rows are live at the source, and the target lacks one.

// awaitDelete is how long after a key's successor the delete of that key may be written.
const awaitDelete = 2 * time.Minute

// confirmDisplaced fails if a table has a key whose delete the review has waited for in vain. The key is then marked
// as missing since ever, so that `walpost check` can tell it from one whose delete is yet to be read.
func (s *session) confirmDisplaced(ctx context.Context, r *absentReview) error {
	marked, err := s.db.conn.Exec(ctx, "UPDATE "+s.books.absent+" SET since = '-infinity' "+
		"WHERE table_id = $1 AND displaced AND since < $2", r.table, r.at.Add(-awaitDelete))
	if err != nil || marked.RowsAffected() == 0 {
		return err
	}
	missing, err := s.missingRows(ctx)
	return errors.Join(append(missing, err)...)
}

// missingRows returns an error for each table with a key that is displaced for good.
func (s *session) missingRows(ctx context.Context) ([]error, error) {
	rows, _ := s.db.conn.Query(ctx, "SELECT id, topic, target, min(key) FROM "+s.books.tables+
		" JOIN "+s.books.absent+" ON table_id = id WHERE sink = $1 AND displaced AND since = '-infinity' "+
		"GROUP BY id ORDER BY target", s.cfg.Name) // CollectRows returns the error.
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (error, error) {
		var (
			id                 int32
			topic, target, key string
		)
		err := row.Scan(&id, &topic, &target, &key)
		return fmt.Errorf("table %s has one row for keys that are different rows at the source, and so lacks the "+
			"row (%.200s). Give its key columns the source's types and collations, or configure a key that is "+
			"unique. Then run `walpost offsets FILE set --sink %s %s=beginning`, and on the target: "+
			"DELETE FROM %s WHERE table_id = %d AND displaced;",
			s.db.readable(target), strings.ReplaceAll(key, "\t", ", "), s.cfg.Name, topic,
			s.db.readable(s.books.absent), id), err
	})
}

// checkDisplaced reports the rows for whose loss the sink has stopped. The bookkeeping tables must be up to date.
func (c *checker) checkDisplaced(ctx context.Context) error {
	missing, err := c.missingRows(ctx)
	for _, row := range missing {
		c.found.Add(finding.FromError(finding.Target, "", row))
	}
	return err
}
