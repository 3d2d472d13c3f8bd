package wal

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

// synchronousStatus is the time between status updates while commits may be waiting for one.
const synchronousStatus = 200 * time.Millisecond

// Synchronous reports whether synchronous_standby_names matches the stream, as of the last [Stream.AskSynchronous].
// Commits may then wait for its confirmation, and be invisible until they have that.
func (s *Stream) Synchronous() bool { return s.synchronous.Load() }

// AskSynchronous reads that setting through conn, and reports whether it has begun to match.
func (s *Stream) AskSynchronous(ctx context.Context, conn *pgx.Conn) (bool, error) {
	var names string
	err := conn.QueryRow(ctx, "SELECT CASE WHEN pg_is_in_recovery() THEN '' ELSE current_setting('synchronous_standby_names') END").Scan(&names)
	if err != nil {
		return false, fmt.Errorf("reading synchronous_standby_names: %w", err)
	}
	matches := strings.Contains(names, "*") || strings.Contains(strings.ToLower(names), `"`+strings.ToLower(s.application)+`"`)
	begun := !s.synchronous.Swap(matches) && matches
	if begun {
		s.statusDue()
	}
	return begun, nil
}
