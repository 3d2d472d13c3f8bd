package pipeline

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/integration/audit"
)

// huge is 2 MB of random text, so that compression cannot make it fit.
const huge = "(SELECT string_agg(md5(i::text), '') FROM generate_series(1, 65536) i)"

// smallLimit gives every topic a limit that huge exceeds.
var smallLimit = properties{"topic.creation.default.max.message.bytes": "1048588"}

func setAside(r *audit.Rig) {
	maps.Copy(r.Properties, smallLimit)
	r.Properties["errors.tolerance"], r.Properties["errors.deadletterqueue.topic.name"] = "all", r.DB.Name+"-dead"
}

// deadRecords joins the parts in the dead-letter topic.
func deadRecords(r *audit.Rig) []*kgo.Record {
	r.Helper()
	var records []*kgo.Record
	for _, letter := range r.Kafka.ReadAll(r, r.DB.Name+"-dead") {
		if strings.HasPrefix(audit.Event{Record: letter}.Header("__walpost.part"), "1/") {
			records = append(records, letter)
		} else {
			last := records[len(records)-1]
			last.Value = append(last.Value[:len(last.Value):len(last.Value)], letter.Value...)
		}
	}
	return records
}

func TestOversizedChangeGoesWholeToTheDeadLetterTopicWhenAsked(t *testing.T) {
	r := audit.New(t, orders+"INSERT INTO orders VALUES (1, "+huge+"), (2, 'small')")
	setAside(r)
	r.Start()
	r.Exec("UPDATE orders SET id = 3, status = " + huge + " WHERE id = 2")
	r.Exec("SELECT pg_logical_emit_message(true, 'outbox', " + huge + "); INSERT INTO orders VALUES (4, 'small')")
	r.Expect("orders", `r {"id":2,"status":"small"}`, `c {"id":4,"status":"small"}`)
	r.AwaitLine("level=WARN", "aside", "id=3", "public.orders", "max.message.bytes")

	events := r.Decode(deadRecords(r))
	r.Equal("the dead records", audit.Map(events, func(e audit.Event) string {
		return fmt.Sprint(e.Op, " ", e.Key, " ", len(e.After.Text("status")), " ", strings.TrimPrefix(e.Header("__connect.errors.topic"), r.DB.Name))
	}), []string{
		`r {"id":1} 2097152 .public.orders`,
		`d {"id":2} 0 .public.orders`, `- {"id":2} 0 .public.orders`, `c {"id":3} 2097152 .public.orders`,
		`m {"prefix":"outbox"} 0 .message`,
	})
	if cause := events[0].Header("__connect.errors.exception.message"); !strings.Contains(cause, "id=1") {
		t.Errorf("got the cause %q, want one that names the key", cause)
	}
}

func TestChangeThatWasSetAsideIsNeitherRepeatedNorCountedAfterACrashInItsTransaction(t *testing.T) {
	r := audit.New(t, orders+"CREATE TABLE big (id int PRIMARY KEY, body text)", properties{"provide.transaction.metadata": "true"})
	setAside(r)
	midway := r.Valve().HoldAt("held back")
	r.Start()
	r.Exec("INSERT INTO orders VALUES (1, 'a'), (2, " + huge + "); INSERT INTO big VALUES (1, " + huge + ");" +
		"INSERT INTO orders VALUES (3, 'b'), (4, 'held back')")
	midway.Await()
	r.AwaitEvent("orders", func(e audit.Event) bool { return e.ID() == 3 })
	r.Kill()
	midway.Release()
	r.Start()
	r.Expect("orders", `c {"id":1,"status":"a"}`, `c {"id":3,"status":"b"}`, `c {"id":4,"status":"held back"}`)
	r.Equal("the dead records", len(deadRecords(r)), 2)
	r.CheckTransactions("orders", "fence")
}
