// Package snapshots tests initial snapshots, backfills and signals through the built binary.
package snapshots

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func TestMain(m *testing.M) { audit.Main(m) }

type properties = stack.Properties

const orders = "CREATE TABLE orders (id int PRIMARY KEY, status text); INSERT INTO orders VALUES (1, 'new'), (2, 'paid');"

const order1, order2 = `r {"id":1,"status":"new"}`, `r {"id":2,"status":"paid"}`

// spread gives a table ten times its pages, so that a snapshot splits few rows into several ranges.
func spread(table string) string {
	return fmt.Sprintf("ALTER TABLE %s SET (fillfactor = 10); CLUSTER %[1]s USING %[1]s_pkey; ANALYZE %[1]s;", table)
}

const signalTable = "CREATE TABLE signals (id varchar(64) PRIMARY KEY, type varchar(32) NOT NULL, data text);"

// backfills are the properties of a connector that reads tables only when a signal says so, and reports on that.
func backfills(chunk int) properties {
	return properties{
		"snapshot.mode":                   "no_data",
		"signal.data.collection":          "public.signals",
		"incremental.snapshot.chunk.size": fmt.Sprint(chunk),
		"notification.enabled.channels":   "sink",
	}
}

// rig is an [audit.Rig] that sends signals and reads notifications.
type rig struct{ *audit.Rig }

func newRig(t *testing.T, schema string, all ...properties) rig {
	t.Helper()
	return withChannels(audit.New(t, signalTable+schema, all...))
}

func withChannels(r *audit.Rig) rig {
	if strings.Contains(r.Properties["notification.enabled.channels"], "sink") {
		r.Properties["notification.sink.topic.name"] = r.DB.Name + "-notifications"
	}
	if strings.Contains(r.Properties["signal.enabled.channels"], "kafka") {
		r.Properties["signal.kafka.bootstrap.servers"] = r.Kafka.Addr
		r.Kafka.CreateTopic(r, r.DB.Name+"-signal", 1, nil)
	}
	return rig{r}
}

// signal sends a signal by the table, or by Kafka if only that channel is enabled.
func (r rig) signal(id, kind, data string) {
	r.Helper()
	if r.Properties["signal.enabled.channels"] == "kafka" {
		r.produceSignal(r.DB.Name, fmt.Sprintf(`{"id": %q, "type": %q, "data": %s}`, id, kind, data))
	} else {
		r.Exec("INSERT INTO signals VALUES ($1, $2, $3)", id, kind, data)
	}
}

func (r rig) produceSignal(key, value string) {
	r.Helper()
	record := &kgo.Record{Topic: r.DB.Name + "-signal", Key: []byte(key), Value: []byte(value)}
	stack.Check(r, "sending a signal", r.Kafka.Client(r).ProduceSync(r.Context(), record).FirstErr())
}

// fill asks for a backfill of a table in the public schema.
func (r rig) fill(id, table string) {
	r.Helper()
	r.signal(id, "execute-snapshot", `{"data-collections": ["public.`+table+`"]}`)
}

type notification struct {
	ID, Type  string
	Aggregate string     `json:"aggregate_type"`
	Data      properties `json:"additional_data"`
}

// notifications returns those of one signal so far, or all if id is empty.
func (r rig) notifications(id string) []notification {
	r.Helper()
	var all []notification
	for _, record := range r.Records(r.Properties["notification.sink.topic.name"]) {
		var n notification
		if r.Unmarshal(record.Value, &n); id == "" || n.ID == id {
			all = append(all, n)
		}
	}
	return all
}

func (r rig) notified(id, kind string) (count int) {
	r.Helper()
	for _, n := range r.notifications(id) {
		if n.Type == kind {
			count++
		}
	}
	return count
}

func (r rig) awaitNotification(id, kind string) {
	r.Helper()
	r.Await(kind+" of signal "+id, func() bool { return r.notified(id, kind) > 0 })
}

// reads counts the r events of each key.
func reads(events []audit.Event) map[audit.Row]int {
	counts := map[audit.Row]int{}
	for _, e := range events {
		if e.Op == "r" {
			counts[e.Key]++
		}
	}
	return counts
}

// readOnce checks that no key was read twice.
func readOnce(t testing.TB, events []audit.Event) {
	t.Helper()
	for key, n := range reads(events) {
		if n > 1 {
			t.Fatalf("key %s was read %d times", key, n)
		}
	}
}
