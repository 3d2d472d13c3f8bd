package sink

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/integration/stack"
)

const placeholder = `"__debezium_unavailable_value"`

var bodyUnchanged = map[string]string{envelope.HeaderUnchanged: `["body"]`}

func TestLateDuplicatesChangeNothing(t *testing.T) {
	for mode, deleted := range map[string][]string{"soft": {"1|new|f", "2|gone|t"}, "hard": {"1|new|f"}} {
		t.Run(mode, func(t *testing.T) {
			r := newRig(t)
			r.describe("items", 2, 1, "id integer", "name text")
			sink := r.start("delete.mode=" + mode)
			query := "SELECT id, name, coalesce(to_jsonb(items)->'__deleted', 'false')::bool FROM items ORDER BY id"
			first := []event{{op: 'c', id: 1, at: 10, row: `"name":"old"`}, {op: 'c', id: 2, at: 11, row: `"name":"gone"`}}
			r.send("items", first...)
			r.drain(sink, "items")
			// The delete of row 3 comes before anything else of it.
			r.send("items", event{op: 'u', id: 1, at: 12, row: `"name":"new"`}, event{op: 'd', id: 2, at: 13}, event{id: 2, at: 13}, event{id: 3, at: 15})
			r.expect(sink, "items", query, deleted...)

			r.send("items", append(first, event{op: 'c', id: 3, at: 14, row: `"name":"late"`})...)
			r.expect(sink, "items", query, deleted...)

			r.send("items", event{op: 'c', id: 2, at: 20, row: `"name":"back"`}, event{op: 'c', id: 3, at: 21, row: `"name":null`})
			r.expect(sink, "items", query, "1|new|f", "2|back|f", "3|NULL|f")
			checkRows(t, r.target, "SELECT count(*) FROM walpost.absent_rows", "0")
		})
	}
}

func TestPlaceholderIsNeverStored(t *testing.T) {
	r := newRig(t)
	r.describe("docs", 1, 1, "id integer", "n integer", "body text")
	r.send("docs",
		event{op: 'c', id: 1, at: 10, row: `"n":1,"body":"large"`},
		event{op: 'u', id: 1, at: 11, row: `"n":2,"body":` + placeholder, headers: bodyUnchanged},
		event{op: 'u', id: 2, at: 12, row: `"n":1,"body":` + placeholder, headers: bodyUnchanged},
		event{op: 'u', id: 3, at: 13, row: `"n":1,"body":` + placeholder, headers: bodyUnchanged},
		event{op: 'u', id: 4, at: 14, row: `"n":1,"body":` + placeholder}) // Without the header, that is its text.
	sink := r.start()
	query := "SELECT id, n, body FROM docs WHERE NOT __deleted ORDER BY id"
	r.expect(sink, "docs", query, "1|2|large", "4|1|__debezium_unavailable_value")
	checkRows(t, r.target, "SELECT key, lacks FROM walpost.absent_rows ORDER BY key", "2|body", "3|body")
	sink.AwaitLog(t, "rows are left out")

	r.send("docs",
		event{op: 'u', id: 1, at: 20, row: `"n":3,"body":` + placeholder, headers: bodyUnchanged},
		event{op: 'd', id: 2, at: 21},
		event{op: 'r', id: 3, at: 22, row: `"n":1,"body":"backfilled"`})
	r.expect(sink, "docs", query, "1|3|large", "3|1|backfilled", "4|1|__debezium_unavailable_value")
	checkRows(t, r.target, "SELECT key FROM walpost.absent_rows WHERE lacks IS NOT NULL")
}

func TestDebeziumsVersionsAreOrdered(t *testing.T) {
	r := newRig(t)
	r.createTopic(r.topic("items"), 1)
	r.target.Exec(t, "CREATE TABLE items (id int PRIMARY KEY, name text)")
	sink := r.start()
	history := []event{
		{op: 'r', id: 1, sequence: `[null,"500"]`, row: `"name":"snapshot"`},
		{op: 'r', id: 2, sequence: `[null,"500"]`, row: `"name":"snapshot"`},
		// This transaction was open during the snapshot.
		{op: 'u', id: 1, sequence: `[null,"400"]`, row: `"name":"first"`},
		{op: 'u', id: 1, sequence: `[null,"410"]`, row: `"name":"second"`},
		{op: 'c', id: 3, sequence: `[null,"420"]`, row: `"name":"first"`},
		{op: 'u', id: 3, sequence: `["600","610"]`, row: `"name":"later"`},
		{op: 'r', id: 4, sequence: `["700","800"]`, row: `"name":"incremental"`},
		{op: 'u', id: 4, sequence: `["900","750"]`, row: `"name":"committed after it"`},
	}
	query, want := "SELECT id, name FROM items WHERE NOT __deleted ORDER BY id", []string{"1|second", "2|snapshot", "3|later", "4|committed after it"}
	for _, e := range history {
		r.send("items", e)
		r.drain(sink, "items")
	}
	checkRows(t, r.target, query, want...)
	for _, e := range history[2:] { // A replay never shows an older row, even part-way.
		r.send("items", e)
		r.expect(sink, "items", query, want...)
	}
	// A second snapshot wins, and so does a tombstone that compaction has left without its delete.
	r.send("items", event{op: 'r', id: 1, sequence: `[null,"1000"]`, row: `"name":"again"`}, event{id: 2})
	r.expect(sink, "items", query, "1|again", "3|later", "4|committed after it")
}

