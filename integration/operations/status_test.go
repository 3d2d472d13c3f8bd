package operations

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
	"github.com/walpost/walpost/offsets"
)

type status struct {
	Connector struct {
		State    string
		Leader   *struct{ PID int32 }
		Standbys int
		Slot     *struct {
			LagBytes  int64
			RoomBytes *int64
			Invalid   string
		}
		LagSeconds *float64
		Snapshots  []struct {
			Table, Kind         string
			Rows, EstimatedRows int
		}
	}
	Sinks []struct {
		Copies     []string
		LagRecords int
	}
	OtherSlots []otherSlot
	Problems   []string
}

type otherSlot struct {
	Name         string
	LikelyOrphan bool
}

func TestStatusShowsTheLeaderAndEachLag(t *testing.T) {
	p := newPipeline(t, itemsUpTo(2), stack.Properties{"canary.interval.ms": "1000"}, nil)
	look := func() status { return output[status](p.Rig, p.command("status", "--json"), 0) }
	if s := look(); s.Connector.State != "stopped" || s.Connector.Slot != nil || len(p.Kafka.Topics(t, p.DB.Name)) > 0 {
		t.Fatalf("before the first start: %+v", s)
	}
	p.run()
	standby := p.Command("connect")
	standby.AwaitLog(t, "standby")
	leader := stack.Value[int32](t, p.DB, "SELECT active_pid FROM pg_replication_slots WHERE slot_name = $1", p.DB.Name)
	s := look()
	if c := s.Connector; c.State != "streaming" || c.Leader.PID != leader || c.Standbys != 1 || len(s.Sinks[0].Copies) != 1 || s.Sinks[0].LagRecords != 0 {
		t.Fatalf("while all runs: %+v", s)
	}

	p.stopSink()
	p.Exec("INSERT INTO items SELECT generate_series(3, 502)")
	p.Flush()
	p.Await("a canary", func() bool {
		return slices.ContainsFunc(p.Records(envelope.ControlTopic(p.DB.Name)), func(r *kgo.Record) bool { return strings.HasPrefix(string(r.Key), "canary") })
	})
	standby.Stop(t)
	p.Stop()
	p.Exec("INSERT INTO items SELECT generate_series(1000, 3000)")
	p.AwaitFreeSlot()
	s = look()
	if c := s.Connector; c.State != "stopped" || c.Leader != nil || c.Slot.LagBytes < 100_000 || c.LagSeconds == nil || *c.LagSeconds <= 0 {
		t.Fatalf("with the connector stopped: %+v, slot %+v", c, c.Slot)
	}
	if sink := s.Sinks[0]; len(sink.Copies) != 0 || sink.LagRecords < 501 || sink.LagRecords > 520 {
		t.Fatalf("with the sink stopped: %+v", sink)
	}
	text := p.command("status")
	p.Exits(text, 0, p.Topic("items"))
	hasLine(p.Rig, text, fmt.Sprintf("%s no %d at most", p.target.Name, s.Sinks[0].LagRecords))

	// One server that is down costs only its own part.
	s = output[status](p.Rig, p.command("status", "--json", "--set", "database.dbname=nowhere"), 1, "nowhere")
	if s.Connector.State != "unknown" || len(s.Problems) != 1 || s.Sinks[0].LagRecords < 501 {
		t.Fatalf("without the source: %+v", s)
	}
}

func TestStatusShowsHowFarABackfillHasCome(t *testing.T) {
	r := audit.New(t, itemsUpTo(5000)+"ANALYZE items; CREATE TABLE signals (id varchar(42) PRIMARY KEY, type varchar(32), data varchar(2048))", stack.Properties{
		"snapshot.mode": "no_data", "signal.data.collection": "public.signals",
		"incremental.snapshot.chunk.size": "10", "incremental.snapshot.max.rows.per.second": "10",
	})
	r.Start()
	r.Exec(`INSERT INTO signals VALUES ('again', 'execute-snapshot', '{"data-collections": ["public.items"]}')`)
	r.AwaitAny("items")
	r.Flush()
	// A connector that is killed leaves such a transaction open, and status must not wait for it.
	open := r.Kafka.Client(t, kgo.TransactionalID(r.DB.Name), kgo.TransactionTimeout(10*time.Minute))
	stack.Check(t, "beginning a transaction", open.BeginTransaction())
	stack.Check(t, "writing", open.ProduceSync(t.Context(), &kgo.Record{Topic: offsets.Topic(r.DB.Name), Key: []byte("other")}).FirstErr())
	defer func() { stack.Check(t, "aborting", open.EndTransaction(t.Context(), kgo.TryAbort)) }()

	readings := output[status](r, r.Command("status", "--json"), 0).Connector.Snapshots
	if len(readings) != 1 || readings[0].Table != "public.items" || readings[0].Kind != "backfill" || readings[0].Rows == 0 || readings[0].EstimatedRows != 5000 {
		t.Fatalf("the readings are %+v", readings)
	}
}

func TestStatusWarnsOfOrphansAndOfTheRoomLeft(t *testing.T) {
	r := audit.NewPrivate(t, stack.Properties{"max_slot_wal_keep_size": "32MB", "wal_keep_size": "0"}, items)
	r.Exec("SELECT pg_create_physical_replication_slot('forgotten', true)")
	stack.StartWalpost(t, "connect", stack.ConnectorFile(t, r.DB.Name+"_2", r.Properties, stack.Properties{"slot.name": "neighbour"})).AwaitLog(t, "msg=streaming")
	r.Start()
	r.Stop()
	s := output[status](r, r.Command("status", "--json"), 0)
	if room := s.Connector.Slot.RoomBytes; room == nil || *room <= 0 || *room > 48<<20 {
		t.Fatalf("the slot is %+v", s.Connector.Slot)
	}
	if want := []otherSlot{{"forgotten", true}, {"neighbour", false}}; !slices.Equal(s.OtherSlots, want) {
		t.Fatalf("the other slots are %+v", s.OtherSlots)
	}
	r.Exits(r.Command("status"), 0, "likely orphan", "before the server invalidates the slot", "pg_drop_replication_slot")

	for range 4 {
		r.Exec("SELECT pg_logical_emit_message(false, 'filler', ''), pg_switch_wal()")
	}
	r.Exec("CHECKPOINT")
	s = output[status](r, r.Command("status", "--json"), 1, "invalidated", "offsets FILE reset")
	r.Equal("the cause", s.Connector.Slot.Invalid, "wal_removed")
}
