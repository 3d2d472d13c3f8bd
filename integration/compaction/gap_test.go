//go:build compaction

package compaction

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func TestRowsDeletedInAGapGetADeleteAndATombstone(t *testing.T) {
	r := audit.New(t, items(40)+"ALTER TABLE items REPLICA IDENTITY FULL", whenNeeded, audit.Partitions(3),
		properties{"provide.transaction.metadata": "true"})
	r.Start()
	r.Exec("UPDATE items SET v = 'streamed' WHERE id IN (4, 5); DELETE FROM items WHERE id = 8")
	r.Flush()
	gap(r, "DELETE FROM items WHERE id % 4 = 0")
	r.Start()
	r.Await("a topic that replays to its table", func() bool { return len(compacted(r, r.Topic("items"))) == 30 })
	compactsToTable(r, "items")
	r.Exec("INSERT INTO items VALUES (4, 'back')")

	events := r.Mirrors("items")
	r.Equal("the deletes", slices.Sorted(slices.Values(missed(events))),
		slices.Sorted(slices.Values(deletesOf("snapshot", 4, 12, 16, 20, 24, 28, 32, 36, 40))))
	versions, lsns := map[audit.Row][]uint64{}, map[audit.Row]uint64{}
	for _, e := range slices.DeleteFunc(events, func(e audit.Event) bool { return e.Op == audit.Tombstone }) {
		version := make([]uint64, 2)
		_, err := fmt.Sscanf(e.Source.Sequence, `["%d","%d"]`, &version[0], &version[1])
		stack.Check(t, "reading a version", err)
		if slices.Compare(version, versions[e.Key]) <= 0 {
			t.Errorf("%s has version %v after %v", e, version, versions[e.Key])
		}
		if e.Header(missedHeader) != "" {
			r.Equal("the delete's old row", e.Before, audit.Row(fmt.Sprintf(`{"id":%d,"v":""}`, e.ID())))
			if e.Transaction != nil || e.Source.TxID != 0 || e.Source.LSN <= lsns[e.Key] {
				t.Errorf("%s is in a transaction, or its LSN does not rise: %s", e, e.Record.Value)
			}
		}
		versions[e.Key], lsns[e.Key] = version, e.Source.LSN
	}
	r.CheckTransactions("items", "fence")
}

func TestStaleKeysAreDeletedInEveryFormat(t *testing.T) {
	t.Parallel()
	registry := srfake.New()
	t.Cleanup(registry.Close)
	avro := properties{
		"key.converter": "io.confluent.connect.avro.AvroConverter", "key.converter.schema.registry.url": registry.URL(),
		"value.converter": "io.confluent.connect.avro.AvroConverter", "value.converter.schema.registry.url": registry.URL(),
	}
	text := properties{"key.converter": "org.apache.kafka.connect.storage.StringConverter"}
	flat := properties{
		"transforms": "flat,key", "transforms.flat.type": "io.debezium.transforms.ExtractNewRecordState",
		"transforms.flat.delete.tombstone.handling.mode": "delete-to-tombstone",
		"transforms.key.type":                            "org.apache.kafka.connect.transforms.ExtractField$Key",
		"transforms.key.field":                           "id",
	}
	// Each part of this key has another form in the topic than in PostgreSQL.
	const wide = `CREATE TABLE items (id int, at timestamptz, day date, price numeric(6,2), flag bool,
			raw bytea, name text, PRIMARY KEY (id, at, day, price, flag, raw, name));
		INSERT INTO items SELECT n, '2024-02-03 04:05:06.789+01', '2024-02-03', 1.50, true, '\x00ff', 'a "b", c'
		FROM generate_series(1, 5) n;`
	for name, c := range map[string]struct {
		schema     string
		properties properties
		// records is how many records each stale key gets.
		records int
	}{
		"JSON without schemas":   {wide, nil, 2},
		"JSON with schemas":      {wide, withSchemas, 2},
		"Avro":                   {wide, avro, 2},
		"text keys":              {items(5), text, 2},
		"flattened":              {items(5), stack.Merge(flat, withSchemas), 1},
		"flattened Avro":         {items(5), stack.Merge(flat, avro), 1},
		"flattened with text":    {items(5), stack.Merge(flat, text), 1},
		"topic is not compacted": {items(5), properties{"topic.creation.default.cleanup.policy": "delete"}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			r := audit.New(t, c.schema, whenNeeded, c.properties)
			r.Start()
			gap(r, "DELETE FROM items WHERE id IN (2, 4)")
			r.Start()
			awaitSweep(r, "items", 2)
			r.Equal("the keys that compaction leaves", len(compacted(r, r.Topic("items"))), 3)
			r.Equal("the number of records", len(r.Kafka.ReadAll(t, r.Topic("items"))), 5+3+2*c.records)
			if r.Logged("backfill started") {
				t.Error("a key was not encoded to the bytes that it had")
			}
		})
	}
}

