//go:build compaction

// Package compaction tests that a topic replays to its table after rows have vanished without events, and that reading
// tables neither holds up migrations nor publishes what the server may lose.
package compaction

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func TestMain(m *testing.M) { audit.Main(m) }

type properties = stack.Properties

const (
	missedHeader = "__walpost.missed"
	signalTable  = "CREATE TABLE signals (id text PRIMARY KEY, type text NOT NULL, data text);"
)

var (
	whenNeeded    = properties{"snapshot.mode": "when_needed"}
	withTruncates = properties{"skipped.operations": "none"}
	withSignals   = properties{"signal.data.collection": "public.signals"}
	withSchemas   = properties{"key.converter.schemas.enable": "true", "value.converter.schemas.enable": "true"}
)

// items is the schema of a table with the ids 1 to n.
func items(n int) string {
	return fmt.Sprintf(`CREATE TABLE items (id int PRIMARY KEY, v text NOT NULL);
		INSERT INTO items SELECT n, 'row ' || n || '.' FROM generate_series(1, %d) n;`, n)
}

// gap stops the connector, drops its slot and runs sql, whose changes are then in no log that the connector can read.
func gap(r *audit.Rig, sql string) {
	r.Helper()
	r.Stop()
	r.DropSlot()
	r.Exec(sql)
}

// backfill sends a signal that has a table of the public schema read whole.
func backfill(r *audit.Rig, id, table string) {
	r.Helper()
	r.Exec("INSERT INTO signals VALUES ($1, 'execute-snapshot', $2)", id, `{"data-collections": ["public.`+table+`"]}`)
}

// awaitSweep waits until the connector's latest process has deleted so many keys of a table in one sweep.
func awaitSweep(r *audit.Rig, table string, deleted int) {
	r.Helper()
	r.AwaitLine("sweep finished", "table=public."+table+" ", fmt.Sprintf("deleted=%d\n", deleted))
}

// compacted returns what full compaction leaves of a topic: the last record of each key in each partition, unless that
// is a tombstone.
func compacted(r *audit.Rig, topic string) []*kgo.Record {
	r.Helper()
	type place struct {
		partition int32
		key       string
	}
	last := map[place]*kgo.Record{}
	for _, record := range r.Kafka.ReadAll(r, topic) {
		last[place{record.Partition, string(record.Key)}] = record
	}
	maps.DeleteFunc(last, func(_ place, record *kgo.Record) bool { return record.Value == nil })
	return slices.Collect(maps.Values(last))
}

// compactsToTable checks that compaction leaves one record for each row of a table, and no other.
func compactsToTable(r *audit.Rig, table string) {
	r.Helper()
	left := audit.Afters(r.Decode(compacted(r, r.Topic(table))))
	r.Equal("what compaction leaves of "+table, left, r.Rows("SELECT * FROM "+table))
}

// missed returns the deletes and tombstones that the connector made itself, as op, key and cause.
func missed(events []audit.Event) []string {
	var all []string
	for _, e := range events {
		if cause := e.Header(missedHeader); cause != "" {
			all = append(all, fmt.Sprintf("%s %s %s", e.Op, e.Key, cause))
		}
	}
	return all
}

// deletesOf is what missed returns for ids that got a delete and a tombstone.
func deletesOf(cause string, ids ...int) []string {
	var all []string
	for _, id := range ids {
		all = append(all, fmt.Sprintf(`d {"id":%d} %s`, id, cause),
			fmt.Sprintf(`%s {"id":%d} %s`, audit.Tombstone, id, cause))
	}
	return all
}

// gate stands between the connector and Kafka, and can hold back one kind of request.
type gate struct {
	mu     sync.Mutex
	key    kmsg.Key
	opened chan struct{} // nil while the gate is open
}

func newGate(r *audit.Rig) *gate {
	g := &gate{}
	proxy := stack.KafkaProxies(r, []*stack.Kafka{r.Kafka}, g.pass)[0]
	r.Properties["bootstrap.servers"] = proxy.Addr
	r.Cleanup(g.open)
	return g
}

func (g *gate) pass(request stack.KafkaRequest) bool {
	g.mu.Lock()
	opened := g.opened
	held := opened != nil && request.Key == g.key
	g.mu.Unlock()
	if held {
		<-opened
	}
	return true
}

func (g *gate) hold(key kmsg.Key) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.key, g.opened = key, make(chan struct{})
}

func (g *gate) open() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.opened != nil {
		close(g.opened)
		g.opened = nil
	}
}

// sweepsStored counts the records of the offsets topic that have an unfinished sweep.
func sweepsStored(r *audit.Rig) (count int) {
	r.Helper()
	for _, record := range r.Kafka.ReadAll(r, "__walpost-offsets."+r.DB.Name) {
		count += bytes.Count(record.Value, []byte(`"sweep":`))
	}
	return count
}
