//go:build compaction

package compaction

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

// lookup is in the query with which a sweep asks about the stale keys that it has found and is about to delete.
const lookup = "walpost_place"

func TestRowThatReturnsDuringASweepIsNotDeleted(t *testing.T) {
	r := audit.New(t, items(5), whenNeeded)
	valve := r.Valve()
	r.Start()
	gap(r, "DELETE FROM items WHERE id IN (2, 4)")
	found := valve.HoldAt(lookup)
	r.Start()
	found.Await()
	r.Exec("INSERT INTO items VALUES (2, 'back')")
	r.Flush() // The stream goes on while the sweep waits.
	found.Release()
	awaitSweep(r, "items", 1)
	r.Equal("the deletes", missed(r.Mirrors("items")), deletesOf("snapshot", 4))
}

func TestSweepOutlastsAKillAndDeletesEachKeyOnce(t *testing.T) {
	const rows = 1500 // three chunks
	r := audit.New(t, items(rows), whenNeeded)
	valve := r.Valve()
	r.Start()
	gap(r, "DELETE FROM items WHERE id > 1")
	midway := valve.HoldAt("\x00\x00\x00\x041400\x00\x00\x00\x041401") // two neighbours in an array of keys
	r.Launch()
	midway.Await()
	r.Await("the first deletes", func() bool { return len(missed(r.Events("items"))) > 0 })
	r.Kill()
	midway.Release()
	r.Start()
	awaitSweep(r, "items", rows-1)
	r.Equal("the number of deletes and tombstones", len(missed(r.Mirrors("items"))), 2*(rows-1))
}

func TestKeyWithNewBytesLeavesItsOldRecordAndKeepsItsRow(t *testing.T) {
	r := audit.New(t, items(6), whenNeeded, withSchemas, audit.Partitions(3))
	sink := r.NewSink()
	r.Start()
	sink.Launch("sink")
	sink.AwaitEqual("items", "id, v")
	gap(r, "ALTER TABLE items ALTER id TYPE bigint; DELETE FROM items WHERE id = 2")
	r.Start()
	awaitSweep(r, "items", 6)
	r.Exec("INSERT INTO items VALUES (7, 'new')")
	sink.AwaitEqual("items", "id, v")
	compactsToTable(r, "items")
	events := r.Settled("items")
	r.Equal("the number of delete events", audit.Count(events, "d"), 1)
}

func TestConsumerThatDecodesKeysGetsAMovedRowAgain(t *testing.T) {
	r := audit.New(t, items(3), whenNeeded, withSchemas)
	r.Start()
	gap(r, "ALTER TABLE items ALTER id TYPE bigint")
	r.Start()
	r.AwaitLine("backfill finished", "walpost-moved")
	r.Mirrors("items")
}

func TestKeyInTwoPartitionsIsDeletedWhereItLies(t *testing.T) {
	r := audit.New(t, items(30), whenNeeded)
	r.Binary = stack.Released(t)
	r.Start()
	r.Stop()
	_, err := r.Kafka.Admin(t).UpdatePartitions(t.Context(), 3, r.Topic("items"))
	stack.Check(t, "adding partitions", err)
	stack.Await(t, "the new partitions", func() bool {
		ends, err := r.Kafka.Admin(t).ListEndOffsets(t.Context(), r.Topic("items"))
		return err == nil && ends.Error() == nil && len(ends[r.Topic("items")]) == 3
	})
	r.Start()
	r.Exec("UPDATE items SET v = 'second'")
	r.Flush()
	gap(r, "DELETE FROM items WHERE id % 3 = 0; UPDATE items SET v = 'third'")
	r.Binary = ""
	r.Start()
	r.AwaitLine("sweep finished", "table=public.items")
	compactsToTable(r, "items")
}

func TestTableWithANewKeyLosesItsOldKeys(t *testing.T) {
	r := audit.New(t, items(3), whenNeeded)
	r.Start()
	gap(r, "ALTER TABLE items DROP CONSTRAINT items_pkey, ADD PRIMARY KEY (v)")
	r.Start()
	awaitSweep(r, "items", 3)
	compactsToTable(r, "items")
}

func TestOtherTablesKeysInASharedTopicAreKept(t *testing.T) {
	r := audit.New(t, `CREATE TABLE shard_a (id int PRIMARY KEY); INSERT INTO shard_a VALUES (1), (2);
		CREATE TABLE shard_b (id int PRIMARY KEY); INSERT INTO shard_b VALUES (1), (2);`, whenNeeded, properties{
		"transforms": "merge", "transforms.merge.type": "io.debezium.transforms.ByLogicalTableRouter",
		"transforms.merge.topic.regex": "(.*)shard_.", "transforms.merge.topic.replacement": "$1shards",
		"topic.creation.default.cleanup.policy": "compact",
	})
	r.Start()
	gap(r, "DELETE FROM shard_a WHERE id = 2")
	r.Properties["snapshot.include.collection.list"] = "public.shard_a"
	r.Start()
	awaitSweep(r, "shard_a", 1)
	left := audit.Map(r.Decode(compacted(r, r.Topic("shards"))), func(e audit.Event) string {
		return fmt.Sprint(e.Source.Table, e.ID())
	})
	r.Equal("the rows", slices.Sorted(slices.Values(left)), []string{"shard_a1", "shard_b1", "shard_b2"})
}

