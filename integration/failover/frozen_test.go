//go:build failover

package failover

import (
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func senderTimeout(r *audit.Rig, timeout string) {
	r.Helper()
	r.Exec("ALTER DATABASE " + r.DB.Name + " SET wal_sender_timeout = '" + timeout + "'")
}

// awaitKafkaTransaction waits until the coordinator has the connector's transaction in a state.
func awaitKafkaTransaction(r *audit.Rig, state string) {
	r.Helper()
	admin, id := r.Kafka.Admin(r), "walpost."+r.DB.Name+"."+r.DB.Name
	stack.Await(r, "a Kafka transaction in the state "+state, func() bool {
		described, err := admin.DescribeTransactions(r.Context(), id)
		return err == nil && described[id].State == state
	})
}

// freezeBeforeCommit suspends the connector while a Kafka transaction that has records is open. Writers must be running.
func freezeBeforeCommit(r *audit.Rig, kafka *stack.Proxy) {
	r.Helper()
	admin, id := r.Kafka.Admin(r), "walpost."+r.DB.Name+"."+r.DB.Name
	ongoing := func() bool {
		// What it had sent is answered by the time that the broker has answered a few later requests.
		for range 3 {
			if described, err := admin.DescribeTransactions(r.Context(), id); err != nil || described[id].State != "Ongoing" {
				return false
			}
		}
		return true
	}
	r.Await("a freeze inside a transaction", func() bool {
		kafka.Blackhole()
		r.Walpost.Freeze(r.T)
		kafka.Restore()
		if ongoing() {
			return true
		}
		r.Walpost.Thaw(r.T)
		return false
	})
}

func TestTransactionThatKafkaTimesOutIsSentAgainWhole(t *testing.T) {
	stack.NeedJava(t)
	r := audit.New(t, audit.Accounts(200), audit.Partitions(3))
	senderTimeout(r, "10min")
	kafka := r.Kafka.Proxy(t)
	r.Properties["bootstrap.servers"] = kafka.Addr
	r.Start()
	ledger, writers := r.Ledger(), r.Write(load)
	freezeBeforeCommit(r, kafka)
	writers.Stop()
	awaitKafkaTransaction(r, "CompleteAbort")
	r.Walpost.Thaw(t)
	r.AwaitLine("retrying", "interrupted")
	ledger.Check()
}

func TestLeaderThatFreezesBeforeItsCommitTimesOutAndBecomesTheStandby(t *testing.T) {
	stack.NeedJava(t)
	r := audit.New(t, audit.Accounts(200), audit.Partitions(3))
	senderTimeout(r, "5s")
	kafka := r.Kafka.Proxy(t)
	r.Properties["bootstrap.servers"] = kafka.Addr
	r.Start()
	frozen, ledger, writers := r.Walpost, r.Ledger(), r.Write(load)
	r.Properties["bootstrap.servers"] = r.Kafka.Addr
	successor := r.Launch()
	r.AwaitLine("waiting as a standby")

	r.Walpost = frozen
	freezeBeforeCommit(r, kafka)
	r.Walpost = successor
	r.AwaitLine("msg=streaming")
	r.Flush()
	frozen.Thaw(t)
	frozen.AwaitLog(t, "waiting as a standby")
	writers.Advance(50)
	writers.Stop()
	ledger.Check()
	if r.Logged("retrying") {
		t.Error("the woken copy disturbed its successor")
	}
}

func TestLeaderThatFreezesInsideASnapshotKeepsNoLockOnceItIsReplaced(t *testing.T) {
	r := audit.New(t, audit.Accounts(3000))
	senderTimeout(r, "5s")
	midway := r.Valve().HoldAt("row 2900.")
	frozen := r.Launch()
	midway.Await()
	frozen.Freeze(t)
	r.Properties["database.port"] = r.DB.Server.Port()
	r.Start()
	r.Exec("SET lock_timeout = '30s'; ALTER TABLE accounts ALTER note SET DEFAULT ''")
	midway.Release()
	frozen.Thaw(t)
	frozen.AwaitLog(t, "waiting as a standby")
	r.Mirrors("accounts")
}

func TestServerKeepsHearingFromAConnectorThatKafkaHoldsUp(t *testing.T) {
	r := audit.New(t, orders)
	senderTimeout(r, "5s")
	kafka := r.Kafka.Proxy(t)
	r.Properties["bootstrap.servers"] = kafka.Addr
	r.Start()
	r.Exec("INSERT INTO orders VALUES (0, 'first')")
	r.Flush()
	sender := stack.Value[int](t, r.DB, "SELECT active_pid FROM pg_replication_slots WHERE slot_name = $1", r.DB.Name)
	kafka.Blackhole()
	r.Exec("INSERT INTO orders SELECT i, repeat('x', 100000) FROM generate_series(1, 400) i") // more than every queue holds
	now := stack.Value[string](t, r.DB, "SELECT now()::text")
	r.DB.Await(t, `SELECT reply_time > $2::timestamptz + '12s' AND wait_event = 'WalSenderWriteData'
		FROM pg_stat_replication JOIN pg_stat_activity USING (pid) WHERE pid = $1`, sender, now)
	kafka.Restore()
	r.Equal("the events", len(r.Settled("orders")), 401)
}

func TestLinkThatGoesSilentIsGivenUpAndDialledAgain(t *testing.T) {
	r := audit.New(t, orders)
	senderTimeout(r, "5s")
	// Both lead to the one server.
	silent, sound := stack.NewProxy(t, r.DB.Server.Addr), stack.NewProxy(t, r.DB.Server.Addr)
	sound.Refuse()
	r.Properties["database.hostname"] = silent.Addr + "," + sound.Addr
	r.Start()
	sound.Restore()
	silent.Blackhole()
	r.Exec("INSERT INTO orders VALUES (1, 'new')")
	r.AwaitLine("retrying", "silent")
	r.Expect("orders", `c {"id":1,"status":"new"}`)
}
