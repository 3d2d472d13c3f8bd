package query

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/offsets"
)

// Flushed returns how far the log can be streamed now.
func Flushed(ctx context.Context, conn *pgx.Conn) (offsets.LSN, error) {
	const sql = "SELECT (CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END)::text"
	var (
		text []byte
		lsn  offsets.LSN
	)
	if err := conn.QueryRow(ctx, sql).Scan(&text); err != nil {
		return 0, fmt.Errorf("asking for the end of the log: %w", err)
	}
	err := lsn.UnmarshalText(text)
	return lsn, err
}
