//go:build upgrade

package upgrade

import (
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func TestSinkGoesOnFromTheTablesOfTheRelease(t *testing.T) {
	t.Parallel()
	for name, properties := range map[string]stack.Properties{
		"soft deletes":       {},
		"hard deletes":       {"delete.mode": "hard"},
		"whole transactions": {"consistency": "transaction"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, audit.Accounts(100), stack.Properties{"provide.transaction.metadata": "true"})
			sink := r.NewSink()
			sink.Properties = stack.Merge(properties, stack.Properties{"truncate.mode": "apply"})
			sink.Launch("run")
			sink.AwaitEqual("accounts", audit.AccountColumns)
			r.Exec("TRUNCATE accounts; INSERT INTO accounts SELECT i, nextval('audit.stamps') FROM generate_series(50, 150) i")
			writers := r.Write(audit.Workload{Keys: 150, Large: true})
			writers.Advance(60)
			sink.DB.Await(r, "SELECT bool_or(floor_commit > 0) FROM walpost.tables")
			sink.Process.Stop(r)
			writers.Advance(20)

			r.upgrade()
			r.Exits(r.Spawn("check", sink.File()), 0)
			sink.Launch("run")
			r.Walpost = sink.Process
			writers.Advance(40)
			writers.Stop()
			sink.AwaitEqual("accounts", audit.AccountColumns)
			r.Exits(r.Spawn("verify", sink.File()), 0, "equal")
			r.Exits(r.Spawn("status", sink.File()), 0)
			r.Equal("how often a row was read", mostReads(r.Settled("accounts")), 1)
		})
	}
}

func TestHistoryHasEachChangeOnceAcrossTheUpgrade(t *testing.T) {
	r := newRig(t, audit.Accounts(10))
	sink := r.NewSink()
	sink.Properties = stack.Properties{"write.mode": "append"}
	sink.Launch("run")
	sink.DB.Await(r, "SELECT count(*) = 10 FROM accounts")
	sink.Process.Stop(r)
	r.Exec("UPDATE accounts SET stamp = -id WHERE id <= 3")

	r.upgrade()
	sink.Launch("run")
	sink.DB.Await(r, "SELECT count(*) = 3 FROM accounts WHERE stamp < 0")
	r.Equal("the history", sink.DB.Rows(r, "SELECT __op, count(*) FROM accounts GROUP BY 1 ORDER BY 1"), []string{"r|10", "u|3"})
}

// The connector is upgraded first, so for a while the released sink reads what today's connector writes.
func TestReleasedSinkStaysRightBehindTodaysConnector(t *testing.T) {
	r := newRig(t, audit.Accounts(100)+`
		CREATE TYPE pair AS (a int, b text);
		CREATE TABLE odd (id int PRIMARY KEY, n int, span interval, both_ pair);
		INSERT INTO odd VALUES (1, 1, '1 mon', '(1,x)')`, stack.Properties{"snapshot.mode": "when_needed"})
	sink := r.NewSink()
	sink.Properties = stack.Properties{"truncate.mode": "apply"}
	sink.Launch("sink")

	r.upgrade()
	r.Start()
	sink.AwaitEqual("accounts", audit.AccountColumns)
	r.Exec("TRUNCATE accounts; INSERT INTO accounts SELECT i, -i FROM generate_series(90, 120) i; UPDATE odd SET n = 2")
	sink.AwaitEqual("accounts", audit.AccountColumns)
	r.Stop()
	r.DropSlot()
	r.Exec("DELETE FROM accounts WHERE id > 110")
	r.Start()
	sink.AwaitEqual("accounts", audit.AccountColumns)
	sink.AwaitEqual("odd", "id, n")
}

func TestReleasedSinkStopsByNameAtTodaysTables(t *testing.T) {
	r := newRig(t, audit.Accounts(10))
	released, sink := r.Binary, r.NewSink()
	r.upgrade()
	sink.Launch("run")
	sink.AwaitEqual("accounts", audit.AccountColumns)
	sink.Process.Stop(r)

	r.Binary = released
	sink.Launch("sink")
	r.Exits(sink.Process, 1, "format", "upgrade walpost")
}
