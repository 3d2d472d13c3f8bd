//go:build hosted

package hosted

import (
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/integration/stack"
)

// ignoringParameters has PgBouncer drop the startup parameters that it would refuse, as its users are often told to.
var ignoringParameters = stack.Properties{"ignore_startup_parameters": "IntervalStyle,extra_float_digits,bytea_output," +
	"quote_all_identifiers,array_nulls,xmloption,row_security,statement_timeout,lock_timeout,idle_session_timeout," +
	"idle_in_transaction_session_timeout,default_transaction_isolation,search_path,options,replication"}

var poolers = map[string]stack.Properties{
	"session mode":     nil,
	"transaction mode": {"pool_mode": "transaction"},
	// Each transaction gets another backend than the last.
	"transaction mode, ignoring parameters": stack.Merge(ignoringParameters,
		stack.Properties{"pool_mode": "transaction", "server_round_robin": "1", "min_pool_size": "3"}),
}

// awkwardDefaults change what values mean, or how they are printed, in a transaction that lacks walpost's settings.
func awkwardDefaults(t *testing.T, db *stack.Database) {
	for _, setting := range []string{
		"bytea_output = escape", "IntervalStyle = sql_standard", "TimeZone = 'America/Lima'", "extra_float_digits = -10",
		"array_nulls = off", "default_transaction_isolation = serializable",
	} {
		db.Exec(t, "ALTER DATABASE "+db.Name+" SET "+setting)
	}
}

func TestEveryCommandWorksThroughAPoolerBeforeTheTarget(t *testing.T) {
	t.Parallel()
	for name, settings := range poolers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPipeline(t, `
				CREATE TABLE items (id int PRIMARY KEY, b bytea, f float8, at timestamptz, span interval, tags text[]);
				INSERT INTO items SELECT i, '\x00ff', 0.1::float8 + 0.2, now(), '1 hour', '{a,NULL}' FROM generate_series(1, 100) i`)
			awkwardDefaults(t, p.target)
			pooler := stack.StartPgBouncer(t, p.target.Server, settings)
			p.sink["connection.url"] = urlAt(pooler.Addr, p.target)
			const rows = "SELECT id, encode(b, 'hex'), encode(float8send(f), 'hex'), extract(epoch FROM at)::text, " +
				"extract(epoch FROM span)::text, tags[2] IS NULL FROM items ORDER BY id"

			p.start("check").AwaitExit(t, 0)
			run := p.start("run")
			p.awaitCopy(run, rows)
			for id := range 3 { // A direct connection would prepare the statements for single rows.
				p.db.Exec(t, "UPDATE items SET f = f * 3 WHERE id = $1", id+1)
				p.awaitCopy(run, rows)
			}
			p.start("status").AwaitExit(t, 0)
			p.start("verify").AwaitExit(t, 0)
			p.target.Exec(t, "UPDATE items SET f = f + 1e-15 WHERE id = 50")
			p.start("verify").AwaitExit(t, 1)
			p.start("verify", "--repair").Wait(t)
			p.awaitCopy(run, rows)
			run.Stop(t)
			p.start("offsets", "show", "--sink", p.target.Name).AwaitExit(t, 0, ".public.items")
			p.start("offsets", "reset", "--sink", p.target.Name, "--yes").AwaitExit(t, 0)
			p.start("check").AwaitExit(t, 0)
			checkNothingLeftBehind(t, pooler, p.target)
		})
	}
}

// checkNothingLeftBehind borrows all the pooler's backends at once, and looks at each as another client would find it.
func checkNothingLeftBehind(t *testing.T, pooler *stack.Server, db *stack.Database) {
	t.Helper()
	for range stack.Value[int](t, db, "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()") {
		conn, err := pgx.Connect(t.Context(), urlAt(pooler.Addr, db)+"?default_query_exec_mode=simple_protocol")
		stack.Check(t, "connecting to the pooler", err)
		t.Cleanup(func() { _ = conn.PgConn().Conn().Close() })
		_, err = conn.Exec(t.Context(), "BEGIN")
		stack.Check(t, "borrowing a backend", err)
		var left []string
		stack.Check(t, "looking at a backend", conn.QueryRow(t.Context(), `SELECT ARRAY(
			SELECT name FROM pg_settings WHERE source = 'session' AND setting <> reset_val
				AND name NOT IN ('application_name', 'transaction_isolation')
			UNION ALL SELECT statement FROM pg_prepared_statements
			UNION ALL SELECT 'a lock' FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())`).Scan(&left))
		if len(left) > 0 {
			t.Errorf("another client of the pooler finds %q", left)
		}
	}
}

func TestTheSinkOutlastsARestartOfThePooler(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, items)
	pooler := stack.StartPgBouncer(t, p.target.Server, poolers["transaction mode"])
	p.sink["connection.url"] = urlAt(pooler.Addr, p.target)
	run := p.start("run")
	p.insertArrives(run)

	pooler.Kill(t)
	pooler.Start(t)
	p.insertArrives(run)

	// The pooler reports a server that turns it away under the code of a protocol violation.
	admin := p.target.Server.Database("postgres")
	admin.Exec(t, "ALTER DATABASE "+p.target.Name+" ALLOW_CONNECTIONS false")
	admin.Exec(t, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = $1", p.target.Name)
	p.db.Exec(t, "UPDATE items SET name = 'changed'")
	pooler.Process(t).AwaitLog(t, "not currently accepting connections")
	admin.Exec(t, "ALTER DATABASE "+p.target.Name+" ALLOW_CONNECTIONS true")
	pooler.Kill(t)
	pooler.Start(t)
	p.insertArrives(run)
}

func TestAPoolerBeforeTheSourceIsRefusedByName(t *testing.T) {
	t.Parallel()
	for name, settings := range poolers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPipeline(t, items)
			pooler := stack.StartPgBouncer(t, p.db.Server, settings)
			p.source["database.port"], p.source["database.initial.statements"] = pooler.Port(), "SET work_mem = '5MB'"
			for _, command := range []string{"check", "connect", "verify"} {
				p.start(command).AwaitExit(t, 1, "connection pooler", "the server itself")
			}
			p.source["snapshot.mode"] = "initial_only"
			p.start("connect").AwaitExit(t, 1, "connection pooler")
			checkNothingLeftBehind(t, pooler, p.db)
		})
	}
}
