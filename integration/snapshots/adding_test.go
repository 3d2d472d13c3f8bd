package snapshots

import (
	"testing"

	"github.com/walpost/walpost/integration/audit"
)

func TestTableAddedToTheListIsPublishedAndRead(t *testing.T) {
	r := audit.New(t, orders+audit.Accounts(2000), properties{"table.include.list": "public.orders,public.fence"})
	r.Start()
	r.Stop()
	writers := r.Write(audit.Workload{Keys: 2000, Large: true})
	r.Properties["table.include.list"] += ",public.accounts"
	r.Start()
	ledger := r.Ledger()
	r.AwaitLine("backfill finished", "public.accounts")
	writers.Advance(20)
	writers.Stop()
	readOnce(t, ledger.Check())
	r.Expect("orders", order1, order2)
}

// Publishing a table does not wait for its writers, and what they wrote before is not streamed.
func TestTransactionThatIsOpenWhileItsTableIsAddedIsNotLost(t *testing.T) {
	r := audit.NewPrivate(t, nil, orders, properties{"table.include.list": "public.fence"})
	r.Start()
	r.Stop()
	writer := r.Session("BEGIN; UPDATE orders SET status = 'late' WHERE id = 1")
	r.Properties["table.include.list"] += ",public.orders"
	r.Start()
	r.Await("a wait, or the end of the backfill", func() bool { return r.Logged("backfill waits") || r.Logged("backfill finished") })
	writer.Exec("COMMIT")
	r.AwaitLine("backfill finished")
	r.Mirrors("orders")
}

func TestNewTablesThatMatchArePublishedAndRead(t *testing.T) {
	r := audit.New(t, "")
	r.Start()
	r.Exec(orders + "CREATE TABLE log (line text); ALTER TABLE log REPLICA IDENTITY FULL; INSERT INTO log VALUES ('early')")
	r.AwaitLine("backfill finished", "public.orders")
	r.AwaitAny("log")
	r.Kill()
	r.Start()
	r.Exec("DELETE FROM orders WHERE id = 2; INSERT INTO log VALUES ('late')")
	r.Expect("orders", order1, order2, `d {"id":2}`, `- {"id":2}`)
	r.Expect("log", `r {"line":"early"}`, `c {"line":"late"}`)
}

func TestNewTableIsOnlyStreamedWithoutSnapshots(t *testing.T) {
	r := audit.New(t, "", properties{"snapshot.mode": "no_data"})
	r.Start()
	r.Exec(orders)
	r.AwaitLine("added a table", "public.orders")
	r.Exec("INSERT INTO orders VALUES (3, 'new')")
	r.Flush()
	r.Stop()
	r.Start()
	r.Expect("orders", `c {"id":3,"status":"new"}`)
}

func TestNewTableIsReadOnceTheAdministratorHasRunWhatTheLogSays(t *testing.T) {
	r := audit.New(t, "CREATE PUBLICATION ready FOR TABLE fence", properties{"publication.name": "ready"})
	role := r.Role("GRANT SELECT ON fence TO %[1]s")
	r.Start()
	r.Exec(orders)
	for _, sql := range []string{"ALTER PUBLICATION ready ADD TABLE ONLY public.orders;", "GRANT SELECT ON public.orders TO " + role + ";"} {
		r.AwaitLine(sql)
		r.Exec(sql)
	}
	r.AwaitLine("backfill finished", "public.orders")
	r.Expect("orders", order1, order2)
}

func TestRowsOfAReplacedTableThatWereStillInTheSlotLeaveTheSink(t *testing.T) {
	r := audit.New(t, orders)
	backlog, sink := r.Valve().HoldAt("backlog"), r.NewSink()
	r.Start()
	r.Stop()
	r.Exec("INSERT INTO orders VALUES (7, 'backlog')")
	r.Exec("INSERT INTO orders VALUES (8, 'doomed')")
	r.Exec("DROP TABLE orders;" + orders + "UPDATE orders SET status = 'rebuilt'")
	r.Start()
	backlog.Await()
	backlog.Release()
	r.AwaitLine("backfill finished", "public.orders")
	sink.Launch("sink")
	sink.AwaitEqual("orders", "id, status")
}

func TestTableRenamedIntoAnothersPlaceIsRead(t *testing.T) {
	r := audit.New(t, orders, properties{"table.include.list": "public.orders,public.fence"})
	sink := r.NewSink()
	r.Start()
	sink.Launch("sink")
	r.Exec(`CREATE TABLE rebuilt (LIKE orders INCLUDING ALL); INSERT INTO rebuilt VALUES (2, 'rebuilt');
		DROP TABLE orders; ALTER TABLE rebuilt RENAME TO orders`)
	r.AwaitLine("level=WARN", "public.orders")
	r.AwaitEvent("orders", func(e audit.Event) bool { return e.After.Text("status") == "rebuilt" })
	sink.AwaitEqual("orders", "id, status")
}
