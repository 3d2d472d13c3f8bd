package session

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/connector/internal/publication"
)

// warnOfMoney names the columns of type money if the database's locale does not count that in hundredths, as the
// locale that our sessions are pinned to does.
func (s *session) warnOfMoney(ctx context.Context, tables []publication.Table) error {
	var (
		digits  int
		columns []string
		batch   pgx.Batch // Its statements share one transaction.
	)
	batch.Queue("SELECT set_config(name, reset_val, true) FROM pg_settings WHERE name = 'lc_monetary'")
	// The zero is a parameter, so that it is not cast when the statement is planned, under the pinned locale.
	batch.Queue(`SELECT scale($2::int::money::numeric), ARRAY(
		SELECT attrelid::regclass || '.' || attname FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
		WHERE attrelid = ANY ($1) AND 'money'::regtype IN (t.oid, t.typelem, t.typbasetype) ORDER BY 1)`, oidsOf(tables), 0,
	).QueryRow(func(row pgx.Row) error { return row.Scan(&digits, &columns) })
	if err := s.conn.SendBatch(ctx, &batch).Close(); err != nil {
		return fmt.Errorf("looking for columns of type money: %w", err)
	}
	if digits != 2 && len(columns) > 0 {
		s.log.Warn("money is published as if it counted hundredths, and under this database's lc_monetary it does not, so 1234 of the smallest unit "+
			"is sent as 12.34; have consumers move the point, or change the columns to numeric", "digits", digits, "columns", strings.Join(columns, ","))
	}
	return nil
}
