//go:build migration

package migration

import (
	"testing"

	"github.com/walpost/walpost/integration/audit"
)

func TestHandBackInsideACopy(t *testing.T) {
	onEachWorker(t, audit.Accounts(3), nil, func(r *rig) {
		midway := r.Valve().HoldAt("copied 4321.")
		r.Start()
		ledger := r.Ledger()
		r.CopyAccounts(10, 10_000)
		r.AwaitEvent("accounts", func(e audit.Event) bool { return e.ID() == 4320 })
		r.Kill()
		midway.Release()
		r.Exec("UPDATE accounts SET stamp = nextval('audit.stamps') WHERE id < 20")
		r.release()
		r.streamWithDebezium()
		r.Equal("the rows read by snapshots", r.check(ledger), 3)
	})
}

func TestHandBackInsideASnapshot(t *testing.T) {
	onEachWorker(t, audit.Accounts(5000), nil, func(r *rig) {
		midway := r.Valve().HoldAt("row 4000.")
		r.Launch()
		ledger, writers := r.Ledger(), r.Write(audit.Workload{Keys: 5000})
		midway.Await()
		r.AwaitAny("accounts")
		r.Stop()
		midway.Release()
		writers.Advance(50)
		r.release()
		r.streamWithDebezium()
		writers.Stop()
		r.check(ledger)
	})
}

func TestHandBackCanBeTakenBackBeforeDebeziumRuns(t *testing.T) {
	r := newRig(t, atLeastOnce, audit.Accounts(50))
	r.Start()
	ledger, writers := r.Ledger(), r.Write(audit.Workload{Keys: 50})
	for range 2 {
		writers.Advance(30)
		r.Stop()
		r.release()
		r.Start()
	}
	writers.Stop()
	r.Equal("the rows read by snapshots", audit.Count(ledger.Check(), "r"), 50)
}

func TestHandBackIsRefusedWhileTheConnectorRuns(t *testing.T) {
	r := newRig(t, atLeastOnce, audit.Accounts(3))
	r.Start()
	r.Exits(r.Command("offsets", "release", "--yes"), 1, "is running")
	r.Flush()
	if r.Logged("level=WARN") {
		t.Error("the refused command disturbed the connector")
	}
}
