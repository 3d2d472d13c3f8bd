package wal

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/offsets"
)

// Slot is a row of pg_replication_slots.
type Slot struct {
	Name      string      `json:"slot_name"`
	Plugin    string      `json:"plugin"`
	Database  string      `json:"database"`
	Restart   offsets.LSN `json:"restart_lsn"`
	Confirmed offsets.LSN `json:"confirmed_flush_lsn"`
	WALStatus string      `json:"wal_status"`
	// Conflicting is there since PostgreSQL 16, and Invalidation since 17.
	Conflicting  bool   `json:"conflicting"`
	Invalidation string `json:"invalidation_reason"`
}

// Invalid reports whether the server has given up what the slot needs.
func (s *Slot) Invalid() bool { return s.WALStatus == "lost" || s.Conflicting || s.Invalidation != "" }

// FindSlot returns false if there is no slot of that name.
func FindSlot(ctx context.Context, conn *pgx.Conn, name string) (*Slot, bool, error) {
	var text []byte
	err := conn.QueryRow(ctx, "SELECT to_json(s)::text FROM pg_replication_slots s WHERE slot_name = $1", name).Scan(&text)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, false, nil
	}
	var slot Slot
	if err == nil {
		err = json.Unmarshal(text, &slot)
	}
	if err != nil {
		return nil, false, fmt.Errorf("looking up slot %s: %w", name, err)
	}
	return &slot, true, nil
}

// ErrExportLost means that an [Export] can no longer be imported. Another can be made.
var ErrExportLost = errors.New("the session that exported it has ended")

// Export is a snapshot that holds exactly the transactions that commit before Point. It can be imported until
// the session that made it is used again.
type Export struct {
	Name  string
	Point offsets.LSN
}

// CreateSlot makes the connector's slot. While that waits for open transactions, watch is used to say which.
func (c *Conn) CreateSlot(ctx context.Context, watch *pgx.Conn, name string, failover bool) (Export, error) {
	options := "LOGICAL pgoutput EXPORT_SNAPSHOT"
	if failover {
		var able bool
		err := watch.QueryRow(ctx, "SELECT current_setting('server_version_num')::int >= 170000 AND NOT pg_is_in_recovery()").Scan(&able)
		if err != nil {
			return Export{}, fmt.Errorf("asking for the server's version: %w", err)
		}
		if able {
			options = "LOGICAL pgoutput (SNAPSHOT 'export', FAILOVER true)"
		} else {
			c.log.Warn("slot.failover needs a primary with PostgreSQL 17 or later; this slot will not survive a failover", "slot", name)
		}
	}
	return c.create(ctx, watch, name, options)
}

// CreateTemporarySlot makes a slot that ends with the session, for the sake of its snapshot.
func (c *Conn) CreateTemporarySlot(ctx context.Context, watch *pgx.Conn) (Export, error) {
	return c.create(ctx, watch, "walpost_snapshot_"+strings.ToLower(rand.Text()), "TEMPORARY LOGICAL pgoutput EXPORT_SNAPSHOT")
}

func (c *Conn) create(ctx context.Context, watch *pgx.Conn, name, options string) (Export, error) {
	pid, made, watched := c.pg.PID(), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(watched)
		c.reportBlockers(ctx, watch, pid, made)
	}()
	row, err := queryRow(ctx, c.pg, "CREATE_REPLICATION_SLOT "+pgx.Identifier{name}.Sanitize()+" "+options)
	close(made)
	<-watched

	var export Export
	switch {
	case postgres.Code(err) == "53400":
		// Not wrapped: unlike other shortages, this one does not pass.
		return export, fmt.Errorf("cannot create slot %s: all replication slots are in use. Drop one that is abandoned (see pg_replication_slots), "+
			"or raise max_replication_slots. A snapshot that is resumed or repeated needs a second slot for a moment", name)
	case err == nil && len(row) < 3:
		err = errors.New("the server exported no snapshot")
	case err == nil:
		export.Name, err = row[2], export.Point.UnmarshalText([]byte(row[1]))
	}
	if err != nil {
		return export, fmt.Errorf("creating slot %s: %w", name, err)
	}
	return export, nil
}

// reportBlockers names the transactions that the session pid waits for, until done.
func (c *Conn) reportBlockers(ctx context.Context, conn *pgx.Conn, pid uint32, done <-chan struct{}) {
	const (
		first, later = 2 * time.Second, 30 * time.Second
		// A prepared transaction has pid 0, and another role's start time is hidden without pg_read_all_stats.
		sql = `SELECT b.pid, coalesce(a.application_name, 'a prepared transaction'),
				coalesce(extract(epoch FROM now() - a.xact_start)::int || 's', 'unknown')
			FROM unnest(pg_blocking_pids($1)) b (pid) LEFT JOIN pg_stat_activity a USING (pid)`
	)
	for wait := first; ; wait = later {
		select {
		case <-done:
			return
		case <-time.After(wait):
		}
		var (
			blocker          int32
			application, age string
		)
		rows, _ := conn.Query(ctx, sql, int32(pid)) // ForEachRow returns the error.
		_, err := pgx.ForEachRow(rows, []any{&blocker, &application, &age}, func() error {
			c.log.Warn("creating a slot waits for an open transaction; end it, or wait", "pid", blocker, "application", application, "age", age)
			return nil
		})
		if err != nil {
			return // The next user of conn meets the same fault.
		}
	}
}

// DropSlot drops a slot, waiting for its last reader to go.
func (c *Conn) DropSlot(ctx context.Context, name string) error {
	if _, err := queryRow(ctx, c.pg, "DROP_REPLICATION_SLOT "+pgx.Identifier{name}.Sanitize()+" WAIT"); err != nil {
		return fmt.Errorf("dropping slot %s: %w", name, err)
	}
	return nil
}
