//go:build recovery

package recovery

import (
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func (p *pipeline) tool(name string, args ...string) {
	p.Helper()
	stack.RunCommand(p, name, exec.Command(filepath.Join(stack.PostgresPrograms(p), name), args...))
}

// dump saves the target, or what the arguments of pg_dump select. The function that it returns puts that back.
func (p *pipeline) dump(args ...string) (restore func()) {
	p.Helper()
	file := filepath.Join(stack.TempDir(p), "dump")
	p.tool("pg_dump", append(args, "--format=custom", "--file="+file, "--dbname="+p.target.URL())...)
	return func() {
		p.Helper()
		// A restore can lose a deadlock with the sink, and would then be run again.
		stack.Eventually(p, func() error {
			return exec.Command(filepath.Join(stack.PostgresPrograms(p), "pg_restore"),
				"--clean", "--if-exists", "--exit-on-error", "--dbname="+p.target.URL(), file).Run()
		})
	}
}

func TestTargetThatIsHarmedUnderARunningSinkBecomesRightWhileTheSourceIsQuiet(t *testing.T) {
	t.Parallel()
	sql := func(statement string) func(*pipeline) func() {
		return func(p *pipeline) func() { return func() { p.target.Exec(p, statement) } }
	}
	for name, prepare := range map[string]func(*pipeline) (harm func()){
		"table dropped":   sql("DROP TABLE items"),
		"table truncated": sql("TRUNCATE items"),
		"table restored":  func(p *pipeline) func() { return p.dump("--table=items") },
		"all restored":    func(p *pipeline) func() { return p.dump() },
		"all dropped":     sql("DROP SCHEMA walpost CASCADE; DROP TABLE items"),
	} {
		t.Run(name, func(t *testing.T) {
			p := newPipeline(t, nil)
			p.run()
			harm := prepare(p)
			p.Exec(changes)
			p.awaitRight()
			harm()
			p.awaitRight()
			if name == "all restored" { // The topic has all that the target lacks.
				p.expectNoRebuild()
			}
		})
	}
}

func TestWriteJustAfterATruncateOfTheTargetDoesNotHideTheLoss(t *testing.T) {
	p := newPipeline(t, properties{"canary.interval.ms": "0"}, hard)
	p.run()
	truncating := p.target.Conn(t)
	_, err := truncating.Exec(t.Context(), "BEGIN; TRUNCATE items")
	stack.Check(t, "truncating", err)
	p.Exec("INSERT INTO items VALUES (101, 'new')")
	p.target.Await(t, "SELECT count(*) > 0 FROM pg_locks WHERE relation = 'items'::regclass AND NOT granted")
	_, err = truncating.Exec(t.Context(), "COMMIT")
	stack.Check(t, "committing", err)
	p.awaitRight()
}

func TestTargetThatWasOnlyRewrittenIsNotReadAgain(t *testing.T) {
	p := newPipeline(t, nil)
	p.run()
	p.Exec(changes)
	p.awaitRight()
	p.target.Exec(t, "VACUUM FULL items")
	p.expectNoRebuild()
	p.stopSink()
	p.dump()()
	p.startSink()
	p.expectNoRebuild()
}

func TestTargetWithoutItsBookkeepingLosesTheRowsThatWereDeletedUnseen(t *testing.T) {
	t.Parallel()
	for _, loss := range []string{"DROP SCHEMA walpost CASCADE", "DROP TABLE walpost.positions"} {
		t.Run(loss, func(t *testing.T) {
			p := newPipeline(t, nil)
			p.run()
			p.stopSink()
			p.target.Exec(t, loss)
			// as a row whose tombstone has expired
			p.target.Exec(t, "INSERT INTO items (id, v, __version_commit) VALUES (500, 'deleted', 1)")
			p.forbidDeletes()
			p.startSink()
			p.awaitRight()
		})
	}
}

func TestHistoryHasEachChangeOnceAfterALossOnTheTarget(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(*pipeline) (harm func()){
		"restored alone": func(p *pipeline) func() { return p.dump("--table=items") },
		"without bookkeeping": func(p *pipeline) func() {
			return func() { p.target.Exec(p, "DROP SCHEMA walpost CASCADE") }
		},
	} {
		t.Run(name, func(t *testing.T) {
			const count = "SELECT __op, count(*) FROM items WHERE __op <> 'r' GROUP BY 1 ORDER BY 1"
			p := newPipeline(t, nil, properties{"write.mode": "append"})
			p.Start()
			p.startSink()
			p.awaitRows("SELECT count(*) FROM items", "100")
			harm := prepare(p)
			p.Exec(changes)
			p.awaitRows(count, "c|1", "d|10", "u|10")
			p.stopSink()
			harm()
			p.Exec("INSERT INTO items VALUES (102)")
			p.startSink()
			p.awaitRows("SELECT count(*) FROM items WHERE id = 102 AND __op = 'c'", "1")
			p.awaitReady()
			p.awaitRows(count, "c|2", "d|10", "u|10")
		})
	}
}

func TestFreshnessGoesBackWithARestoredTarget(t *testing.T) {
	p := newPipeline(t, nil)
	p.run()
	restore, dumped := p.dump(), time.Now()
	p.Exec(changes)
	p.awaitRight()
	asOf := func() time.Time {
		before := time.Now()
		age, found := p.sink.Metric(t, "walpost_sink_freshness_seconds")
		if !found {
			return time.Time{}
		}
		return before.Add(-time.Duration(age * float64(time.Second)))
	}
	stack.Await(t, "a canary from after the changes", func() bool { return asOf().After(dumped) })

	// The lock keeps the sink from catching up, but not from looking at its positions.
	p.sink.Freeze(t)
	p.target.Exec(t, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE datname = current_database() AND application_name LIKE 'walpost sink%' AND state <> 'idle'`)
	restore()
	lock := p.target.Conn(t)
	_, err := lock.Exec(t.Context(), "BEGIN; LOCK items IN SHARE MODE")
	stack.Check(t, "locking the target", err)
	p.sink.Thaw(t)
	stack.Await(t, "a freshness from before the dump", func() bool {
		at := asOf()
		return !at.IsZero() && at.Before(dumped)
	})

	_, err = lock.Exec(t.Context(), "COMMIT")
	stack.Check(t, "unlocking the target", err)
	p.awaitRight()
	stack.Await(t, "a new canary", func() bool { return asOf().After(dumped) })
}

func TestTargetWithHigherVersionsFollowsANewStart(t *testing.T) {
	p := newPipeline(t, nil, hard)
	p.run()
	p.Exec("DELETE FROM items WHERE id = 5")
	p.awaitRight()
	p.stopSink()
	p.Stop()
	// as if the old source's log had been far longer, and longest at a row that is gone
	p.target.Exec(t, `UPDATE items SET __version_commit = __version_commit + (1::int8 << 50);
		UPDATE walpost.absent_rows SET version_commit = version_commit + (1::int8 << 51)`)
	p.Exits(p.Command("teardown", "--topics", "--yes"), 0)
	p.Exec(changes + "; INSERT INTO items VALUES (5, 'back')")
	p.Start()
	p.startSink()
	p.awaitRight()
	p.Exec("UPDATE items SET v = 'last' WHERE id = 2")
	p.awaitEqual()
}

func TestSinkRefusesItsOwnSourceButNotACopyOfIt(t *testing.T) {
	t.Parallel()
	server := stack.StartPostgres(t, stack.PostgresConfig{})
	r := audit.On(t, server.NewDatabase(t), items, properties{"canary.interval.ms": "500"})
	p := &pipeline{Rig: r, target: r.DB, settings: stack.Merge(r.Kafka.Properties(), properties{
		"connection.url": r.DB.URL(), "topics": r.Topic("items"),
	})}
	refused := func() {
		t.Helper()
		for _, command := range []string{"sink", "check"} {
			r.Exits(r.Spawn(command, p.sinkFile()), 1, "public.items", "the source's own database")
		}
		r.Equal("the source's columns, and its schema walpost", r.DB.Rows(t,
			"SELECT relnatts, to_regnamespace('walpost') FROM pg_class WHERE relname = 'items'"), []string{"2|NULL"})
	}
	r.Start()
	r.Flush()
	refused()

	t.Log("The source is known after a restart that the connector has not seen.")
	r.Stop()
	server.Restart(t)
	refused()

	p.target = stack.StartPostgres(t, stack.PostgresConfig{CopyOf: server}).Database(r.DB.Name)
	p.target.Exec(t, "SELECT pg_promote()")
	p.settings["connection.url"] = p.target.URL()
	r.Start()
	r.Exec(changes)
	p.startSink()
	p.awaitRight()
}
