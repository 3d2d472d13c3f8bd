//go:build migration

package migration

import (
	"slices"
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func TestTakeOverInsideACopy(t *testing.T) {
	onEachWorker(t, audit.Accounts(3), nil, func(r *rig) {
		midway := r.Valve().HoldAt("copied 4321.")
		r.streamWithDebezium()
		ledger := r.Ledger()
		r.CopyAccounts(10, 10_000)
		r.AwaitEvent("accounts", func(e audit.Event) bool { return e.ID() == 4320 })
		r.stopStalledDebezium(midway)
		r.Start()
		r.check(ledger)
	})
}

// stopStalledDebezium stops a Debezium whose connection is held.
func (r *rig) stopStalledDebezium(hold *audit.Hold) {
	r.Helper()
	r.debezium.Stop(r)
	hold.Release()
}

func TestTakeOverInsideASnapshot(t *testing.T) {
	onEachWorker(t, audit.Accounts(5000), properties{"snapshot.fetch.size": "100"}, func(r *rig) {
		midway := r.Valve().HoldAt("row 4000.")
		r.startDebezium()
		ledger, writers := r.Ledger(), r.Write(audit.Workload{Keys: 5000})
		midway.Await()
		r.AwaitAny("accounts")
		r.stopStalledDebezium(midway)
		writers.Advance(50)
		r.Start()
		writers.Stop()
		r.check(ledger)
	})
}

func TestTakeOverInsideAChangeOfKey(t *testing.T) {
	// Debezium sends the delete and its tombstone, under the offset of the whole change, and fails on the large create.
	r := newRig(t, exactlyOnce, audit.Accounts(3), properties{"max.batch.size": "1", "topic.creation.default.max.message.bytes": "3000000"})
	r.streamWithDebezium()
	ledger := r.Ledger()
	r.Exec("UPDATE accounts SET id = 9, stamp = nextval('audit.stamps'), body = repeat('large', 300000) WHERE id = 1")
	r.debezium.AwaitStatus(t, func(s stack.Status) bool { return len(s.Tasks) > 0 && s.Tasks[0].State == "FAILED" })
	r.debezium.Stop(t)
	r.Equal("the deletes that Debezium sent", audit.Count(r.Events("accounts"), "d"), 1)
	r.Start()
	r.check(ledger)
}

func TestTakeOverInsideABackfillFinishesIt(t *testing.T) {
	r := newRig(t, atLeastOnce, audit.Accounts(300)+"CREATE TABLE signals (id text PRIMARY KEY, type text, data text)",
		properties{"snapshot.mode": "no_data", "signal.data.collection": "public.signals", "incremental.snapshot.chunk.size": "20"})
	midway := r.Valve().HoldAt("row 150.")
	r.streamWithDebezium()
	r.Exec(`INSERT INTO signals VALUES ('fill', 'execute-snapshot', '{"data-collections": ["public.accounts"]}')`)
	midway.Await()
	r.AwaitAny("accounts")
	r.stopStalledDebezium(midway)
	r.Start()
	r.AwaitLine("backfill finished", "public.accounts")
	r.Mirrors("accounts")
}

func TestTakeOverFromAConnectorWithItsOwnOffsetsTopic(t *testing.T) {
	r := newRig(t, exactlyOnce, audit.Accounts(3))
	r.Properties["offsets.storage.topic"] = r.DB.Name + "-own-offsets"
	r.streamWithDebezium()
	ledger := r.Ledger()
	r.debezium.Stop(t)
	r.Start()
	r.Exec("UPDATE accounts SET stamp = nextval('audit.stamps')")
	r.Flush()
	r.Stop()
	r.release()
	r.streamWithDebezium()
	r.Equal("the rows read by snapshots", r.check(ledger), 3)
}

func TestTakeOverOfALostSlotIsRefused(t *testing.T) {
	r := newRig(t, atLeastOnce, audit.Accounts(3))
	r.streamWithDebezium()
	r.debezium.Stop(t)
	r.DropSlot()
	r.Launch()
	r.Fails("slot", "when_needed")

	// After a reset, Debezium's offset does not come back.
	r.Exits(r.Command("offsets", "reset", "--yes"), 0)
	r.Start()
	r.Equal("the rows read by snapshots", audit.Count(r.Mirrors("accounts"), "r"), 6)
}

func TestSinkFollowsATakeOver(t *testing.T) {
	r := newRig(t, atLeastOnce, audit.Accounts(200), properties{"key.converter.schemas.enable": "true", "value.converter.schemas.enable": "true"})
	r.streamWithDebezium()
	// No large values: when a key changes Debezium sends a placeholder under the new one, from which no sink can make the row.
	sink, writers := r.NewSink(), r.Write(audit.Workload{Keys: 200})
	sink.Launch("sink")
	writers.Advance(100)
	r.debezium.Stop(t)
	r.Start()
	writers.Advance(100)
	writers.Stop()
	if !slices.ContainsFunc(r.Settled("accounts"), func(e audit.Event) bool { return e.Header("__walpost.version") != "" }) {
		t.Error("walpost sent no tombstone, so it may have sent nothing")
	}
	sink.AwaitEqual("accounts", audit.AccountColumns)
}
