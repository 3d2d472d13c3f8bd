package query

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/internal/retry"
	"github.com/walpost/walpost/offsets"
)

// OwnMessage is the prefix of the logical messages that walpost writes for itself. None of them is published.
const OwnMessage = "__walpost.canary"

// AwaitFlush returns once the server has on disk every commit that was visible when AwaitFlush was called. It returns
// how far the log can be streamed then. The connection must not be in a transaction.
//
// Under synchronous_commit=off a query sees a commit that a crash may yet lose, so a row that was read from a table
// may be published only after this call.
func AwaitFlush(ctx context.Context, conn *pgx.Conn, cfg *config.Source) (offsets.LSN, error) {
	// On a busy server, another session's commit flushes the log within a moment.
	promptAt := time.Now().Add(3 * time.Millisecond)
	if cfg.Signals.ReadOnly { // The WAL writer gets its three rounds first.
		promptAt = time.Now().Add(600 * time.Millisecond)
	}
	first, err := readLogState(ctx, conn)
	latest, prompted := first, false
	for pause := time.Millisecond; err == nil && !latest.covers(first, conn); pause = min(2*pause, 20*time.Millisecond) {
		if !prompted && time.Now().After(promptAt) {
			prompted = true
			err = promptFlush(ctx, conn, cfg)
		} else {
			err = retry.Sleep(ctx, pause)
		}
		if err == nil {
			latest, err = readLogState(ctx, conn)
		}
	}
	if err != nil {
		return 0, fmt.Errorf("waiting for the server to flush its log: %w", err)
	}
	return latest.flushed, nil
}

// logState is which transactions have ended, how far the log was written just after, and how far it is on disk.
type logState struct {
	snapshot          string
	inserted, flushed offsets.LSN
}

// durableKey is where a connection's custom data has the last snapshot whose commits were all on disk.
const durableKey = "walpost durable snapshot"

// covers reports whether the commits of an earlier state are on disk. Reading a table may itself write to the log, by
// pruning pages. That needs no flush while no transaction ends.
func (s logState) covers(earlier logState, conn *pgx.Conn) bool {
	return s.flushed >= earlier.inserted || conn.PgConn().CustomData()[durableKey] == earlier.snapshot
}

func readLogState(ctx context.Context, conn *pgx.Conn) (logState, error) {
	// A standby replays only what is on disk.
	const sql = `
		SELECT pg_current_snapshot()::text,
			(CASE WHEN standby THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_insert_lsn() END)::text,
			(CASE WHEN standby THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END)::text
		FROM pg_is_in_recovery() AS standby`
	var (
		s                 logState
		inserted, flushed []byte
	)
	if err := conn.QueryRow(ctx, sql).Scan(&s.snapshot, &inserted, &flushed); err != nil {
		return s, err
	}
	if err := errors.Join(s.inserted.UnmarshalText(inserted), s.flushed.UnmarshalText(flushed)); err != nil {
		return s, err
	}
	if s.flushed >= s.inserted {
		conn.PgConn().CustomData()[durableKey] = s.snapshot
	}
	return s, nil
}

// promptFlush commits a transaction that changes no table. The log may end in records that nobody is waiting for,
// such as those of an open transaction, and a quiet server leaves those in memory for many seconds.
//
// A commit flushes the log at once only if the transaction has logged something. An empty commit leaves the flush to
// the WAL writer, which takes up to wal_writer_delay.
func promptFlush(ctx context.Context, conn *pgx.Conn, cfg *config.Source) error {
	const commit = "SET LOCAL synchronous_commit = local; SELECT pg_current_xact_id()"
	if !cfg.Signals.ReadOnly {
		// Any other reader of the database would publish the message.
		message := "; SELECT pg_logical_emit_message(false, " + postgres.Literal(OwnMessage) + `, ''::text)
			WHERE NOT current_setting('transaction_read_only')::boolean
			AND NOT EXISTS (SELECT FROM pg_replication_slots WHERE database = current_database() AND slot_name <> ` +
			postgres.Literal(cfg.Slot.Name) + ")"
		if _, err := conn.Exec(ctx, commit+message); !Denied(err) {
			return err
		}
	}
	_, err := conn.Exec(ctx, commit)
	return err
}
