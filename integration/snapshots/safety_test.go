package snapshots

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

// lastWait starts the connector and leads its new slot to the last of the transactions that it waits for.
// One that begins now may still be open at the slot's starting point.
func lastWait(r *audit.Rig) (finish func()) {
	r.Helper()
	const open = "BEGIN; SELECT pg_current_xact_id()"
	first := r.Session(open)
	r.Launch()
	first.AwaitWaiter()
	second := r.Session(open)
	first.Exec("COMMIT")
	second.AwaitWaiter()
	return func() { second.Exec("COMMIT") }
}

func TestLSNGuardHoldsForAChangeWrittenBeforeTheSnapshotAndCommittedAfter(t *testing.T) {
	r := audit.NewPrivate(t, nil, audit.Accounts(3))
	finish := lastWait(r)
	early := r.Session("BEGIN; UPDATE accounts SET stamp = nextval('audit.stamps') WHERE id = 1")
	finish()
	ledger := r.Ledger()
	r.AwaitLine("msg=streaming")
	early.Exec("COMMIT")
	events := ledger.Check()
	r.Equal("the ops", audit.Map(events, func(e audit.Event) string { return e.Op }), []string{"r", "r", "r", "u"})
}

func TestLSNGuardHoldsForAChangeWrittenBeforeABackfillAndCommittedAfter(t *testing.T) {
	r := newRig(t, audit.Accounts(3), backfills(10))
	r.Start()
	ledger := r.Ledger()
	early := r.Session("BEGIN; UPDATE accounts SET stamp = nextval('audit.stamps') WHERE id = 1")
	r.fill("fill", "accounts")
	r.awaitNotification("fill", "COMPLETED")
	early.Exec("COMMIT")
	r.Equal("the ops", audit.Map(ledger.Check(), func(e audit.Event) string { return e.Op }), []string{"r", "r", "r", "u"})
}

// A read under a snapshot that counts such a commit as done finds it neither running nor committed, and marks its row
// as aborted: the row vanishes from the source.
func TestNoTableIsReadWhileACommitInTheSnapshotIsUnfinished(t *testing.T) {
	r := audit.NewPrivate(t, properties{"fsync": "on", "commit_siblings": "0", "autovacuum": "off"}, orders)
	finish := lastWait(r)
	thaw := freezeInsideCommit(r)
	finish()
	r.AwaitSlot()
	r.Await("a wait, or the end of the snapshot", func() bool { return r.Logged("visible") || r.Logged("snapshot finished") })
	inserted := thaw()
	r.AwaitLine("msg=streaming")
	r.Equal("the rows of the source", stack.Value[int](t, r.DB, "SELECT count(*) FROM orders"), 2+inserted)
	r.Mirrors("orders")
}

// freezeInsideCommit inserts orders until it has suspended a backend whose commit record is flushed but whose commit
// is not yet recorded as such. It catches the backend while it queues for the log behind another, suspended as well.
func freezeInsideCommit(r *audit.Rig) (thaw func() (inserted int)) {
	r.Helper()
	signal := func(s *audit.Session, sig syscall.Signal) {
		stack.Check(r, "signalling a backend", syscall.Kill(s.Pid(), sig))
	}
	waits := func(s *audit.Session, done <-chan struct{}, condition string) bool {
		for {
			select {
			case <-done:
				return false
			default:
			}
			if stack.Value[bool](r, r.DB, "SELECT coalesce("+condition+", false) FROM pg_stat_activity WHERE pid = $1", s.Pid()) {
				return true
			}
		}
	}
	// This session keeps the log's lock for a tenth of a second at each commit.
	blocker, victim := r.Session("SET commit_delay = 100000"), r.Session("SELECT")
	r.Cleanup(func() {
		_, _ = syscall.Kill(blocker.Pid(), syscall.SIGCONT), syscall.Kill(victim.Pid(), syscall.SIGCONT)
	})
	for attempt := 1; ; attempt++ {
		blocked := blocker.Go("SELECT pg_logical_emit_message(true, 'filler', '')")
		waits(blocker, blocked, "state = 'active'")
		signal(blocker, syscall.SIGSTOP)
		committed := victim.Go(fmt.Sprintf("INSERT INTO orders VALUES (%d, 'stalled')", 2+attempt))
		caught := waits(victim, committed, "wait_event = 'WALWrite'")
		if caught {
			signal(victim, syscall.SIGSTOP)
		}
		signal(blocker, syscall.SIGCONT)
		<-blocked
		if caught {
			return func() int {
				signal(victim, syscall.SIGCONT)
				<-committed
				return attempt
			}
		}
	}
}

func TestTransactionThatBlocksTheSlotIsNamedAndInterruptionCancelsTheWait(t *testing.T) {
	r := audit.NewPrivate(t, nil, orders)
	blocker := r.Session("BEGIN; INSERT INTO orders VALUES (3)")
	r.Launch()
	r.AwaitLine(fmt.Sprint("pid=", blocker.Pid()), "age=")
	r.Walpost.Signal(t, syscall.SIGINT)
	r.Exits(r.Walpost, 0)
	r.DB.Await(t, "SELECT NOT EXISTS (SELECT FROM pg_replication_slots UNION ALL SELECT FROM pg_stat_activity WHERE backend_type = 'walsender')")
	blocker.Exec("COMMIT")
	r.Start()
	r.Mirrors("orders")
}

