package snapshots

import (
	"slices"
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func TestModeDecidesWhichStartsReadTheTables(t *testing.T) {
	t.Parallel()
	const deleted, tombstone = `d {"id":2}`, `- {"id":2}`
	for mode, want := range map[string][]string{
		"initial":     {order1, order2, deleted, tombstone},
		"when_needed": {order1, order2, deleted, tombstone},
		"always":      {order1, order2, deleted, tombstone, order1},
		"no_data":     {deleted, tombstone},
		"never":       {deleted, tombstone},
		"schema_only": {deleted, tombstone},
	} {
		t.Run(mode, func(t *testing.T) {
			r := audit.New(t, orders, properties{"snapshot.mode": mode})
			r.Start()
			r.Stop()
			r.Exec("DELETE FROM orders WHERE id = 2")
			r.Start()
			r.Expect("orders", want...)
		})
	}
}

func TestSnapshotAloneEndsAndLeavesNothingOnTheServer(t *testing.T) {
	r := audit.New(t, orders, properties{"snapshot.mode": "initial_only"})
	for range 2 { // the second run finds it done
		r.Exits(r.Launch(), 0)
		r.Equal("the events", audit.Strings(r.Decode(r.Kafka.ReadAll(t, r.Topic("orders")))), []string{order1, order2})
	}
	r.DB.Await(t, "SELECT NOT EXISTS (SELECT FROM pg_replication_slots WHERE database = $1 UNION ALL SELECT FROM pg_publication)", r.DB.Name)
}

func TestReconnectingIsNoStartThatReadsTheTablesAgain(t *testing.T) {
	r := audit.New(t, orders, properties{"snapshot.mode": "always"})
	r.Start()
	r.Flush()
	r.Exec("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE slot_name = $1", r.DB.Name)
	r.Walpost.AwaitLogCount(t, "msg=streaming", 2)
	r.Expect("orders", order1, order2)
}

func TestSnapshotAtEveryStartMeetsTheStreamExactly(t *testing.T) {
	r := audit.New(t, audit.Accounts(300), audit.Partitions(3), properties{"snapshot.mode": "always"})
	r.Start()
	ledger, writers := r.Ledger(), r.Write(audit.Workload{Keys: 300, Large: true})
	for range 3 {
		r.Kill()
		writers.Advance(30)
		r.Start()
	}
	writers.Stop()
	ledger.Check()
}

func TestSlotThatExistsAlreadyIsStreamedFromItsStart(t *testing.T) {
	r := audit.New(t, audit.Accounts(300)+"CREATE PUBLICATION ready FOR TABLE accounts, fence", properties{"publication.name": "ready"})
	r.Exec("SELECT pg_create_logical_replication_slot($1, 'pgoutput')", r.DB.Name)
	ledger, writers := r.Ledger(), r.Write(audit.Workload{Keys: 300})
	writers.Advance(50)
	r.Start()
	writers.Stop()
	readOnce(t, ledger.Check())
}

func TestMarkersShowWhereTablesAndTheSnapshotBeginAndEnd(t *testing.T) {
	r := audit.New(t, `
		CREATE TABLE a (id int PRIMARY KEY); INSERT INTO a SELECT generate_series(1, 3);
		CREATE TABLE b (id int PRIMARY KEY); INSERT INTO b SELECT generate_series(1, 3);
		CREATE TABLE c (id int PRIMARY KEY); INSERT INTO c VALUES (1);
		CREATE TABLE d (id int PRIMARY KEY); INSERT INTO d SELECT generate_series(1, 3);
		CREATE TABLE e (id int PRIMARY KEY)`, properties{"table.include.list": `public\.b,public\..*`})
	r.Start()
	r.Exec("INSERT INTO e VALUES (1)")
	for table, want := range map[string][]string{
		"b": {"first", "true", "last_in_data_collection"},
		"a": {"first_in_data_collection", "true", "last_in_data_collection"},
		"c": {"last_in_data_collection"},
		"d": {"first_in_data_collection", "true", "last"},
		"e": {"false"},
	} {
		r.Equal("the markers of "+table, audit.Map(r.Settled(table), func(e audit.Event) string { return e.Source.Snapshot }), want)
	}
}

func TestSnapshotReadsOnlyWhatItIsToldTo(t *testing.T) {
	r := audit.New(t, orders+"CREATE TABLE items AS TABLE orders; ALTER TABLE items ADD PRIMARY KEY (id)", properties{
		"snapshot.include.collection.list":                  `public\.ord.*`,
		"snapshot.select.statement.overrides":               "public.orders",
		"snapshot.select.statement.overrides.public.orders": "SELECT status, id FROM orders WHERE status LIKE 'p%' ORDER BY id DESC;",
	})
	r.Start()
	r.Exec("UPDATE orders SET status = 'a' WHERE id = 1; UPDATE items SET status = 'b' WHERE id = 1")
	r.Expect("orders", order2, `u {"id":1,"status":"a"}`)
	r.Expect("items", `u {"id":1,"status":"b"}`)
}

func TestBrokenOverrideIsNamed(t *testing.T) {
	r := audit.New(t, orders, properties{
		"snapshot.select.statement.overrides":               "public.orders",
		"snapshot.select.statement.overrides.public.orders": "SELECT * FROM orders WHERE nope",
	})
	r.Launch()
	r.Fails("public.orders", `"nope`)
}

func TestRowsDeletedDuringAGapLeaveTheSink(t *testing.T) {
	r := audit.New(t, audit.Accounts(5000), audit.Partitions(3), properties{"snapshot.mode": "when_needed"})
	valve, sink := r.Valve(), r.NewSink()
	r.Start()
	sink.Launch("sink")
	r.Exec("UPDATE accounts SET note = 'streamed' WHERE id <= 100")
	sink.AwaitEqual("accounts", audit.AccountColumns)
	r.Stop()
	r.DropSlot()
	r.Exec("DELETE FROM accounts WHERE id % 7 = 0; UPDATE accounts SET note = 'missed' WHERE id % 11 = 0")

	midway := valve.HoldAt("row 4500.")
	r.Launch()
	midway.Await()
	r.Await("rows of the new snapshot", func() bool { return len(r.Records(r.Topic("accounts"))) > 5100 })
	r.Kill()
	midway.Release()
	r.Exec("DELETE FROM accounts WHERE id % 13 = 0")
	r.Start()
	sink.AwaitEqual("accounts", audit.AccountColumns)
}

func TestTableEmptiedDuringAGapLeavesTheSink(t *testing.T) {
	r := audit.New(t, orders, properties{"snapshot.mode": "when_needed"})
	sink := r.NewSink()
	r.Start()
	sink.Launch("sink")
	sink.AwaitEqual("orders", "id, status")
	r.Stop()
	r.DropSlot()
	r.Exec("DELETE FROM orders")
	r.Start()
	sink.AwaitEqual("orders", "id, status")
}

func TestFilteredSnapshotAfterAGapVoidsNothing(t *testing.T) {
	r := audit.New(t, orders, properties{"snapshot.mode": "when_needed"})
	r.Start()
	r.Stop()
	r.DropSlot()
	r.Properties["snapshot.select.statement.overrides"] = "public.orders"
	r.Properties["snapshot.select.statement.overrides.public.orders"] = "SELECT * FROM orders WHERE id = 2"
	r.Start()
	first := r.Expect("orders", order1, order2, order2)[0]
	if slices.ContainsFunc(r.Floors(), func(f audit.Floor) bool { return f.Topic == r.Topic("orders") && f.Voids(first) }) {
		t.Errorf("floors %+v void a row that the snapshot did not look for", r.Floors())
	}
}

func TestSinkFollowsAMoveToAClusterWithLowerPositions(t *testing.T) {
	r := audit.NewPrivate(t, nil, orders, properties{"snapshot.mode": "when_needed"})
	for range 3 {
		r.Exec("SELECT pg_logical_emit_message(false, 'filler', ''), pg_switch_wal()")
	}
	sink := r.NewSink()
	r.Start()
	sink.Launch("sink")
	sink.AwaitEqual("orders", "id, status")
	r.Stop()

	server := stack.StartPostgres(t, stack.PostgresConfig{})
	server.Database("postgres").Exec(t, "CREATE DATABASE "+r.DB.Name)
	r.DB, r.Properties["database.port"] = server.Database(r.DB.Name), server.Port()
	r.Exec(orders + "DELETE FROM orders WHERE id = 1; UPDATE orders SET status = 'moved'")
	r.Start()
	sink.AwaitEqual("orders", "id, status")
	r.Exec("UPDATE orders SET status = 'streamed'")
	sink.AwaitEqual("orders", "id, status")
}
