package operations

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
	"github.com/walpost/walpost/internal/admin"
	"github.com/walpost/walpost/internal/config"
)

type storedOffset struct {
	Status   string
	Position struct {
		Commit, Change string
		Nth            int
	}
}

func stored(r *audit.Rig) storedOffset {
	r.Helper()
	return output[storedOffset](r, r.Command("offsets", "--json"), 0)
}

func ids(events []audit.Event) (ids []int) {
	for _, e := range events {
		ids = append(ids, e.ID())
	}
	return ids
}

func TestChangesAreRefusedWhileTheConnectorRunsAndWithoutConsent(t *testing.T) {
	r := audit.New(t, itemsUpTo(1))
	r.Start()
	changes := [][]string{{"offsets", "set", "now"}, {"offsets", "reset"}, {"offsets", "release"}, {"teardown"}}
	var refused []*stack.Process
	for _, change := range changes {
		refused = append(refused, r.Command(change[0], append(change[1:], "--yes")...))
	}
	for _, command := range refused {
		r.Exits(command, 1, "the connector is running", "walpost stream")
	}
	r.Exec("INSERT INTO items VALUES (2)")
	r.Equal("the rows published", ids(r.Settled("items")), []int{1, 2})
	if strings.Count(r.Walpost.Log(), "msg=streaming") != 1 {
		t.Error("a refused command has disturbed the connector")
	}

	r.Stop()
	before := stored(r)
	for _, change := range changes {
		r.Exits(r.Command(change[0], change[1:]...), 2, "This will:", "--yes")
	}
	r.Equal("the offset", stored(r), before)
	r.AwaitSlot()
}

func TestSetPassesOverJustWhatLiesBeforeThePosition(t *testing.T) {
	r := audit.New(t, itemsUpTo(1))
	r.Start()
	r.Stop()
	r.Exec("INSERT INTO items VALUES (2)")
	between := stack.Value[string](t, r.DB, "SELECT pg_current_wal_flush_lsn()::text")
	r.Exec("INSERT INTO items VALUES (3)")

	for position, says := range map[string]string{"0/1": "cannot send again", "FFFF/0": "log ends at", "soon": "is no position", "next": "none to pass over"} {
		r.Exits(r.Command("offsets", "set", position, "--yes"), 2, says)
	}
	r.Exits(r.Command("offsets", "set", strings.ToLower(between), "--yes"), 0, "to "+between, "never published")
	r.Equal("the position", stored(r).Position.Commit, between)
	r.Start()
	r.Equal("the rows published", ids(r.Settled("items")), []int{1, 3})
}

func TestASlotMadeAnewIsNamedAndCanBeAdopted(t *testing.T) {
	r := audit.New(t, itemsUpTo(1))
	r.Start()
	r.Stop()
	r.DropSlot()
	r.Exec("INSERT INTO items VALUES (2)")
	r.Exits(r.Command("status"), 1, "does not exist", "offsets FILE reset")
	r.Exec("SELECT pg_create_logical_replication_slot($1, 'pgoutput')", r.DB.Name)
	r.Exec("INSERT INTO items VALUES (3)")
	r.Exits(r.Command("status"), 1, "made anew", "set slot")
	r.Exits(r.Command("offsets", "set", "slot", "--yes"), 0, "never published")
	r.Start()
	r.Equal("the rows published", ids(r.Settled("items")), []int{1, 3})
}

// stuck has a connector that has stopped inside a transaction, after row 1 and at a row 2 that its topic refuses.
func stuck(t *testing.T) *audit.Rig {
	r := audit.New(t, items, stack.Properties{"topic.creation.default.max.message.bytes": "8000"})
	r.Start()
	r.Exec("INSERT INTO items VALUES (1, ''), (2, " + large + "), (3, '')")
	r.Exec("INSERT INTO items VALUES (4)")
	r.Fails("max.message.bytes")
	return r
}

func TestSetNextPassesOverTheTransactionThatStopsTheConnector(t *testing.T) {
	r := stuck(t)
	r.Exits(r.Command("offsets", "set", "next", "--yes"), 0)
	r.Start()
	r.Equal("the rows published", ids(r.Settled("items")), []int{1, 4})
}

func TestSetSlotGoesOnInAnotherClusterWithoutASnapshot(t *testing.T) {
	p := newPipeline(t, itemsUpTo(2), nil, nil)
	p.run()
	p.Stop()
	// A new cluster's LSNs are lower than the old one's, and its tables have other OIDs.
	server := stack.StartPostgres(t, stack.PostgresConfig{})
	server.Database("postgres").Exec(t, "CREATE DATABASE "+p.DB.Name)
	p.DB = server.Database(p.DB.Name)
	p.Properties["database.port"] = server.Port()
	p.Exec("CREATE TABLE fence (id int PRIMARY KEY);" + itemsUpTo(2) + "CREATE PUBLICATION " + p.DB.Name + " FOR TABLE fence, items")
	p.Exits(p.Command("offsets", "set", "slot", "--yes"), 2, "does not exist", "pg_create_logical_replication_slot")
	p.Exec("SELECT pg_create_logical_replication_slot($1, 'pgoutput')", p.DB.Name)
	p.Exec("UPDATE items SET n = 1 WHERE id = 2")

	p.Exits(p.Command("offsets", "set", "slot", "--yes"), 0)
	p.Start()
	p.hasItems("SELECT id, name, n FROM items ORDER BY id")
	p.Equal("the number of events", len(p.Settled("items")), 3)
}