// The model writes a history with large values, deletes and truncates; then each partition gets replays and stray duplicates.
func TestTargetEqualsSourceThroughDuplicatesAndReplays(t *testing.T) {
	for _, mode := range []string{"soft", "hard"} {
		t.Run(mode, func(t *testing.T) {
			r := newRig(t)
			const seeds = 5
			for seed := range seeds {
				r.describe(fmt.Sprint("t", seed), 3, 1, "id integer", "n integer", "body text")
			}
			sink := r.start("delete.mode="+mode, "truncate.mode=apply")
			for seed := range uint64(seeds) {
				table := fmt.Sprint("t", seed)
				want := r.randomHistory(sink, table, rand.New(rand.NewPCG(seed, uint64(len(mode)))))
				r.drain(sink, table)
				awaitRows(t, sink, r.target, "SELECT id, n, body FROM "+table+" t WHERE to_jsonb(t)->>'__deleted' IS DISTINCT FROM 'true' ORDER BY id", want...)
			}
		})
	}
}

func (r *rig) randomHistory(sink *stack.Process, table string, random *rand.Rand) (rows []string) {
	type row struct{ n, body int }
	source, keys := map[int]row{}, 5+random.IntN(150)
	var log []event
	var unsent []*kgo.Record
	flush := func() {
		// Partitions interleave at random, each in its own order.
		first := random.Int32N(3)
		slices.SortStableFunc(unsent, func(a, b *kgo.Record) int { return int((a.Partition+first)%3 - (b.Partition+first)%3) })
		r.produce(unsent...)
		unsent = nil
	}
	queue := func(events ...event) {
		for _, e := range events {
			unsent = append(unsent, r.record(table, e))
		}
	}
	for at := uint64(10); at < 1500; at++ {
		id, n, before := random.IntN(keys), int(at), len(log)
		old, exists := source[id]
		switch dice := random.IntN(600); {
		case dice == 0:
			flush()
			r.floor(table, at, envelope.FloorTruncate)
			clear(source)
		case !exists || dice < 150:
			source[id] = row{n, n}
			log = append(log, event{op: map[bool]byte{false: 'c', true: 'u'}[exists], id: id, at: at, row: fmt.Sprintf(`"n":%d,"body":"%[1]d"`, n)})
		case dice < 420:
			source[id] = row{n, old.body}
			log = append(log, event{op: 'u', id: id, at: at, row: fmt.Sprintf(`"n":%d,"body":%s`, n, placeholder), headers: bodyUnchanged})
		default:
			delete(source, id)
			log = append(log, []event{{op: 'd', id: id, at: at}, {id: id, at: at}}[random.IntN(2):]...)
		}
		queue(log[before:]...)
		switch dice := random.IntN(200); {
		case len(log) == 0:
		case dice < 20:
			queue(log[random.IntN(len(log))])
		case dice < 22:
			queue(log[random.IntN(len(log)):]...)
		case dice < 26:
			flush()
		case dice < 27:
			flush()
			r.drain(sink, table)
		}
	}
	flush()
	for id := range keys {
		if row, ok := source[id]; ok {
			rows = append(rows, fmt.Sprintf("%d|%d|%d", id, row.n, row.body))
		}
	}
	return rows
}

func TestFloorWaitsForItsEndsAndThenRefusesOlderEvents(t *testing.T) {
	r := newRig(t)
	r.describe("items", 3, 1, "id integer")
	r.send("items", event{op: 'c', id: 1, at: 10}, event{op: 'c', id: 2, at: 11}, event{op: 'c', id: 3, at: 12})
	sink := r.start()
	r.drain(sink, "items")
	// A second snapshot finds rows 1 and 3, and its floor is seen before the last of them.
	r.send("items", event{op: 'r', id: 1, at: 20})
	ends := r.ends(r.topic("items"))
	ends[0]++
	r.control(envelope.Control{Floor: &envelope.Floor{Topic: r.topic("items"), Schema: "public", Name: "items", Version: version(20), Cause: envelope.FloorSnapshot, Ends: ends}})
	r.send("items", event{op: 'c', id: 4, at: 21})
	query := "SELECT id FROM items WHERE NOT __deleted ORDER BY id"
	r.expect(sink, "items", query, "1", "2", "3", "4")

	r.send("items", event{op: 'r', id: 3, at: 20})
	awaitRows(t, sink, r.target, query, "1", "3", "4")
	r.send("items", event{op: 'c', id: 2, at: 11}, event{op: 'c', id: 5, at: 19})
	r.expect(sink, "items", query, "1", "3", "4")
}

func TestTruncateStopsTheSinkUntilItIsToldWhatToDo(t *testing.T) {
	r := newRig(t)
	for _, table := range []string{"emptied", "kept"} {
		r.describe(table, 2, 1, "id integer")
		r.send(table, event{op: 'c', id: 1, at: 10})
		r.floor(table, 20, envelope.FloorTruncate)
		r.send(table, event{op: 'c', id: 2, at: 30})
	}
	r.start().AwaitExit(t, 1, "was truncated at the source", "truncate.mode", "apply", "ignore")

	sink := r.start("truncate.mode=apply", "tables.public.kept.truncate.mode=ignore")
	awaitRows(t, sink, r.target, "SELECT id, __deleted FROM emptied ORDER BY id", "1|t", "2|f")
	r.expect(sink, "kept", "SELECT id, __deleted FROM kept ORDER BY id", "1|f", "2|f")
}
