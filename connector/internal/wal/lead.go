package wal

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walpost/walpost/internal/monitor"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/internal/retry"
)

// ErrInUse means that another process reads the slot, or is about to.
var ErrInUse = errors.New("the connector is running")

const (
	contendEvery = 250 * time.Millisecond
	remindEvery  = 5 * time.Minute
	// answerWithin keeps a standby from waiting on a server that hangs, while another has taken its place.
	answerWithin = 30 * time.Second
)

// Lead returns once this session holds the slot's advisory lock and nobody reads the slot. The lock lasts as long
// as the session. If others are still in the way after patience, which is unlimited if zero, it returns [ErrInUse].
//
// The slot alone could not choose a leader: it is free while it is being made, and while its reader fences the
// earlier one and looks up where to start.
func Lead(ctx context.Context, conn *pgconn.PgConn, log *slog.Logger, slot string, patience time.Duration) error {
	lock := fmt.Sprintf("SELECT 1 WHERE NOT pg_try_advisory_lock(%d)", postgres.SlotLock(slot))

	// Debezium leaves the slot inactive during its snapshot, while the session that made the slot stays open.
	reader := fmt.Sprintf(`SELECT coalesce(a.application_name, ''), s.active_pid
			FROM pg_replication_slots s LEFT JOIN pg_stat_activity a ON a.pid = s.active_pid
			WHERE s.slot_name = %[1]s AND s.active
		UNION ALL SELECT application_name, pid FROM pg_stat_activity
			WHERE backend_type = 'walsender' AND pid <> pg_backend_pid()
			AND starts_with(query, 'CREATE_REPLICATION_SLOT "' || %[1]s || '"')`, postgres.Literal(slot))

	begun := time.Now()
	for _, step := range []struct {
		sql, waiting string
	}{
		{lock, "waiting as a standby: another walpost holds the slot"},
		{reader, "waiting for another reader to leave the slot; if that is Debezium, stop it and walpost takes over"},
	} {
		// The session of a copy that was just killed takes a moment to end, which is not worth a line.
		for remindAt := time.Now().Add(contendEvery); ; {
			asking, cancel := context.WithTimeout(ctx, answerWithin)
			holder, err := queryRow(asking, conn, step.sql)
			cancel()
			if err != nil {
				return fmt.Errorf("asking whether slot %s is free: %w", slot, err)
			}
			if holder == nil {
				break
			}
			if patience > 0 && time.Since(begun) > patience {
				return fmt.Errorf("%w: slot %s is in use. Stop every copy of walpost, and Debezium, first", ErrInUse, slot)
			}
			if time.Since(begun) > contendEvery {
				monitor.From(ctx).StandBy(step.waiting)
			}
			if patience == 0 && time.Now().After(remindAt) {
				remindAt = time.Now().Add(remindEvery)
				attributes := []any{"slot", slot}
				if len(holder) == 2 {
					attributes = append(attributes, "application", holder[0], "pid", holder[1])
				}
				log.Info(step.waiting, attributes...)
			}
			if err := retry.Sleep(ctx, contendEvery); err != nil {
				return err
			}
		}
	}
	return nil
}
