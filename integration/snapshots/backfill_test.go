package snapshots

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

var strategies = map[string]properties{
	"insert_insert": {},
	"insert_delete": {"incremental.snapshot.watermarking.strategy": "insert_delete"},
	"read.only":     {"read.only": "true"},
}

func TestBackfillUnderWritersAndKillsReadsEachRowOnceAndNoneStale(t *testing.T) {
	t.Parallel()
	for name, strategy := range strategies {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, audit.Accounts(1500), backfills(25), strategy, audit.Partitions(3))
			r.Exec("UPDATE accounts SET body = repeat(md5(id::text), 80), stamp = nextval('audit.stamps') WHERE id % 2 = 0")
			valve := r.Valve()
			r.Start()
			ledger, writers := r.Ledger(), r.Write(audit.Workload{Keys: 600, Large: true})
			holds := []*audit.Hold{valve.HoldAt("row 700."), valve.HoldAt("row 1200.")}
			r.fill("fill", "accounts")
			for _, hold := range holds {
				hold.Await()
				writers.Advance(20)
				r.Kill()
				hold.Release()
				r.Start()
			}
			r.awaitNotification("fill", "COMPLETED")
			writers.Stop()
			events := ledger.Check()
			readOnce(t, events)
			for _, e := range events {
				if e.Op == "r" && e.Source.Snapshot != "incremental" {
					t.Fatalf("%v has the marker %q", e, e.Source.Snapshot)
				}
			}
			r.Equal("the starts and ends", []int{r.notified("fill", "STARTED"), r.notified("fill", "COMPLETED")}, []int{1, 1})
		})
	}
}

func TestWatermarksAreWrittenAsTheStrategySays(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]struct{ published, left string }{
		"insert_insert": {"c snapshot-window-open,c snapshot-window-close", "snapshot-window-close,snapshot-window-open"},
		"insert_delete": {"c snapshot-window-open,d ,- ", ""},
		"read.only":     {"", ""},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, orders, backfills(10), strategies[name])
			r.Start()
			r.fill("fill", "orders")
			r.awaitNotification("fill", "COMPLETED")
			r.Expect("orders", order1, order2)
			published := audit.Map(r.Settled("signals")[1:], func(e audit.Event) string { return e.Op + " " + e.After.Text("type") })
			r.Equal("the first window", strings.Join(published[:min(len(published), strings.Count(want.published, " "))], ","), want.published)
			r.Equal("the rows left", strings.Join(r.DB.Rows(t, "SELECT DISTINCT type FROM signals WHERE id <> 'fill' ORDER BY 1"), ","), want.left)
		})
	}
}

func TestReadOnlyBackfillWritesNothingAtAll(t *testing.T) {
	r := withChannels(audit.NewPrivate(t, properties{"autovacuum": "off"}, orders, backfills(1),
		properties{"read.only": "true", "signal.enabled.channels": "kafka", "signal.data.collection": ""}))
	r.Start()
	nextXID := func() []string { return r.DB.Rows(t, "SELECT pg_snapshot_xmax(pg_current_snapshot())") }
	before := nextXID()
	r.fill("fill", "orders")
	r.awaitNotification("fill", "COMPLETED")
	r.Equal("the next transaction id", nextXID(), before)
	r.Expect("orders", order1, order2)
}

func TestStreamGoesOnWhileAChunkIsRead(t *testing.T) {
	t.Parallel()
	for name, strategy := range strategies {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, audit.Accounts(4)+"UPDATE accounts SET body = repeat(md5(id::text), 80), stamp = nextval('audit.stamps')",
				backfills(10), strategy, properties{"unavailable.value.handling.mode": "placeholder"})
			reading := r.Valve().HoldAt("row 1.")
			r.Start()
			r.fill("fill", "accounts")
			reading.Await()
			// The chunk has the older rows. The update of row 2 lacks the large value, which only the chunk can supply.
			r.Exec(`UPDATE accounts SET note = 'whole', body = 'small' WHERE id = 1; UPDATE accounts SET note = 'partial' WHERE id = 2;
				DELETE FROM accounts WHERE id = 3`)
			r.Flush()
			reading.Release()
			r.awaitNotification("fill", "COMPLETED")
			r.Mirrors("accounts")
		})
	}
}