func TestTableRewrittenBeforeItIsLockedIsNotTakenForEmpty(t *testing.T) {
	t.Parallel()
	for table, rewrite := range map[string]string{
		"orders": "ALTER TABLE orders ALTER id TYPE bigint",
		"sales":  "ALTER TABLE sales ALTER id TYPE bigint", // only its partition has a file
	} {
		t.Run(table, func(t *testing.T) {
			r := audit.New(t, orders+`
				CREATE TABLE sales (id int, shop int, PRIMARY KEY (id, shop)) PARTITION BY LIST (shop);
				CREATE TABLE sales_1 PARTITION OF sales DEFAULT; INSERT INTO sales VALUES (1, 1)`,
				properties{"publish.via.partition.root": "true"})
			exported := r.Valve().HoldAt("SET TRANSACTION SNAPSHOT")
			r.Launch()
			exported.Await()
			r.Exec(rewrite)
			exported.Release()
			r.AwaitLine("msg=streaming")
			r.Mirrors(table)
		})
	}
}

func TestSnapshotIsTakenAgainIfItsExporterEndsBeforeTheImport(t *testing.T) {
	r := audit.New(t, orders)
	exported := r.Valve().HoldAt("SET TRANSACTION SNAPSHOT")
	r.Launch()
	exported.Await()
	r.Exec("SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = $1 AND backend_type = 'walsender'", r.DB.Name)
	exported.Release()
	r.AwaitLine("msg=streaming")
	r.Expect("orders", order1, order2)
}

func TestRowSecurityIsAnErrorAndNotAnEmptyTable(t *testing.T) {
	r := audit.New(t, orders+"ALTER TABLE orders ENABLE ROW LEVEL SECURITY; CREATE PUBLICATION ready FOR TABLE orders, fence",
		properties{"publication.name": "ready"})
	role := r.Role("GRANT SELECT ON orders, fence TO %[1]s")
	r.Launch()
	r.Fails("orders", "BYPASSRLS")
	r.Exec("ALTER ROLE " + role + " BYPASSRLS")
	r.Start()
	r.Expect("orders", order1, order2)
}

// everyRead returns the events of a table after an initial snapshot, a backfill, a blocking snapshot and a change.
func everyRead(r rig, table, change string) []string {
	r.Helper()
	r.Properties["snapshot.mode"] = "initial"
	r.Start()
	r.fill("fill", table)
	r.awaitNotification("fill", "COMPLETED")
	r.signal("block", "execute-snapshot", `{"type": "blocking", "data-collections": ["public.`+table+`"]}`)
	r.Walpost.AwaitLogCount(r, "snapshot finished", 2)
	r.Exec(change)
	return audit.Strings(r.Settled(table))
}

func TestEveryReadObeysThePublicationsFilterAndColumns(t *testing.T) {
	r := newRig(t, orders+"ALTER TABLE orders ADD secret text DEFAULT 'hidden'", backfills(1), properties{"publication.name": "ready"})
	if r.DB.Server.Version(t) < 15 {
		t.Skip("row filters and column lists came with PostgreSQL 15")
	}
	r.Exec("CREATE PUBLICATION ready FOR TABLE orders (id, status) WHERE (id > 1), fence, signals")
	r.Role("GRANT SELECT (id, status) ON orders TO %[1]s; GRANT SELECT ON fence TO %[1]s; GRANT INSERT ON signals TO %[1]s")
	r.Equal("the events", everyRead(r, "orders", "UPDATE orders SET status = 'sent'"), []string{order2, order2, order2, `u {"id":2,"status":"sent"}`})
}

func TestEveryReadHasTheGeneratedColumnsThatTheStreamHas(t *testing.T) {
	t.Parallel()
	for options, row := range map[string]string{"": `{"id":1}`, "WITH (publish_generated_columns = stored)": `{"id":1,"twice":2}`} {
		t.Run(row, func(t *testing.T) {
			r := newRig(t, "CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (2 * id) STORED); INSERT INTO t VALUES (1)",
				backfills(10), properties{"publication.name": "ready"})
			if options != "" && r.DB.Server.Version(t) < 18 {
				t.Skip("generated columns are published since PostgreSQL 18")
			}
			r.Exec("CREATE PUBLICATION ready FOR TABLE t, fence, signals " + options)
			r.Equal("the events", everyRead(r, "t", "UPDATE t SET id = id"), []string{"r " + row, "r " + row, "r " + row, "u " + row})
		})
	}
}

func TestStreamGoesOnWhileASnapshotWaitsForAnOpenTransaction(t *testing.T) {
	r := audit.NewPrivate(t, nil, audit.Accounts(100)+signalTable, properties{"signal.data.collection": "public.signals"})
	r.Start()
	ledger, writers := r.Ledger(), r.Write(audit.Workload{Keys: 100})
	open := r.Session("BEGIN; INSERT INTO accounts VALUES (1000, 0)")
	r.Exec(`INSERT INTO signals VALUES ('whole', 'execute-snapshot', '{"type": "blocking", "data-collections": ["public.accounts"]}')`)
	open.AwaitWaiter()
	writers.Advance(20)
	r.Flush()
	open.Exec("COMMIT")
	r.Walpost.AwaitLogCount(t, "snapshot finished", 2)
	writers.Stop()
	ledger.Check()
}
