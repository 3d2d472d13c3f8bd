package wal

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/offsets"
)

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
	if failover && c.CanFailOver() {
		options = "LOGICAL pgoutput (SNAPSHOT 'export', FAILOVER true)"
	}
	return c.create(ctx, watch, name, options, nil)
}

// CreateTemporarySlot makes a slot that ends with the session, for the sake of its snapshot. While that waits for
// open transactions, another goroutine calls beyond with places in the log that its point will lie beyond.
func (c *Conn) CreateTemporarySlot(ctx context.Context, watch *pgx.Conn, beyond func(offsets.LSN)) (Export, error) {
	return c.create(ctx, watch, "walpost_snapshot_"+strings.ToLower(rand.Text()), "TEMPORARY LOGICAL pgoutput EXPORT_SNAPSHOT", beyond)
}

func (c *Conn) create(ctx context.Context, watch *pgx.Conn, name, options string, beyond func(offsets.LSN)) (Export, error) {
	if !c.CanDecode() {
		return Export{}, errors.New("the server is a standby, and PostgreSQL streams from one only since version 16. Let database.hostname lead to the primary")
	}
	creator, standby, made, watched := int32(c.pg.PID()), postgres.Standby(c.pg), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(watched)
		c.follow(ctx, watch, creator, standby, made, beyond)
	}()
	row, err := queryRow(ctx, c.pg, "CREATE_REPLICATION_SLOT "+postgres.Identifier(name)+" "+options)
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

// follow says, until done, what the session creator waits for. It ends at an error, which the next user of conn meets too.
func (c *Conn) follow(ctx context.Context, conn *pgx.Conn, creator int32, standby bool, done <-chan struct{}, beyond func(offsets.LSN)) {
	const pollEvery, firstReport, reportEvery = 100 * time.Millisecond, 2 * time.Second, 30 * time.Second
	var poll <-chan time.Time
	if beyond != nil && !standby {
		poll = time.Tick(pollEvery)
	}
	report := time.After(firstReport)
	for err := error(nil); err == nil; {
		select {
		case <-done:
			return
		case <-poll:
			err = bound(ctx, conn, creator, beyond)
		case <-report:
			if report = time.After(reportEvery); standby {
				c.log.Warn("creating a slot on a standby waits for the primary to log that its open transactions have ended; " +
					"if the primary is idle, run this there: SELECT pg_log_standby_snapshot();")
			} else {
				err = c.reportBlockers(ctx, conn, creator)
			}
		}
	}
}

// bound calls beyond with the end of the log, if creator still waits for a transaction after that was read.
// A slot's point is a record that lists that transaction as ended, so it is yet to be written.
func bound(ctx context.Context, conn *pgx.Conn, creator int32, beyond func(offsets.LSN)) error {
	var (
		text  []byte
		end   offsets.LSN
		waits bool
	)
	err := conn.QueryRow(ctx, "SELECT pg_current_wal_flush_lsn()::text").Scan(&text)
	if err == nil {
		err = conn.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_stat_get_activity($1) WHERE wait_event = 'transactionid')", creator).Scan(&waits)
	}
	if err = errors.Join(err, end.UnmarshalText(text)); err == nil && waits {
		beyond(end)
	}
	return err
}

func (c *Conn) reportBlockers(ctx context.Context, conn *pgx.Conn, creator int32) error {
	// A prepared transaction has pid 0, and another role's start time is hidden without pg_read_all_stats.
	const sql = `SELECT b.pid, coalesce(a.application_name, 'a prepared transaction'),
			coalesce(extract(epoch FROM now() - a.xact_start)::int || 's', 'unknown')
		FROM unnest(pg_blocking_pids($1)) b (pid) LEFT JOIN pg_stat_activity a USING (pid)`
	var (
		blocker          int32
		application, age string
	)
	rows, _ := conn.Query(ctx, sql, creator) // ForEachRow returns the error.
	_, err := pgx.ForEachRow(rows, []any{&blocker, &application, &age}, func() error {
		c.log.Warn("creating a slot waits for an open transaction; end it, or wait", "pid", blocker, "application", application, "age", age)
		return nil
	})
	return err
}