func TestKeyIsDeletedOnceWithoutTombstones(t *testing.T) {
	r := audit.New(t, items(3), properties{"snapshot.mode": "always", "tombstones.on.delete": "false"})
	r.Start()
	gap(r, "DELETE FROM items WHERE id = 2")
	r.Properties["snapshot.mode"] = "when_needed"
	r.Start()
	awaitSweep(r, "items", 1)
	r.Stop()
	r.Properties["snapshot.mode"] = "always"
	r.Start()
	awaitSweep(r, "items", 0)
	r.Equal("the deletes", missed(r.Mirrors("items")), []string{`d {"id":2} snapshot`})
}

func TestNoKeyIsDeletedIfDeletesAreSkippedOrTheReadIsPartial(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]properties{
		"skipped deletes": {"skipped.operations": "d"},
		"own SELECT": {
			"snapshot.select.statement.overrides":              "public.items",
			"snapshot.select.statement.overrides.public.items": "SELECT * FROM items WHERE id < 3",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := audit.New(t, items(3), whenNeeded, settings)
			r.Start()
			gap(r, "DELETE FROM items WHERE id = 2")
			r.Start()
			r.Equal("the deletes", missed(r.Settled("items")), []string(nil))
			r.Equal("the unfinished sweeps", sweepsStored(r), 0)
		})
	}
}

func TestFirstStartReadsNoTopic(t *testing.T) {
	r := audit.New(t, items(3))
	r.Kafka.CreateTopic(t, r.Topic("items"), 2, properties{"cleanup.policy": "compact"})
	r.Start()
	r.Mirrors("items")
	r.Equal("the sweeps", sweepsStored(r), 0)
}

func TestEveryWholeReadDeletesStaleKeys(t *testing.T) {
	t.Parallel()
	const unseenDelete = `ALTER PUBLICATION %[1]s SET (publish = 'insert, update, truncate');
		DELETE FROM items WHERE id = 2; ALTER PUBLICATION %[1]s SET (publish = 'insert, update, delete, truncate')`
	for name, readAgain := range map[string]func(*audit.Rig){
		"backfill": func(r *audit.Rig) {
			r.Exec(fmt.Sprintf(unseenDelete, r.DB.Name))
			backfill(r, "again", "items")
		},
		"blocking snapshot": func(r *audit.Rig) {
			r.Exec(fmt.Sprintf(unseenDelete, r.DB.Name))
			r.Exec(`INSERT INTO signals VALUES ('again', 'execute-snapshot',
				'{"type": "blocking", "data-collections": ["public.items"]}')`)
		},
		"replaced table": func(r *audit.Rig) {
			r.Exec(`CREATE TABLE fresh (LIKE items INCLUDING ALL); INSERT INTO fresh SELECT * FROM items WHERE id <> 2;
				DROP TABLE items; ALTER TABLE fresh RENAME TO items`)
		},
		"reset": func(r *audit.Rig) {
			gap(r, "DELETE FROM items WHERE id = 2")
			r.Exits(r.Command("offsets", "reset", "--yes"), 0)
			r.Start()
		},
		"snapshot without a stream": func(r *audit.Rig) {
			gap(r, "DELETE FROM items WHERE id = 2")
			r.Exits(r.Command("offsets", "reset", "--yes"), 0)
			r.Properties["snapshot.mode"] = "initial_only"
			r.Exits(r.Launch(), 0)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := audit.New(t, items(3)+signalTable, withSignals,
				properties{"table.include.list": "public.(items|fence|signals)"})
			r.Start()
			readAgain(r)
			awaitSweep(r, "items", 1)
			compactsToTable(r, "items")
		})
	}
}

func TestHistoryGetsADeleteThatTheLogLacked(t *testing.T) {
	r := audit.New(t, items(2), whenNeeded, properties{"provide.transaction.metadata": "true"})
	sink := r.NewSink()
	sink.Properties = properties{"write.mode": "append", "consistency": "transaction"}
	r.Start()
	gap(r, "DELETE FROM items WHERE id = 2")
	r.Start()
	awaitSweep(r, "items", 1)
	r.Exec("INSERT INTO items VALUES (2, 'back')")
	sink.Launch("sink")
	awaitRows(sink, r, "SELECT __op FROM items WHERE id = 2 ORDER BY __offset", []string{"r", "d", "c"})
}

func TestParentAndChildThatVanishedInAGapLeaveATargetWithAForeignKey(t *testing.T) {
	const schema = `CREATE TABLE authors (id int PRIMARY KEY);
		CREATE TABLE books (id int PRIMARY KEY, author int REFERENCES authors);`
	r := audit.New(t, schema, whenNeeded, properties{"provide.transaction.metadata": "true"})
	sink := r.NewSink()
	sink.DB.Exec(t, schema)
	sink.Properties = properties{"consistency": "transaction", "delete.mode": "hard"}
	r.Start()
	r.Exec("INSERT INTO authors VALUES (1), (2); INSERT INTO books VALUES (1, 1), (2, 2)")
	sink.Launch("sink")
	sink.AwaitEqual("books", "id, author")
	sink.Process.Stop(t)
	gap(r, "DELETE FROM books WHERE id = 2; DELETE FROM authors WHERE id = 2")
	r.Start()
	awaitSweep(r, "authors", 1)
	awaitSweep(r, "books", 1)
	sink.Launch("sink")
	sink.AwaitEqual("books", "id, author")
	sink.AwaitEqual("authors", "id")
}
