package pipeline

import (
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

// missAChange stops a connector that has sent order 1, and then writes order 2.
func missAChange(r *audit.Rig) {
	r.Helper()
	r.Start()
	r.Exec("INSERT INTO orders VALUES (1, 'sent')")
	r.Flush()
	r.Stop()
	r.AwaitFreeSlot()
	r.Exec("INSERT INTO orders VALUES (2, 'missed')")
}

func advanceSlot(r *audit.Rig) {
	r.Exec("SELECT pg_replication_slot_advance($1, pg_current_wal_lsn())", r.DB.Name)
}

func TestLostPositionStopsTheConnectorWithTheWaysOut(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*audit.Rig){
		"slot dropped":  (*audit.Rig).DropSlot,
		"slot advanced": advanceSlot,
		"slot recreated": func(r *audit.Rig) {
			r.DropSlot()
			r.Exec("SELECT pg_create_logical_replication_slot($1, 'pgoutput')", r.DB.Name)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := audit.New(t, orders)
			missAChange(r)
			lose(r)
			for range 2 { // a restart loop must not get past it
				r.Launch()
				r.Fails("slot", r.DB.Name, "when_needed", "reset")
			}
			r.Equal("the topic", audit.Strings(r.Events("orders")), []string{`c {"id":1,"status":"sent"}`})

			r.Exits(r.Command("offsets", "reset", "--yes"), 0)
			r.Start()
			r.Mirrors("orders")
		})
	}
}

func TestInvalidatedSlotStopsTheConnector(t *testing.T) {
	r := audit.NewPrivate(t, properties{"max_slot_wal_keep_size": "1MB"}, orders)
	missAChange(r)
	stack.Await(t, "the loss of the slot", func() bool {
		r.Exec("SELECT pg_logical_emit_message(false, 'filler', ''), pg_switch_wal()")
		r.Exec("CHECKPOINT")
		return stack.Value[bool](t, r.DB, "SELECT wal_status = 'lost' FROM pg_replication_slots")
	})
	r.Launch()
	r.Fails("max_slot_wal_keep_size", "when_needed")

	r.Properties["snapshot.mode"] = "when_needed"
	r.Start()
	r.Mirrors("orders")
}

func TestAnotherClusterStopsTheConnector(t *testing.T) {
	r := audit.New(t, orders)
	missAChange(r)
	other := stack.StartPostgres(t, stack.PostgresConfig{})
	other.Database("postgres").Exec(t, "CREATE DATABASE "+r.DB.Name)
	other.Database(r.DB.Name).Exec(t, orders+"CREATE PUBLICATION "+r.DB.Name+" FOR TABLE orders")
	other.Database(r.DB.Name).Exec(t, "SELECT pg_create_logical_replication_slot($1, 'pgoutput')", r.DB.Name)
	r.Properties["database.port"] = other.Port()
	r.Launch()
	r.Fails("cluster", "when_needed")
}

func TestPromotedStandbyThatLacksPublishedChangesStopsTheConnector(t *testing.T) {
	r := audit.NewPrivate(t, nil, orders)
	r.Start()
	standby := stack.StartPostgres(t, stack.PostgresConfig{CopyOf: r.DB.Server})
	promoted := standby.Database(r.DB.Name)
	promoted.Exec(t, "SELECT pg_promote()")
	promoted.Exec(t, "SELECT pg_create_logical_replication_slot($1, 'pgoutput')", r.DB.Name)
	r.Exec("INSERT INTO orders SELECT generate_series(1, 1000)")
	r.Flush()
	r.Stop()
	// The slot is behind the position and the log goes beyond it, so only the timeline tells.
	promoted.Exec(t, "CREATE TABLE filler AS SELECT generate_series(1, 100000)")
	r.Properties["database.port"] = standby.Port()
	r.Launch()
	r.Fails("forked", "when_needed")
}

func TestTrustedSlotSkipsTheGapWithAWarning(t *testing.T) {
	r := audit.New(t, orders, properties{"offset.mismatch.strategy": "trust_slot"})
	missAChange(r)
	advanceSlot(r)
	r.Exec("INSERT INTO orders VALUES (3, 'sent')")
	r.Start()
	r.Expect("orders", `c {"id":1,"status":"sent"}`, `c {"id":3,"status":"sent"}`)
	r.AwaitLine("level=WARN", "slot")
}

func TestDroppedPublicationStopsTheConnector(t *testing.T) {
	r := audit.New(t, orders)
	missAChange(r)
	r.Exec("DROP PUBLICATION " + r.DB.Name + "; INSERT INTO orders VALUES (3, 'unpublished')")
	r.Launch()
	r.Fails("publication", "dropped")
}

func TestTableTakenOutOfThePublicationWhileDownIsReadAgain(t *testing.T) {
	r := audit.New(t, orders)
	missAChange(r)
	r.Exec("ALTER PUBLICATION " + r.DB.Name + " DROP TABLE orders")
	r.Exec("INSERT INTO orders VALUES (3, 'unpublished')")
	r.Start()
	r.AwaitEvent("orders", func(e audit.Event) bool { return e.ID() == 3 })
	r.Mirrors("orders")
}

func TestSlotIsDroppedOnStopWhenAsked(t *testing.T) {
	r := audit.New(t, orders, properties{"slot.drop.on.stop": "true"})
	r.Start()
	r.Stop()
	r.Equal("the slots", len(r.DB.Rows(t, "SELECT FROM pg_replication_slots WHERE database = $1", r.DB.Name)), 0)
}

func TestPositionOfAnotherSlotOrDatabaseStopsTheConnector(t *testing.T) {
	r := audit.New(t, orders)
	missAChange(r)
	r.Properties["slot.name"] = r.DB.Name + "_other"
	r.Launch()
	r.Fails("Change slot.name back", "when_needed")

	r.DropSlot()
	r.Properties["slot.name"], r.Properties["database.dbname"] = r.DB.Name, stack.NewDatabase(t).Name
	r.Launch()
	r.Fails("Change database.dbname back", "when_needed")
}

func TestSlotThatIsAdvancedAfterItWasCheckedStopsTheConnector(t *testing.T) {
	r := audit.New(t, orders)
	missAChange(r)
	starting := r.Valve().HoldAt("START_REPLICATION")
	r.Launch()
	starting.Await()
	advanceSlot(r)
	starting.Release()
	r.Fails("advanced", "when_needed")
}

func TestSlotThatIsDroppedUnderARunningConnectorStopsIt(t *testing.T) {
	r := audit.New(t, orders)
	r.Start()
	r.Walpost.Freeze(t)
	r.DB.DropSlot(t, r.DB.Name)
	r.Walpost.Thaw(t)
	r.Fails("does not exist", "when_needed")
}

func TestSlotThatIsOlderThanItsPublicationLosesNothingOrIsExplained(t *testing.T) {
	r := audit.New(t, orders)
	r.Exec("SELECT pg_create_logical_replication_slot($1, 'pgoutput')", r.DB.Name)
	r.Exec("INSERT INTO orders VALUES (1, 'early')")
	if r.DB.Server.Version(t) < 18 { // which passes over such a change, and leaves it to the snapshot
		r.Launch()
		r.Fails("from before publication", "Drop the slot")
		if r.Logged("retrying") {
			t.Error("an error that lasts was retried")
		}
		r.DropSlot()
		r.Exits(r.Command("offsets", "reset", "--yes"), 0)
	}
	r.Start()
	r.Expect("orders", `r {"id":1,"status":"early"}`)
}
