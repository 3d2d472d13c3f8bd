// Package wal is the replication connection: the lock that makes one copy the leader, the slot, and the stream of
// pgoutput messages.
package wal

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/offsets"
)

// defaultTimeout is PostgreSQL's own default for wal_sender_timeout.
const defaultTimeout = time.Minute

// Conn is a replication session.
type Conn struct {
	pg  *pgconn.PgConn
	db  config.Database
	log *slog.Logger
	// timeout is the session's wal_sender_timeout.
	timeout time.Duration

	mu      sync.Mutex // cancel requests dial from other goroutines
	sockets []*pacedSocket
}

// Connect opens a session that the server ends if this process freezes, so that its lock and slot come free.
// Each of the three timeouts covers a state that the other two do not.
func Connect(ctx context.Context, db config.Database, log *slog.Logger) (*Conn, error) {
	c := &Conn{db: db, log: log}
	db.WrapConn = func(conn net.Conn) net.Conn {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.sockets = append(c.sockets, &pacedSocket{Conn: conn})
		return c.sockets[len(c.sockets)-1]
	}
	limit := strconv.FormatInt(defaultTimeout.Milliseconds(), 10)
	var err error
	c.pg, err = postgres.ConnectReplication(ctx, db, "stream", map[string]string{
		"idle_session_timeout": limit, "idle_in_transaction_session_timeout": limit,
		"client_min_messages": "warning", // PostgreSQL 18 only warns of changes that it skips.
	})
	if err != nil {
		return nil, err
	}
	row, err := queryRow(ctx, c.pg, `SELECT CASE setting WHEN '0' THEN set_config(name, '`+limit+`', false) END, setting
		FROM pg_settings WHERE name = 'wal_sender_timeout'`)
	if err != nil {
		c.Close()
		return nil, fmt.Errorf("setting wal_sender_timeout: %w", err)
	}
	if c.timeout, _ = time.ParseDuration(row[1] + "ms"); c.timeout <= 0 {
		c.timeout = defaultTimeout
	}
	return c, nil
}

// StayIdle lets the session be idle for any time, which suits one that holds neither lock nor slot.
func (c *Conn) StayIdle(ctx context.Context) error {
	if _, err := queryRow(ctx, c.pg, "SET idle_session_timeout = 0"); err != nil {
		return fmt.Errorf("setting idle_session_timeout: %w", err)
	}
	return nil
}

// Session returns the session, for as long as it is not streaming.
func (c *Conn) Session() *pgconn.PgConn { return c.pg }

// Patience is how long the server may be silent: its wal_sender_timeout, doubled for each of strikes.
// Restoring a huge transaction from disk can keep it from answering, and that must not fail for ever.
func (c *Conn) Patience(strikes int) time.Duration { return c.timeout << min(strikes, 8) }

// CanDecode reports whether the server can stream a slot, which a standby can since PostgreSQL 16.
func (c *Conn) CanDecode() bool { return !postgres.Standby(c.pg) || postgres.Version(c.pg) >= 16 }

// CanFailOver reports whether standbys can keep a copy of a slot of this server.
func (c *Conn) CanFailOver() bool { return !postgres.Standby(c.pg) && postgres.Version(c.pg) >= 17 }

// Close ends the session, unless a [Stream] has taken it over.
func (c *Conn) Close() { postgres.Close(c.pg) }

// System identifies a write-ahead log.
type System struct {
	ID       string
	Timeline int32
	// End is how far the log is flushed, or on a standby received.
	End offsets.LSN
	// Standby is set if the server was in recovery, and so may yet change its timeline.
	Standby bool
}

// Identify asks which log the server writes.
func (c *Conn) Identify(ctx context.Context) (System, error) {
	standby := postgres.Standby(c.pg) // before, so that a promotion in between is not missed
	result, err := pglogrepl.IdentifySystem(ctx, c.pg)
	if err != nil {
		return System{}, fmt.Errorf("identifying the server: %w", err)
	}
	return System{ID: result.SystemID, Timeline: result.Timeline, End: offsets.LSN(result.XLogPos), Standby: standby}, nil
}

// Fork returns where the server's timeline left an earlier one, and false if it does not descend from that.
func (c *Conn) Fork(ctx context.Context, system System, earlier int32) (offsets.LSN, bool, error) {
	if earlier >= system.Timeline {
		return 0, false, nil
	}
	history, err := pglogrepl.TimelineHistory(ctx, c.pg, system.Timeline)
	if err != nil {
		return 0, false, fmt.Errorf("reading the history of timeline %d: %w", system.Timeline, err)
	}
	for line := range strings.Lines(string(history.Content)) {
		if fields := strings.Fields(line); len(fields) >= 2 && fields[0] == strconv.Itoa(int(earlier)) {
			var fork offsets.LSN
			err := fork.UnmarshalText([]byte(fields[1]))
			return fork, err == nil, err
		}
	}
	return 0, false, nil
}

// queryRow returns the first row of a statement's result, or nil. A replication session takes no parameters.
func queryRow(ctx context.Context, conn *pgconn.PgConn, sql string) ([]string, error) {
	results, err := conn.Exec(ctx, sql).ReadAll()
	if err != nil || len(results) == 0 || len(results[0].Rows) == 0 {
		return nil, err
	}
	row := make([]string, len(results[0].Rows[0]))
	for i, value := range results[0].Rows[0] {
		row[i] = string(value)
	}
	return row, nil
}
