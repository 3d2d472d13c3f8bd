package operations

import (
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

// left lists the database's slots and publications.
func left(r *audit.Rig) []string {
	return r.DB.Rows(r, `SELECT 'slot ' || slot_name FROM pg_replication_slots WHERE database = current_database()
		UNION ALL SELECT 'publication ' || pubname FROM pg_publication ORDER BY 1`)
}

func TestTeardownRemovesWhatIsOursAndTopicsOnlyOnRequest(t *testing.T) {
	p := newPipeline(t, itemsUpTo(2), nil, nil)
	other := p.DB.Name + ".eu.public.items" // of a connector whose prefix begins with ours
	p.Kafka.CreateTopic(t, other, 1, nil)
	p.run()
	p.Stop()
	topics := p.Kafka.Topics(t, p.DB.Name)

	done := output[struct {
		Steps []string
		Done  bool
	}](p.Rig, p.command("teardown", "--yes", "--json"), 0, "drop slot", "drop publication", "discard the position")
	if !done.Done || len(done.Steps) != 3 {
		t.Fatalf("the report is %+v", done)
	}
	p.Equal("what is left", len(left(p.Rig)), 0)
	p.Equal("the offset", stored(p.Rig).Status, "reset")
	p.Equal("the topics", p.Kafka.Topics(t, p.DB.Name), topics)
	p.Exits(p.command("teardown"), 0, "nothing to do")

	p.Exits(p.command("teardown", "--topics", "--yes"), 1, "sink "+p.target.Name+" is running")
	p.stopSink()
	p.Exits(p.command("teardown", "--topics", "--yes"), 0, "delete topic "+p.Topic("items"))
	stack.Await(t, "the topics to go", func() bool { return len(p.Kafka.Topics(t, p.DB.Name)) <= 1 })
	p.Equal("the topics", p.Kafka.Topics(t, p.DB.Name), []string{other})

	p.Exec("UPDATE items SET n = 1 WHERE id = 1; DELETE FROM items WHERE id = 2")
	p.run()
	p.target.Await(t, "SELECT array_agg(id || ' ' || n) = '{1 1}' FROM items WHERE NOT __deleted")
}

func TestTeardownSparesWhatOthersMadeOrUse(t *testing.T) {
	r := audit.New(t, items)
	name := r.DB.Name
	r.Start()
	r.Stop()
	// A second connector has a slot of its own, and the same publication and topics.
	second := stack.ConnectorFile(t, name+"_2", r.Properties, stack.Properties{"slot.name": name + "_2", "snapshot.mode": "no_data"})
	running := stack.StartWalpost(t, "connect", second)
	running.AwaitLog(t, "msg=streaming")
	r.Exits(r.Command("teardown", "--topics", "--yes"), 1, "has the same topic.prefix")
	r.Exits(r.Command("teardown", "--yes"), 0, "slot "+name+"_2 is read with it")
	r.Equal("what is left", left(r), []string{"publication " + name, "slot " + name + "_2"})

	running.Stop(t)
	elsewhere := stack.NewDatabase(t)
	r.Exits(r.Command("teardown", "--yes", "--set", "slot.name="+name+"_2", "--set", "database.dbname="+elsewhere.Name), 0, "is not this connector's", "nothing to do")
	r.Exec("COMMENT ON PUBLICATION " + name + " IS 'Made by the DBA'")
	r.Exits(stack.StartWalpost(t, "teardown", second, "--yes"), 0, "walpost did not create it", "DROP PUBLICATION "+name)
	r.Equal("what is left", left(r), []string{"publication " + name})
}
