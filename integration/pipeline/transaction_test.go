package pipeline

import (
	"fmt"
	"slices"
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func TestTransactionTopicCountsEachTablesEvents(t *testing.T) {
	r := audit.New(t, orders+"CREATE TABLE items (id int PRIMARY KEY)", audit.Partitions(3), properties{"provide.transaction.metadata": "true"})
	r.Start()
	r.Exec("INSERT INTO orders VALUES (1); INSERT INTO items VALUES (1), (2); UPDATE orders SET id = 2; DELETE FROM items WHERE id = 1")
	ends := slices.DeleteFunc(r.CheckTransactions("orders", "items", "fence"), func(b audit.Boundary) bool { return b.Count == 0 })
	r.Equal("the first count, in which a change of key is two events", ends[0].Count, 6)
	partitions, settings := r.TopicSettings(r.DB.Name + ".transaction")
	r.Equal("the topic", fmt.Sprint(partitions, " ", settings["cleanup.policy"]), "1 delete")
}

func TestHeartbeatsBeatAndRunTheActionQuery(t *testing.T) {
	r := audit.New(t, "CREATE TABLE beats (id serial PRIMARY KEY)",
		properties{"heartbeat.interval.ms": "100", "heartbeat.action.query": "INSERT INTO beats DEFAULT VALUES"})
	r.Start()
	for _, record := range r.Kafka.Read(t, "__debezium-heartbeat."+r.DB.Name, 3) {
		var beat struct {
			Time int64 `json:"ts_ms"`
		}
		r.Unmarshal(record.Value, &beat)
		r.Equal("the key", string(record.Key), `{"serverName":"`+r.DB.Name+`"}`)
		if !stack.Value[bool](t, r.DB, "SELECT to_timestamp($1 / 1000.0) BETWEEN now() - interval '1 hour' AND now()", beat.Time) {
			t.Errorf("a heartbeat has ts_ms %d", beat.Time)
		}
	}
	r.AwaitEvent("beats", func(e audit.Event) bool { return e.ID() == 3 })
}

func TestActionQueryThatFailsOrHangsDoesNotStallTheStream(t *testing.T) {
	r := audit.New(t, orders, properties{"heartbeat.interval.ms": "100", "heartbeat.action.query": "SELECT 1 / (pg_advisory_xact_lock(7) IS NULL)::int"})
	holder := r.Session("SELECT pg_advisory_lock(7)")
	r.Start()
	holder.AwaitWaiter()
	r.Flush()
	holder.Exec("SELECT pg_advisory_unlock(7)")
	r.AwaitLine("heartbeat.action.query", "division by zero")
	r.Flush()
}
