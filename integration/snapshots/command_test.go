package snapshots

import (
	"testing"

	"github.com/walpost/walpost/integration/audit"
)

var byTable = properties{"snapshot.mode": "no_data", "signal.data.collection": "public.signals", "incremental.snapshot.chunk.size": "10"}

func TestCommandFollowsABackfillToItsEndThroughAKill(t *testing.T) {
	r := newRig(t, audit.Accounts(100)+orders, byTable)
	midway := r.Valve().HoldAt("row 45.")
	r.Start()
	command := r.Command("snapshot", "public.accounts", "public.orders")
	midway.Await()
	r.Kill()
	midway.Release()
	if command.Exited() {
		t.Fatal("the command ended before the backfill")
	}
	r.Start()
	r.Exits(command, 0, "public.accounts", "public.orders")
	r.Equal("the rows in Kafka when it ends", []int{len(r.Events("accounts")), len(r.Events("orders"))}, []int{100, 2})
}

func TestCommandGoesByKafkaWhereTheRoleMayNotWrite(t *testing.T) {
	r := newRig(t, orders+"CREATE PUBLICATION ready FOR TABLE orders, fence, signals", byTable,
		properties{"publication.name": "ready", "read.only": "true", "signal.enabled.channels": "source,kafka"})
	r.Role("GRANT SELECT ON orders, fence TO %[1]s")
	r.Start()
	r.Exits(r.Command("snapshot", "public.orders"), 0)
	r.Expect("orders", order1, order2)
}

func TestCommandFailsIfATableWasNotDone(t *testing.T) {
	r := newRig(t, orders+"CREATE TABLE log (line text); ALTER TABLE log REPLICA IDENTITY FULL", byTable)
	r.Start()
	r.Exits(r.Command("snapshot", "public.orders", "public.log"), 1, "public.log", "key")
	r.Exits(r.Command("snapshot", "public.nothing"), 1, "public.nothing")
	r.Expect("orders", order1, order2)
}

func TestCommandFailsIfItsBackfillIsStopped(t *testing.T) {
	r := newRig(t, audit.Accounts(100), byTable)
	midway := r.Valve().HoldAt("row 45.")
	r.Start()
	command := r.Command("snapshot", "public.accounts")
	midway.Await()
	r.signal("stop", "stop-snapshot", "{}")
	r.Exits(command, 1, "public.accounts", "stop")
}

func TestCommandSaysSoIfNoConnectorPicksTheSignalUp(t *testing.T) {
	r := newRig(t, orders, byTable)
	r.Start()
	r.Stop()
	r.Exits(r.Command("snapshot", "public.orders", "--timeout=1s"), 1, "not picked up")
}
