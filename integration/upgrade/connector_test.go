//go:build upgrade

package upgrade

import (
	"slices"
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func TestStreamGoesOnAfterTheReleaseWasKilled(t *testing.T) {
	r := newRig(t, audit.Accounts(200), stack.Properties{"provide.transaction.metadata": "true"})
	r.Start()
	ledger, writers := r.Ledger(), r.Write(audit.Workload{Keys: 300, Large: true})
	writers.Advance(50)
	r.Kill()
	writers.Advance(20)

	r.upgrade()
	r.Exits(r.Command("check"), 0)
	r.Start()
	writers.Advance(50)
	writers.Stop()
	r.Equal("how often a row was read", mostReads(ledger.Check()), 1)
	r.CheckTransactions("accounts", "fence")
	r.Exits(r.Command("status"), 0, "streaming")
}

func TestSnapshotGoesOnWithTheRangesThatTheReleaseLeft(t *testing.T) {
	const spread = "ALTER TABLE accounts SET (fillfactor = 10); CLUSTER accounts USING accounts_pkey; ANALYZE accounts"
	r := newRig(t, audit.Accounts(8000)+spread, stack.Properties{"snapshot.max.threads": "1"})
	secondRange := r.Valve().HoldAt(`WHERE (("id") > (`)
	r.Launch()
	ledger := r.Ledger()
	secondRange.Await()
	r.awaitStored(`"left":[{"after"`)
	sink := r.NewSink()
	sink.Launch("sink")
	sink.DB.Await(r, "SELECT count(*) > 0 FROM accounts")
	r.Kill()
	secondRange.Release()
	sink.Process.Stop(r)
	r.Exec("UPDATE accounts SET stamp = nextval('audit.stamps') WHERE id IN (2, 7999); DELETE FROM accounts WHERE id IN (3, 7998)")

	r.upgrade()
	r.Start()
	sink.Launch("sink")
	first := slices.DeleteFunc(ledger.Check(), func(e audit.Event) bool { return e.ID() != 1 })
	r.Equal("how often a row of the finished range was read", len(first), 1)
	sink.AwaitEqual("accounts", audit.AccountColumns)
}

func TestBackfillGoesOnFromTheChunkThatTheReleaseReached(t *testing.T) {
	r := newRig(t, audit.Accounts(500)+"CREATE TABLE signals (id text PRIMARY KEY, type text, data text)", stack.Properties{
		"snapshot.mode": "no_data", "signal.data.collection": "public.signals", "incremental.snapshot.chunk.size": "50",
	})
	midway := r.Valve().HoldAt("row 275.")
	r.Start()
	ledger, sink := r.Ledger(), r.NewSink()
	sink.Launch("sink")
	r.Exec(`INSERT INTO signals VALUES ('fill', 'execute-snapshot', '{"data-collections": ["public.accounts"]}')`)
	midway.Await()
	sink.DB.Await(r, "SELECT count(*) >= 100 FROM accounts")
	r.Kill()
	midway.Release()
	sink.Process.Stop(r)
	r.Exec("UPDATE accounts SET stamp = nextval('audit.stamps') WHERE id IN (2, 499); DELETE FROM accounts WHERE id IN (3, 498)")

	r.upgrade()
	r.Start()
	sink.Launch("sink")
	r.AwaitLine("backfill finished", "signal=fill")
	r.Equal("how often a row was read", mostReads(ledger.Check()), 1)
	sink.AwaitEqual("accounts", audit.AccountColumns)
}

func TestResetOfTheReleaseStillAsksForASnapshot(t *testing.T) {
	r := newRig(t, audit.Accounts(20))
	r.Start()
	r.Stop()
	r.Exits(r.Command("offsets", "reset", "--yes"), 0)

	r.upgrade()
	r.Start()
	r.Equal("how often a row was read", mostReads(r.Mirrors("accounts")), 2)
}