func TestTruncateWhileAChunkIsReadBringsNoRowBack(t *testing.T) {
	r := newRig(t, audit.Accounts(4), backfills(10))
	reading := r.Valve().HoldAt("row 1.")
	r.Start()
	r.fill("fill", "accounts")
	reading.Await()
	truncated := r.Session("SELECT").Go("TRUNCATE accounts")
	reading.Release()
	<-truncated
	r.awaitNotification("fill", "COMPLETED")
	r.Exec("INSERT INTO accounts VALUES (9, 9)")
	r.Flush()
	floor := r.Floors()[0]
	for _, e := range r.Settled("accounts") {
		if e.Op == "r" && !floor.Voids(e) {
			t.Errorf("%v at %s outlives the truncate at %s", e, e.Source.Sequence, floor.Version)
		}
	}
}

func TestCommitThatQueriesCannotSeeYetLeavesNoStaleRow(t *testing.T) {
	t.Parallel()
	for name, strategy := range strategies {
		t.Run(name, func(t *testing.T) {
			r := withChannels(audit.NewPrivate(t, audit.AbsentStandby, signalTable+audit.Accounts(3), backfills(10), strategy))
			r.Start()
			ledger := r.Ledger()
			reveal := r.CommitUnseen("UPDATE accounts SET stamp = nextval('audit.stamps') WHERE id = 1; DELETE FROM accounts WHERE id = 2")
			r.AwaitAny("accounts")
			if name == "read.only" { // what was streamed before a restart counts too
				r.Kill()
				r.Start()
			}
			r.fill("fill", "accounts")
			r.Await("a wait, or the end of the backfill", func() bool { return r.Logged("visible") || r.Logged("backfill finished") })
			r.Flush()
			reveal()
			r.awaitNotification("fill", "COMPLETED")
			ledger.Check()
		})
	}
}

func TestChunksFollowTheServersOrderOfKeys(t *testing.T) {
	t.Parallel()
	for name, kind := range keyKinds {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, keyTypes+"CREATE TABLE t ("+kind.columns+", PRIMARY KEY ("+kind.key+"));"+
				"INSERT INTO t SELECT "+kind.values+" FROM generate_series(0, 99) i", backfills(7))
			r.Start()
			r.fill("fill", "t")
			r.awaitNotification("fill", "COMPLETED")
			r.Equal("the rows", audit.Afters(r.Settled("t")), r.Rows("TABLE t"))
		})
	}
}

func TestConditionsNarrowABackfill(t *testing.T) {
	r := newRig(t, orders+"CREATE TABLE orders_eu AS TABLE orders; ALTER TABLE orders_eu ADD PRIMARY KEY (id);"+
		"CREATE TABLE other (id int PRIMARY KEY); INSERT INTO other VALUES (1)", backfills(1))
	r.Start()
	r.signal("fill", "execute-snapshot", `{"data-collections": ["public\\.ord.*"], "type": "INCREMENTAL", "additional-conditions": [
		{"data-collection": "public.ORDERS", "filter": "status LIKE 'p%' OR id IN (SELECT -id FROM other) -- paid only"}]}`)
	r.awaitNotification("fill", "COMPLETED")
	r.Expect("orders", order2)
	r.Expect("orders_eu", order1, order2)
	r.Expect("other")
}

func TestSurrogateKeyOrdersTheChunksEvenIfItRepeats(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (id int PRIMARY KEY, day int NOT NULL); INSERT INTO t SELECT i, (20 - i) / 5 FROM generate_series(1, 20) i",
		backfills(3))
	r.Start()
	r.signal("fill", "execute-snapshot", `{"data-collections": ["public.t"], "surrogate-key": "day"}`)
	r.awaitNotification("fill", "COMPLETED")
	events := r.Mirrors("t")
	readOnce(t, events)
	r.Equal("the first and last day", []int{events[0].After.Int("day"), events[19].After.Int("day")}, []int{0, 3})
}

