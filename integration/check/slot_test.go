package check

import (
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/stack"
	"github.com/walpost/walpost/internal/finding"
)

func TestACheckDoesNotDisturbTheLeader(t *testing.T) {
	p := newPipeline(t, orders)
	connector := p.stream()
	for id := 2; id <= 4; id++ {
		p.db.Exec(t, "INSERT INTO orders VALUES ($1)", id)
		p.check().passes().has(finding.Note, finding.Slot, "is being read", "walpost stream")
	}
	p.exec("INSERT INTO orders VALUES (5)")
	p.kafka.Read(t, p.topic("orders"), 5)
	p.quiet(connector)
	if n := strings.Count(connector.Log(), "msg=streaming"); n != 1 {
		t.Errorf("the connector began to stream %d times", n)
	}
}

func TestASlotThatIsAnothersOrIsGone(t *testing.T) {
	p := newPipeline(t, orders)
	connector := p.stream()
	p.exec("INSERT INTO orders VALUES (2)")
	p.kafka.Read(t, p.topic("orders"), 2)
	const stranger = "name=stranger"
	p.check("--set", stranger).has(finding.Warning, finding.Slot, "is being read", "another connector's", "choose another slot.name")
	connector.Stop(t)
	p.db.Await(t, "SELECT total_txns > 0 AND NOT active FROM pg_stat_replication_slots JOIN pg_replication_slots USING (slot_name) WHERE slot_name = $1", p.db.Name)
	p.check("--set", stranger).has(finding.Warning, finding.Slot, "has been read before", "another connector's")
	p.check("--set", "database.dbname="+stack.NewDatabase(t).Name).has(finding.Error, finding.Slot, "belongs to database "+p.db.Name)
	p.check("--set", stranger, "--set", "slot.name="+p.db.Name+"_typo").has(finding.Note, finding.Slot, "does not exist; the server has "+p.db.Name+" (idle)")

	p.exec("SELECT pg_create_logical_replication_slot('NAME_spare', 'pgoutput')")
	p.check("--set", stranger, "--set", "slot.name="+p.db.Name+"_spare").passes().has(finding.Note, finding.Slot, "a first start takes it over")
	p.db.DropSlot(t, p.db.Name)
	r := p.check()
	r.has(finding.Error, finding.Position, "without a gap", "does not exist", "walpost offsets FILE")
	r.has(finding.Note, finding.Slot, p.db.Name+"_spare (idle)")
	p.check("--set", "snapshot.mode=when_needed").has(finding.Warning, finding.Position, "new snapshot")
}

func TestAFirstStartWarnsOfASlotThatIsAnothers(t *testing.T) {
	p := newPipeline(t, orders)
	connector := p.stream()
	p.exec("INSERT INTO orders VALUES (2)")
	p.kafka.Read(t, p.topic("orders"), 2)
	connector.Stop(t)
	p.db.Await(t, "SELECT total_txns > 0 AND NOT active FROM pg_stat_replication_slots JOIN pg_replication_slots USING (slot_name) WHERE slot_name = $1", p.db.Name)
	p.start("connect", "--set", "name=stranger").AwaitLog(t, "seems to be another connector's")
}
