package pipeline

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

// boundary is a record of the transaction topic.
type boundary struct {
	Status, ID  string
	Count       int `json:"event_count"`
	Collections []struct {
		Name  string `json:"data_collection"`
		Count int    `json:"event_count"`
	} `json:"data_collections"`
}

func xid(id string) string { return strings.Split(id, ":")[0] }

// checkTransactions compares the transaction topic with the streamed events of all captured tables: each transaction
// has one BEGIN and one END, its events are numbered from 1 without a gap, and END has their counts.
func checkTransactions(r *audit.Rig, tables ...string) []boundary {
	r.Helper()
	events := map[string][]audit.Event{}
	for _, table := range tables {
		for _, e := range r.Settled(table) {
			if e.Op == "r" || e.Op == audit.Tombstone {
				continue
			}
			if e.Transaction == nil || xid(e.Transaction.ID) != fmt.Sprint(e.Source.TxID) {
				r.Fatalf("%v of transaction %d has the block %+v", e, e.Source.TxID, e.Transaction)
			}
			events[xid(e.Transaction.ID)] = append(events[xid(e.Transaction.ID)], e)
		}
	}
	var ends []boundary
	reader := r.Kafka.Reader(r, r.DB.Name+".transaction")
	for len(events) > 0 {
		var begin, end boundary
		pair := reader.Next(r, 2)
		r.Unmarshal(pair[0].Value, &begin)
		r.Unmarshal(pair[1].Value, &end)
		if begin.Status != "BEGIN" || end.Status != "END" || xid(begin.ID) != xid(end.ID) {
			r.Fatalf("got %+v and %+v, want the BEGIN and END of one transaction", begin, end)
		}
		own := events[xid(end.ID)]
		delete(events, xid(end.ID))
		slices.SortFunc(own, func(a, b audit.Event) int { return a.Transaction.TotalOrder - b.Transaction.TotalOrder })
		counted, stated := map[string]int{}, map[string]int{}
		for i, e := range own {
			table := e.Source.Schema + "." + e.Source.Table
			if counted[table]++; e.Transaction.TotalOrder != i+1 || e.Transaction.DataCollectionOrder != counted[table] {
				r.Fatalf("%v is event %d, and %d of its table, but has the block %+v", e, i+1, counted[table], *e.Transaction)
			}
		}
		for _, collection := range end.Collections {
			stated[collection.Name] = collection.Count
		}
		r.Equal("the count of "+end.ID, end.Count, len(own))
		r.Equal("the counts of "+end.ID, stated, counted)
		ends = append(ends, end)
	}
	return ends
}

func TestTransactionTopicCountsEachTablesEvents(t *testing.T) {
	r := audit.New(t, orders+"CREATE TABLE items (id int PRIMARY KEY)", audit.Partitions(3), properties{"provide.transaction.metadata": "true"})
	r.Start()
	r.Exec("INSERT INTO orders VALUES (1); INSERT INTO items VALUES (1), (2); UPDATE orders SET id = 2; DELETE FROM items WHERE id = 1")
	ends := slices.DeleteFunc(checkTransactions(r, "orders", "items", "fence"), func(b boundary) bool { return b.Count == 0 })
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