func TestSchemaChangeInMidBackfillIsSurvived(t *testing.T) {
	r := newRig(t, audit.Accounts(100), backfills(10))
	r.Exec("DROP TRIGGER note ON accounts") // The journal needs the column that is about to go.
	midway := r.Valve().HoldAt("row 45.")
	r.Start()
	r.fill("fill", "accounts")
	midway.Await()
	migration := r.Session("SELECT")
	altered := migration.Go(`ALTER TABLE accounts DROP body, ADD region text DEFAULT 'eu', ALTER id TYPE bigint;
		UPDATE accounts SET note = 'changed' WHERE id IN (5, 46, 95)`)
	r.DB.Await(t, "SELECT wait_event_type = 'Lock' OR state = 'idle' AND query LIKE 'ALTER%' FROM pg_stat_activity WHERE pid = $1", migration.Pid())
	midway.Release()
	<-altered
	r.awaitNotification("fill", "COMPLETED")
	last := map[int]audit.Row{}
	for _, e := range r.Settled("accounts") {
		last[e.ID()] = e.After
	}
	r.Equal("the rows read", len(last), 100)
	r.Equal("the changed rows", []string{last[5].Text("note"), last[46].Text("note"), last[95].Text("note")}, []string{"changed", "changed", "changed"})
	r.Equal("the last row", strings.ReplaceAll(string(last[100]), " ", ""), `{"id":100,"stamp":100,"note":"row100.","region":"eu"}`)
}

func TestRateCapSlowsABackfill(t *testing.T) {
	r := newRig(t, audit.Accounts(300), backfills(1024), properties{"incremental.snapshot.max.rows.per.second": "100"})
	r.Start()
	began := time.Now()
	r.fill("fill", "accounts")
	r.awaitNotification("fill", "COMPLETED")
	if took := time.Since(began); took < 2*time.Second { // the first second's rows may come at once
		t.Errorf("300 rows took %v at 100 a second", took)
	}
	r.Mirrors("accounts")
}

func TestBlockingSnapshotMeetsTheStreamExactlyAndOutlastsAKill(t *testing.T) {
	r := newRig(t, audit.Accounts(3000)+orders, backfills(10))
	midway := r.Valve().HoldAt("row 2500.")
	r.Start()
	ledger, writers := r.Ledger(), r.Write(audit.Workload{Keys: 2000, Large: true})
	r.signal("block", "execute-snapshot", `{"type": "blocking", "data-collections": ["public.accounts", "public.orders"],
		"additional-conditions": [{"data-collection": "public.orders", "filter": "SELECT * FROM public.orders WHERE id = 2"}]}`)
	midway.Await()
	writers.Advance(20)
	r.Kill()
	midway.Release()
	r.Launch()
	r.AwaitLine("snapshot finished")
	writers.Advance(20)
	writers.Stop()
	ledger.Check()
	r.Equal("the marker", r.Expect("orders", order2)[0].Source.Snapshot, "last")
}

func TestFilterCanWriteNothing(t *testing.T) {
	t.Parallel()
	const erase = "CREATE FUNCTION erase() RETURNS bool LANGUAGE sql AS 'DELETE FROM public.orders; SELECT true';"
	for kind, filters := range map[string][]string{
		"incremental": {"public.erase()", "true); DELETE FROM public.orders; SELECT (true", "true); COMMIT; DELETE FROM public.orders; --"},
		"blocking": {
			"SELECT * FROM public.orders WHERE public.erase()", "DELETE FROM public.orders RETURNING *",
			"SELECT * FROM public.orders) q; COMMIT; DELETE FROM public.orders; SELECT * FROM (SELECT * FROM public.orders",
		},
	} {
		t.Run(kind, func(t *testing.T) {
			r := newRig(t, orders+erase, backfills(10))
			r.Start()
			for i, filter := range filters {
				id := fmt.Sprint("filter-", i)
				r.signal(id, "execute-snapshot", fmt.Sprintf(`{"type": %q, "data-collections": ["public.orders"],
					"additional-conditions": [{"data-collection": "public.orders", "filter": %q}]}`, kind, filter))
				r.AwaitLine(id, "SQLSTATE")
			}
			r.Expect("orders")
			r.Equal("the rows of the source", stack.Value[int](t, r.DB, "SELECT count(*) FROM orders"), 2)
		})
	}
}