func load(r *audit.Rig, file string) *config.Pipeline {
	pipeline, err := config.Load(file, config.Options{})
	stack.Check(r, "loading the file", err)
	return pipeline
}

var quiet = slog.New(slog.DiscardHandler)

func connectOffsets(r *audit.Rig, format string, args ...any) (list admin.ConnectOffsets) {
	stack.Check(r, "decoding offsets", json.Unmarshal(fmt.Appendf(nil, `{"offsets": [`+format+`]}`, args...), &list))
	return list
}

func TestAnOffsetInConnectsFormCanBePutBack(t *testing.T) {
	r := stuck(t)
	ctx, source, before := t.Context(), load(r, r.File()).Source, stored(r)
	patch := func(list admin.ConnectOffsets) error {
		change, err := admin.PlanSourceOffsets(ctx, source, quiet, list)
		if err != nil {
			return err
		}
		return change.Apply(ctx)
	}
	saved, err := admin.SourceOffsets(ctx, source, quiet)
	stack.Check(t, "reading the offset", err)
	for _, bad := range []string{
		``, `{"partition": {"server": "other"}, "offset": {"lsn": 1}}`, `{"partition": {"server": "%s"}, "offset": {"lsn": "x"}}`,
		`{"partition": {"server": "%s"}, "offset": {}}`, `{"partition": {"server": "%s"}, "offset": {"lsn": 1, "lsn_commit": 1}}`,
	} {
		if err := patch(connectOffsets(r, "%s", strings.ReplaceAll(bad, "%s", r.DB.Name))); !errors.Is(err, admin.ErrBadOffset) {
			t.Errorf("%s gives %v", bad, err)
		}
	}

	stack.Check(t, "discarding the offset", patch(connectOffsets(r, `{"partition": {"server": %q}, "offset": null}`, r.DB.Name)))
	none, err := admin.SourceOffsets(ctx, source, quiet)
	stack.Check(t, "reading the offset", err)
	r.Equal("the number of offsets", len(none.Offsets), 0)

	stack.Check(t, "putting the offset back", patch(saved))
	r.Equal("the offset", stored(r), before)
	r.Properties["column.exclude.list"] = `public\.items\.name`
	r.Start()
	r.Equal("the rows published", ids(r.Settled("items")), []int{1, 2, 3, 4})
	if err := patch(saved); !errors.Is(err, admin.ErrRunning) {
		t.Errorf("while the connector runs: %v", err)
	}
}

func TestASinksPositionsCanBeMoved(t *testing.T) {
	p := newPipeline(t, itemsUpTo(2), audit.Partitions(1), stack.Properties{"write.mode": "append"})
	p.run()
	topic := p.Topic("items")
	forSink := func(args ...string) *stack.Process {
		return p.command("offsets", append(args, "--sink", p.target.Name)...)
	}
	p.Exits(forSink("reset", "--yes"), 1, "is running")
	p.stopSink()
	for position, says := range map[string]string{
		topic + ":0=999": "is not in it", topic + ":1=0": "no partition 1", topic: "TOPIC[:PARTITION]=OFFSET", "other=0": "does not read", topic + "x=0": "does not exist",
	} {
		p.Exits(forSink("set", position, "--yes"), 2, says)
	}
	p.Exits(forSink("set", topic+":0=1", "--yes"), 0, "to offset 1", "added again")
	shown := forSink("show")
	p.Exits(shown, 0)
	hasLine(p.Rig, shown, topic+" 0 1")
	p.startSink()
	p.drain()
	p.Equal("the history", p.target.Rows(t, "SELECT id FROM items ORDER BY id"), []string{"1", "2", "2"})

	p.stopSink()
	sink := load(p.Rig, p.file()).Sinks[0]
	change, err := admin.PlanSinkOffsets(t.Context(), sink, quiet, connectOffsets(p.Rig, `{"partition": {"kafka_topic": %q, "kafka_partition": "0"}, "offset": null}`, topic))
	stack.Check(t, "planning", err)
	stack.Check(t, "discarding one position", change.Apply(t.Context()))
	left, err := admin.SinkOffsets(t.Context(), sink, quiet)
	stack.Check(t, "reading the positions", err)
	p.Equal("the partitions left", len(left.Offsets), 1)
	p.Equal("the partition left", string(left.Offsets[0].Partition), fmt.Sprintf(`{"kafka_partition":0,"kafka_topic":%q}`, p.Topic("fence")))
	p.startSink()
	p.drain()
	p.Equal("the history", p.target.Rows(t, "SELECT id FROM items ORDER BY id"), []string{"1", "1", "2", "2", "2"})
}
