//go:build gaps

package gaps

import (
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func TestPlainStandbyIsWaitedForAndGetsNoSlot(t *testing.T) {
	r := audit.NewPrivate(t, nil, orders)
	r.Start()
	r.Stop()
	standby := stack.StartPostgres(t, stack.PostgresConfig{CopyOf: r.DB.Server})
	r.Properties["database.port"] = standby.Port()
	for _, mode := range []string{"initial", "when_needed"} {
		r.Properties["snapshot.mode"] = mode
		r.Launch()
		r.AwaitLine("retrying", "attempt=1", "is a standby without a usable slot")
		r.Stop()
	}
	r.Equal("the standby's slots", len(standby.Database("postgres").Rows(t, "SELECT FROM pg_replication_slots")), 0)

	r.Exec("INSERT INTO orders VALUES (1, 'meanwhile')")
	r.Properties["database.port"] = r.DB.Server.Port()
	r.Start()
	r.Expect("orders", `c {"id":1,"status":"meanwhile"}`)
}

func TestSlotWithTwoPhaseIsNamedAndItsAdviceKeepsThePosition(t *testing.T) {
	r := audit.NewPrivate(t, nil, orders)
	r.Start()
	r.Stop()
	r.DropSlot()
	r.Exec("SELECT pg_create_logical_replication_slot($1, 'pgoutput', false, true)", r.DB.Name)
	r.Properties["offset.mismatch.strategy"] = "trust_slot"
	r.Exits(r.Command("check"), 1, "has two_phase", "pg_copy_logical_replication_slot")

	r.Start()
	r.Exec("BEGIN; INSERT INTO orders VALUES (1, 'prepared'); PREPARE TRANSACTION 'order'")
	r.Exec("COMMIT PREPARED 'order'")
	r.Fails("has two_phase, and so sends prepared transactions")
	runSlotStatements(r, lastLine(r))
	delete(r.Properties, "offset.mismatch.strategy")
	r.Exits(r.Command("check"), 0)
	r.Start()
	r.Expect("orders", `c {"id":1,"status":"prepared"}`)
}

func TestSlotWithTwoPhaseServesOnPostgreSQL14(t *testing.T) {
	r := onVersion(t, 14, orders+publishOrders, usePub)
	r.Exec("SELECT pg_create_logical_replication_slot($1, 'pgoutput', false, true)", r.DB.Name)
	r.Exits(r.Command("check"), 0)
	r.Start()
	r.Exec("BEGIN; INSERT INTO orders VALUES (1, 'prepared'); PREPARE TRANSACTION 'order'")
	r.Exec("COMMIT PREPARED 'order'")
	r.Expect("orders", `c {"id":1,"status":"prepared"}`)
}