func TestOtherConnectorsKeysInASharedTopicAreKept(t *testing.T) {
	r := audit.New(t, items(2), whenNeeded)
	other := audit.On(t, stack.NewDatabase(t), items(4)+"DELETE FROM items WHERE id <= 2",
		properties{"topic.prefix": r.DB.Name})
	r.Start()
	other.Start()
	gap(r, "DELETE FROM items WHERE id = 2")
	r.Start()
	awaitSweep(r, "items", 1)
	ids := audit.Map(r.Decode(compacted(r, r.Topic("items"))), audit.Event.ID)
	r.Equal("the rows", slices.Sorted(slices.Values(ids)), []int{1, 3, 4})
}

func TestRowsThatAnotherConnectorPublishesFromTheSameTableAreKept(t *testing.T) {
	r := audit.New(t, items(4), whenNeeded, properties{"publication.name": "low", "publication.autocreate.mode": "disabled"})
	if r.DB.Server.Version(t) < 15 {
		t.Skip("row filters came with PostgreSQL 15")
	}
	r.Exec(`CREATE PUBLICATION low FOR TABLE fence, items WHERE (id <= 2);
		CREATE PUBLICATION high FOR TABLE items WHERE (id > 2)`)
	name := r.DB.Name + "_high"
	high := stack.ConnectorFile(t, name, r.Properties, properties{"publication.name": "high", "slot.name": name})
	r.Spawn("connect", high).AwaitLog(t, "msg=streaming")
	r.Start()
	gap(r, "DELETE FROM items WHERE id = 2")
	r.Start()
	awaitSweep(r, "items", 1)
	compactsToTable(r, "items")
}

func TestSweepCountsOnlyCommittedRecords(t *testing.T) {
	r := audit.New(t, items(3), whenNeeded)
	r.Start()
	gap(r, "DELETE FROM items WHERE id > 1")
	producer := r.Kafka.Client(t, kgo.TransactionalID(r.DB.Name+"-other"))
	for i, end := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		tombstone := &kgo.Record{Topic: r.Topic("items"), Key: fmt.Appendf(nil, `{"id":%d}`, 2+i)}
		stack.Check(t, "beginning a transaction", producer.BeginTransaction())
		stack.Check(t, "writing a record", producer.ProduceSync(t.Context(), tombstone).FirstErr())
		stack.Check(t, "ending a transaction", producer.EndTransaction(t.Context(), end))
	}
	r.Start()
	r.AwaitLine("sweep finished", "table=public.items")
	r.Equal("the deletes", missed(r.Mirrors("items")), deletesOf("snapshot", 2))
}

func TestStaleKeysThatDebeziumWroteAreDeleted(t *testing.T) {
	r := audit.New(t, items(1))
	r.Kafka.CreateTopic(t, r.Topic("items"), 1, properties{"cleanup.policy": "compact"})
	// Debezium's snapshots leave the first part of the sequence null, and its backfills the LSN too.
	for id, position := range map[int]string{
		2: `"sequence":"[null,\"24023128\"]","lsn":24023128`,
		3: `"sequence":null,"lsn":null`,
	} {
		record := &kgo.Record{
			Topic: r.Topic("items"), Key: fmt.Appendf(nil, `{"id":%d}`, id),
			Value: fmt.Appendf(nil, `{"before":null,"after":{"id":%d,"v":"old"},"source":{"name":%[2]q,"db":%[2]q,%[3]s,`+
				`"schema":"public","table":"items"},"op":"r"}`, id, r.DB.Name, position),
		}
		stack.Check(t, "writing a record", r.Kafka.Client(t).ProduceSync(t.Context(), record).FirstErr())
	}
	r.Start()
	awaitSweep(r, "items", 2)
	compactsToTable(r, "items")
}

func TestKeysWhoseBytesChangeInTheStreamAreReplacedUnaided(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*audit.Rig){
		"wider type":  func(r *audit.Rig) { r.Exec("ALTER TABLE items ALTER id TYPE bigint") },
		"new default": func(r *audit.Rig) { r.Exec("ALTER TABLE items ALTER id SET DEFAULT 0") },
		"converter": func(r *audit.Rig) {
			r.Stop()
			r.Properties["key.converter.schemas.enable"] = "false"
			r.Start()
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := audit.New(t, items(6), withSchemas, audit.Partitions(2))
			sink := r.NewSink()
			r.Start()
			sink.Launch("sink")
			change(r)
			r.Exec("DELETE FROM items WHERE id = 2")
			awaitSweep(r, "items", 6)
			compactsToTable(r, "items")
			r.Exec("INSERT INTO items VALUES (7, 'new')")
			sink.AwaitEqual("items", "id, v")
		})
	}
}

func TestWiderKeyWithTheSameBytesIsNotReadAgain(t *testing.T) {
	r := audit.New(t, items(2))
	r.Start()
	r.Exec("ALTER TABLE items ALTER id TYPE bigint; UPDATE items SET v = 'wider' WHERE id = 1")
	r.Flush()
	r.Mirrors("items")
	if r.Logged("reading a table again") {
		t.Error("the table was read again")
	}
}
