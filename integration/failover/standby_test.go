//go:build failover

package failover

import (
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

// onStandby has the connector read from a new standby, with a publication that was made on the primary.
func onStandby(r *audit.Rig, settings ...properties) *stack.Database {
	r.Helper()
	r.Exec("CREATE PUBLICATION " + r.DB.Name + " FOR ALL TABLES")
	standby := startStandby(r, settings...)
	r.Properties["database.port"] = standby.Server.Port()
	return standby
}

// nudgeUntil waits for a log line while the primary logs its running transactions, which a new slot on a standby needs.
func nudgeUntil(r *audit.Rig, parts ...string) {
	r.Helper()
	r.Await("a log line with "+strings.Join(parts, " and "), func() bool {
		r.Exec("SELECT pg_log_standby_snapshot()")
		return r.Logged(parts...)
	})
}

func TestStandbyServesTheStreamAndEveryKindOfReadAndMayThenBePromoted(t *testing.T) {
	r := audit.NewPrivate(t, nil, audit.Accounts(200)+signals, audit.Partitions(3),
		properties{"signal.data.collection": "public.signals", "read.only": "true", "incremental.snapshot.chunk.size": "20"})
	needVersion(r, 16)
	standby := onStandby(r)
	sink, writers := r.NewSink(), r.Write(load)
	r.Launch()
	nudgeUntil(r, "msg=streaming")
	sink.Launch("sink")
	writers.Stop()
	awaitReplay(r, standby)
	primary := r.DB
	r.DB = standby // which has the slot
	ledger := r.Ledger()
	r.DB = primary
	writers = r.Write(load)

	signal(r, "chunks", "incremental")
	r.AwaitLine("backfill finished", "chunks")
	r.Kill()
	r.Start()
	signal(r, "whole", "blocking")
	nudgeUntil(r, "snapshot finished")
	writers.Advance(50)
	r.Flush()
	r.Equal("the logical slots of the primary", stack.Value[int](t, primary, "SELECT count(*) FROM pg_replication_slots WHERE slot_type = 'logical'"), 0)

	// The stream crosses to the new timeline, and a restart beyond that finds no gap.
	primary.Server.Kill(t)
	writers.Stop()
	promote(r, standby)
	writers = r.Write(load)
	writers.Advance(50)
	r.Flush()
	r.Kill()
	r.Start()
	writers.Stop()
	ledger.Check()
	sink.AwaitEqual("accounts", audit.AccountColumns)
}

func TestIdlePrimaryThatKeepsAStandbysSlotWaitingIsNamed(t *testing.T) {
	r := audit.NewPrivate(t, nil, orders+"INSERT INTO orders VALUES (1, 'old')")
	needVersion(r, 16)
	standby := onStandby(r)
	r.Properties["database.hostname"], r.Properties["database.targetServerType"] = hosts(r.DB, standby), "secondary"
	open := r.Session("BEGIN; INSERT INTO orders VALUES (2, 'open')") // so that what the primary logs by itself will not do
	r.Exec("CHECKPOINT")
	awaitReplay(r, standby)
	r.Launch()
	r.AwaitLine("level=WARN", "pg_log_standby_snapshot")
	open.Exec("COMMIT")
	nudgeUntil(r, "msg=streaming")
	r.Mirrors("orders")
}

func TestStandbyThatHasFallenBehindThePositionIsWaitedFor(t *testing.T) {
	r := audit.NewPrivate(t, nil, orders, properties{"snapshot.mode": "when_needed"})
	needVersion(r, 16)
	standby := onStandby(r)
	r.Launch()
	nudgeUntil(r, "msg=streaming")
	standby.Server.Stop(t)
	older := copyFiles(r, standby.Server)
	standby.Server.Start(t)
	r.Exec("INSERT INTO orders VALUES (1, 'sent')")
	r.Flush()

	r.DB.Server.Stop(t)
	standby.Server.Stop(t)
	restoreFiles(r, standby.Server, older)
	standby.Server.Start(t)
	r.AwaitLine("retrying", "standby whose log ends")
	r.DB.Server.Start(t)
	r.Expect("orders", `c {"id":1,"status":"sent"}`)
}

func TestSlotThatThePrimarysVacuumInvalidatesIsANamedGap(t *testing.T) {
	r := audit.NewPrivate(t, nil, orders)
	needVersion(r, 16)
	standby := onStandby(r, properties{"hot_standby_feedback": "off"})
	r.Launch()
	nudgeUntil(r, "msg=streaming")
	r.AwaitLine("level=WARN", "hot_standby_feedback")
	r.Stop()
	stack.Await(t, "the loss of the slot", func() bool {
		r.Exec("CREATE TABLE passing (id int PRIMARY KEY); DROP TABLE passing")
		r.Exec("VACUUM pg_class")
		return stack.Value[bool](t, standby, "SELECT conflicting FROM pg_replication_slots")
	})
	r.Launch()
	r.Fails("invalidated", "hot_standby_feedback=on", "when_needed")
}

func TestStandbyThatIsTooOldToStreamIsNamed(t *testing.T) {
	t.Parallel()
	r := audit.On(t, stack.StartPostgres(t, stack.PostgresConfig{Version: 14}).NewDatabase(t), orders)
	onStandby(r)
	r.Launch()
	r.Fails("standby", "16")
}
