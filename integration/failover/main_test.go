//go:build failover

// Package failover tests the connector through the loss, promotion and replacement of real PostgreSQL servers.
package failover

import (
	"fmt"
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func TestMain(m *testing.M) { audit.Main(m) }

type properties = stack.Properties

const (
	orders  = "CREATE TABLE orders (id int PRIMARY KEY, status text);"
	signals = "CREATE TABLE signals (id text PRIMARY KEY, type text, data text);"
)

var load = audit.Workload{Keys: 200, Large: true}

// needVersion skips a test of what older servers cannot do.
func needVersion(r *audit.Rig, version int) {
	r.Helper()
	if r.DB.Server.Version(r) < version {
		r.Skipf("this came with PostgreSQL %d", version)
	}
}

// startStandby starts a standby of the rig's server on a physical slot, with the feedback that logical slots need.
func startStandby(r *audit.Rig, settings ...properties) *stack.Database {
	r.Helper()
	const name = "standby"
	r.Exec("SELECT pg_create_physical_replication_slot($1, true)", name)
	return stack.StartPostgres(r, stack.PostgresConfig{
		CopyOf:   r.DB.Server,
		Settings: stack.Merge(properties{"primary_slot_name": name, "cluster_name": name, "hot_standby_feedback": "on"}, stack.Merge(settings...)),
	}).Database(r.DB.Name)
}

// awaitReplay waits until a standby has all that the rig's server has written.
func awaitReplay(r *audit.Rig, standby *stack.Database) {
	r.Helper()
	standby.Await(r, "SELECT pg_last_wal_replay_lsn() >= $1::pg_lsn", stack.Value[string](r, r.DB, "SELECT pg_current_wal_flush_lsn()::text"))
}

// promote makes a standby the primary, and the rig's database.
func promote(r *audit.Rig, standby *stack.Database) {
	r.Helper()
	standby.Exec(r, "SELECT pg_promote()")
	r.DB = standby
}

func hosts(databases ...*stack.Database) string {
	return strings.Join(audit.Map(databases, func(db *stack.Database) string { return db.Server.Addr }), ",")
}

// configure changes a setting of a running server.
func configure(r *audit.Rig, db *stack.Database, name, value string) {
	r.Helper()
	db.Exec(r, fmt.Sprintf("ALTER SYSTEM SET %s = '%s'", name, value))
	db.Exec(r, "SELECT pg_reload_conf()")
	db.Await(r, "SELECT current_setting($1) = $2", name, value)
}

// signal asks for a snapshot of the table accounts.
func signal(r *audit.Rig, id, kind string) {
	r.Helper()
	r.Exec("INSERT INTO signals VALUES ($1, 'execute-snapshot', $2)", id, fmt.Sprintf(`{"type": %q, "data-collections": ["public.accounts"]}`, kind))
}

func countOp(events []audit.Event, op string) int {
	n := 0
	for _, e := range events {
		if e.Op == op {
			n++
		}
	}
	return n
}
