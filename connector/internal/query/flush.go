package query

import (
	"context"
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
	// On a busy server another session's commit flushes the log within this time.
	const promptAfter = 3 * time.Millisecond
	inserted, flushed, err := logEnds(ctx, conn)
	prompted := false
	for pause := time.Millisecond; err == nil && flushed < inserted; pause = min(2*pause, 20*time.Millisecond) {
		if pause > promptAfter && !prompted {
			prompted = true
			err = promptFlush(ctx, conn, cfg)
		} else {
			err = retry.Sleep(ctx, pause)
		}
		if err == nil {
			flushed, err = Flushed(ctx, conn)
		}
	}
	if err != nil {
		return 0, fmt.Errorf("waiting for the server to flush its log: %w", err)
	}
	return flushed, nil
}

// logEnds returns how far the log is written, and how far it is on disk. A standby replays only what is on disk.
func logEnds(ctx context.Context, conn *pgx.Conn) (inserted, flushed offsets.LSN, err error) {
	const sql = `
		SELECT (CASE WHEN standby THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_insert_lsn() END)::text,
			(CASE WHEN standby THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END)::text
		FROM pg_is_in_recovery() AS standby`
	var insertedText, flushedText []byte
	if err := conn.QueryRow(ctx, sql).Scan(&insertedText, &flushedText); err != nil {
		return 0, 0, err
	}
	if err := inserted.UnmarshalText(insertedText); err != nil {
		return 0, 0, err
	}
	err = flushed.UnmarshalText(flushedText)
	return inserted, flushed, err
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
