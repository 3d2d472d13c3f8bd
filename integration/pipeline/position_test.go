package pipeline

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func TestKillsInsideOneCopyRepeatNoRow(t *testing.T) {
	const rows = 50_000
	r := audit.New(t, audit.Accounts(0), audit.Partitions(3), properties{"provide.transaction.metadata": "true"})
	valve := r.Valve()
	r.Start()
	ledger := r.Ledger()
	for _, at := range []int{4321, 9876} {
		hold := valve.HoldAt(fmt.Sprintf("copied %d.", at))
		if at == 4321 {
			r.CopyAccounts(1, rows)
		} else {
			r.Start()
		}
		hold.Await()
		r.AwaitEvent("accounts", func(e audit.Event) bool { return e.ID() == at-1 })
		r.Kill()
		hold.Release()
	}
	r.Start()
	lsns := map[uint64]bool{}
	for _, e := range ledger.Check() {
		lsns[e.Source.LSN] = true
	}
	if len(lsns) > rows/10 {
		t.Errorf("%d rows have %d LSNs, so the test has not met rows that share one", rows, len(lsns))
	}
	r.CheckTransactions("accounts", "fence")
}

func TestRecordsOfAChangeOfKeyCommitTogetherThroughAKill(t *testing.T) {
	const rows = 20_000
	r := audit.New(t, orders+fmt.Sprintf("INSERT INTO orders SELECT i, 'order ' || i || '.' FROM generate_series(1, %d) i", rows), properties{"snapshot.mode": "no_data"})
	midway := r.Valve().HoldAt("order 12345.")
	r.Start()
	r.Exec("UPDATE orders SET id = -id")
	midway.Await()
	r.AwaitAny("orders")
	r.Kill()
	midway.Release()
	r.Start()
	events := r.Settled("orders")
	r.Equal("the number of records", len(events), 3*rows)
	for id := 1; id <= rows; id++ {
		three := events[3*id-3 : 3*id]
		// The marker that ends a Kafka transaction would take an offset between them.
		got := fmt.Sprint(audit.Strings(three), three[2].Record.Offset-three[0].Record.Offset)
		if want := fmt.Sprintf(`[d {"id":%[1]d} - {"id":%[1]d} c {"id":-%[1]d,"status":"order %[1]d."}] 2`, id); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
}

func TestChangeThatBeginsWhereTheLastCommitEndedArrives(t *testing.T) {
	r := audit.NewPrivate(t, properties{"autovacuum": "off"}, orders) // nobody else writes to the log
	var want []string
	insert := func() {
		r.Exec("INSERT INTO orders VALUES ($1)", len(want)+1)
		want = append(want, fmt.Sprintf(`c {"id":%d,"status":null}`, len(want)+1))
	}
	r.Start()
	for _, end := range []func(){r.Stop, r.Kill, r.Stop} {
		insert()
		r.AwaitEvent("orders", func(e audit.Event) bool { return e.ID() == len(want) })
		end()
		insert()
		r.Start()
	}
	r.Expect("orders", want...)
}

func TestTransactionThatWritesFirstAndCommitsLastSurvivesARestart(t *testing.T) {
	r := audit.New(t, orders)
	r.Start()
	slow := r.Session("BEGIN; INSERT INTO orders VALUES (1, 'slow')")
	r.Exec("INSERT INTO orders VALUES (2, 'quick')")
	r.Flush()
	r.Kill()
	r.Start()
	slow.Exec("COMMIT")
	r.Flush()
	r.Kill()
	r.Start()
	events := r.Expect("orders", `c {"id":2,"status":"quick"}`, `c {"id":1,"status":"slow"}`)
	if events[1].Source.LSN >= events[0].Source.LSN {
		t.Error("the later event does not have the lower LSN, so the test shows nothing")
	}
}

func TestNothingUnpublishedIsConfirmed(t *testing.T) {
	r := audit.New(t, orders, properties{"status.update.interval.ms": "100"})
	kafka := r.Kafka.Proxy(t)
	r.Properties["bootstrap.servers"] = kafka.Addr
	r.Start()
	r.Stop()
	r.Start() // it has committed nothing in this run
	kafka.Blackhole()
	written := stack.Value[string](t, r.DB, "INSERT INTO orders VALUES (1, 'new') RETURNING pg_current_wal_insert_lsn()::text")
	const reader = "FROM pg_stat_replication JOIN pg_replication_slots ON pid = active_pid WHERE slot_name = $1"
	for range 3 {
		now := stack.Value[string](t, r.DB, "SELECT now()::text")
		r.DB.Await(t, "SELECT sent_lsn > $2::pg_lsn AND reply_time > $3::timestamptz "+reader, r.DB.Name, written, now)
	}
	if stack.Value[bool](t, r.DB, "SELECT confirmed_flush_lsn > $2::pg_lsn "+reader, r.DB.Name, written) {
		t.Error("the slot is confirmed beyond a change that Kafka does not have")
	}
	r.Kill()
	kafka.Refuse()
	kafka.Restore()
	r.Start()
	r.Expect("orders", `c {"id":1,"status":"new"}`)
}

func TestSlotAdvancesWhileCapturedTablesAreQuiet(t *testing.T) {
	r := audit.New(t, orders+"CREATE SCHEMA other; CREATE TABLE other.busy (n int)")
	elsewhere := stack.NewDatabase(t)
	r.Start()
	for _, write := range []func(){
		func() { r.Exec("INSERT INTO other.busy SELECT generate_series(1, 1000)") },
		func() { elsewhere.Exec(t, "CREATE TABLE busy AS SELECT generate_series(1, 1000)") },
	} {
		write()
		awaitConfirmed(r)
		r.Kill()
		r.Start()
	}
	r.Exec("INSERT INTO orders VALUES (1, 'new')")
	r.Expect("orders", `c {"id":1,"status":"new"}`)
}

// awaitConfirmed waits until the slot has let go of all that is in the log now.
func awaitConfirmed(r *audit.Rig) {
	r.Helper()
	end := stack.Value[string](r, r.DB, "SELECT pg_current_wal_lsn()::text")
	r.DB.Await(r, "SELECT confirmed_flush_lsn >= $2::pg_lsn FROM pg_replication_slots WHERE slot_name = $1", r.DB.Name, end)
}

func TestManualFlushModeNeverConfirmsAndRepeatsNothing(t *testing.T) {
	r := audit.New(t, orders, properties{"lsn.flush.mode": "manual", "status.update.interval.ms": "100"})
	confirmed := func() []string {
		return r.DB.Rows(t, "SELECT confirmed_flush_lsn FROM pg_replication_slots WHERE slot_name = $1", r.DB.Name)
	}
	r.Start()
	before := confirmed()
	r.Exec("INSERT INTO orders VALUES (1, 'new')")
	r.Flush()
	r.Stop()
	r.Start()
	r.Expect("orders", `c {"id":1,"status":"new"}`)
	r.Equal("the slot's position", confirmed(), before)
}

func TestOffsetBehindAnothersOpenTransactionIsFound(t *testing.T) {
	// The slot stays where it is, so a stale offset would repeat the change.
	r := audit.New(t, orders, properties{"lsn.flush.mode": "manual"})
	r.Start()
	r.Flush()
	topic := "__walpost-offsets." + r.DB.Name
	intruder := r.Kafka.Client(t, kgo.TransactionalID(r.DB.Name+"-intruder"))
	stale := r.Records(topic)[0]
	writeStale := func() {
		stack.Check(t, "producing", intruder.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Key: stale.Key, Value: stale.Value}).FirstErr())
	}
	stack.Check(t, "beginning", intruder.BeginTransaction())
	writeStale()
	r.Exec("INSERT INTO orders VALUES (1, 'new')")
	r.Flush()
	r.Kill()
	writeStale()
	r.Launch()
	r.AwaitLine("transaction", topic)
	stack.Check(t, "aborting", intruder.EndTransaction(t.Context(), kgo.TryAbort)) // its marker ends the topic
	r.Expect("orders", `c {"id":1,"status":"new"}`)
}

func TestReplayGivesEachChangeTheSameVersion(t *testing.T) {
	steady := audit.New(t, audit.Accounts(50)+"CREATE PUBLICATION shared FOR TABLE accounts, fence",
		properties{"publication.name": "shared", "snapshot.mode": "no_data"})
	steady.Start()

	// A second connector reads the same changes, and is killed again and again.
	shaken := *steady
	shaken.Properties = stack.Merge(steady.Properties, properties{"slot.name": steady.DB.Name + "_b", "topic.prefix": steady.DB.Name + "_b"})
	shaken.Start()
	steady.Flush() // from here both have seen the same last commit
	writers := steady.Write(audit.Workload{Keys: 50})
	for range 3 {
		writers.Advance(60)
		shaken.Kill()
		shaken.Start()
	}
	writers.Stop()
	versions := func(e audit.Event) string { return fmt.Sprint(e.Op, e.Key, e.Source.Sequence, e.Source.LSN) }
	want := steady.Settled("accounts")
	got := shaken.Decode(shaken.Kafka.Read(t, steady.DB.Name+"_b.public.accounts", len(want)))
	steady.Equal("the versions", audit.Map(got, versions), audit.Map(want, versions))
}
