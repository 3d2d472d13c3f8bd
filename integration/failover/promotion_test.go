//go:build failover

package failover

import (
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

// guardedStandby starts a standby that keeps copies of failover slots, and has each change before any of them does.
func guardedStandby(r *audit.Rig) *stack.Database {
	r.Helper()
	needVersion(r, 17)
	standby := startStandby(r, properties{"sync_replication_slots": "on"})
	configure(r, r.DB, "synchronized_standby_slots", "standby")
	return standby
}

// awaitCopy waits until a standby's copy of the slot would outlast its promotion.
func awaitCopy(r *audit.Rig, standby *stack.Database) {
	r.Helper()
	r.Await("a lasting copy of the slot", func() bool {
		r.Exec("SELECT pg_log_standby_snapshot()") // lets the slot move on to where the copy begins
		r.Flush()
		return stack.Value[bool](r, standby, "SELECT count(*) = 1 FROM pg_replication_slots WHERE synced AND NOT temporary")
	})
}

func TestFailoverSlotCarriesTheStreamWholeThroughACrashOfThePrimary(t *testing.T) {
	r := audit.NewPrivate(t, nil, audit.Accounts(200), audit.Partitions(3), properties{"slot.failover": "true", "provide.transaction.metadata": "true"})
	standby, old := guardedStandby(r), r.DB
	r.Properties["database.hostname"] = hosts(standby, old) // the order does not decide
	sink := r.NewSink()
	r.Start()
	sink.Launch("sink")
	ledger, writers := r.Ledger(), r.Write(load)
	awaitCopy(r, standby)
	if r.Logged("level=WARN") {
		t.Error("a sound set-up was warned of")
	}

	// The standby falls behind, so that the primary dies with commits that nobody else has.
	standby.Server.Freeze(t)
	writers.Advance(100)
	old.Server.Kill(t)
	writers.Stop()
	standby.Server.Kill(t)
	standby.Server.Start(t)
	r.AwaitLine("retrying", "no host", "it is a standby")
	promote(r, standby)

	writers = r.Write(load)
	writers.Advance(100)
	writers.Stop()
	r.Equal("the rows that were read", countOp(ledger.Check(), "r"), 200)
	r.CheckTransactions("accounts", "fence")
	sink.AwaitEqual("accounts", audit.AccountColumns)

	// The old primary comes back as it was, first in the list and with a slot of the same name.
	r.Stop()
	old.Server.Start(t)
	r.Properties["database.hostname"], r.Properties["snapshot.mode"] = hosts(old, standby), "when_needed"
	r.Start()
	r.Flush()
	standby.Server.Stop(t)
	r.AwaitLine("retrying", "timeline 1", "timeline 2")
	standby.Server.Start(t)
	r.Equal("the rows that were read", countOp(ledger.Check(), "r"), 200)
}

func TestSlotThatExistsIsMadeToSurviveASwitchoverBehindOneAddress(t *testing.T) {
	r := audit.NewPrivate(t, nil, audit.Accounts(200))
	standby := guardedStandby(r)
	r.Start()
	ledger, writers := r.Ledger(), r.Write(load)
	r.Stop()
	r.Properties["slot.failover"] = "true"
	r.Start()
	standby.Server.Restart(t) // Its worker looks for new slots ever more rarely.
	awaitCopy(r, standby)
	r.DB.Server.Stop(t)
	writers.Stop()
	r.Stop()

	// The address leads to the standby before that is promoted.
	r.Properties["database.port"] = standby.Server.Port()
	r.Launch()
	r.AwaitLine("retrying", "once it is promoted")
	promote(r, standby)
	writers = r.Write(load)
	writers.Advance(50)
	writers.Stop()
	r.Equal("the rows that were read", countOp(ledger.Check(), "r"), 200)
}

func TestFailoverWithoutAFailoverSlotIsANamedGapThatASnapshotMends(t *testing.T) {
	r := audit.NewPrivate(t, nil, audit.Accounts(200))
	standby := startStandby(r)
	r.Properties["database.hostname"] = hosts(r.DB, standby)
	sink := r.NewSink()
	r.Start()
	sink.Launch("sink")
	sink.AwaitEqual("accounts", audit.AccountColumns)
	r.DB.Server.Stop(t) // The standby gets all of the log, so only the slot is missing.
	promote(r, standby)
	r.Fails("does not exist", "slot.failover", "when_needed", "reset")

	r.Exec("DELETE FROM accounts WHERE id % 3 = 0; UPDATE accounts SET note = 'missed' WHERE id % 3 = 1")
	r.Properties["snapshot.mode"] = "when_needed"
	r.Start()
	sink.AwaitEqual("accounts", audit.AccountColumns)
}

func TestChangesThatThePromotedStandbyNeverHadAreANamedGapAndLeaveTheSink(t *testing.T) {
	r := audit.NewPrivate(t, nil, audit.Accounts(200), properties{"slot.failover": "true"})
	needVersion(r, 17)
	standby := startStandby(r, properties{"sync_replication_slots": "on"})
	r.Properties["database.hostname"] = hosts(r.DB, standby)
	sink := r.NewSink()
	r.Start()
	r.AwaitLine("level=WARN", "synchronized_standby_slots")
	sink.Launch("sink")
	awaitCopy(r, standby)
	standby.Server.Stop(t)
	r.Exec("INSERT INTO accounts SELECT i, i FROM generate_series(1000, 3000) i; UPDATE accounts SET note = 'lost'; DELETE FROM accounts WHERE id = 7")
	sink.AwaitEqual("accounts", audit.AccountColumns)
	r.DB.Server.Kill(t)
	standby.Server.Start(t)
	promote(r, standby)
	r.Fails("forked", "synchronized_standby_slots", "when_needed")

	r.Properties["snapshot.mode"] = "when_needed"
	r.Start()
	r.Exec("UPDATE accounts SET note = 'after' WHERE id < 5")
	sink.AwaitEqual("accounts", audit.AccountColumns)
}

func TestListWithNoPrimaryNamesWhatIsWrongWithEachHost(t *testing.T) {
	r := audit.NewPrivate(t, nil, orders)
	standby, nobody := startStandby(r), stack.FreeAddr(t)
	r.Properties["database.hostname"] = nobody + "," + hosts(standby)
	r.Launch()
	r.Fails(nobody+": connect: connection refused", standby.Server.Addr+": it is a standby")

	// A host that is silent does not keep the others waiting.
	silent := stack.NewProxy(t, r.DB.Server.Addr)
	silent.Blackhole()
	r.Properties["database.hostname"] = silent.Addr + "," + hosts(standby, r.DB)
	r.Start()
	r.Flush()
}
