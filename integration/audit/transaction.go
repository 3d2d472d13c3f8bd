package audit

import (
	"fmt"
	"slices"
	"strings"
)

// Boundary is a record of the transaction topic.
type Boundary struct {
	Status, ID  string
	Count       int `json:"event_count"`
	Collections []struct {
		Name  string `json:"data_collection"`
		Count int    `json:"event_count"`
	} `json:"data_collections"`
}

func xid(id string) string { return strings.Split(id, ":")[0] }

// CheckTransactions compares the transaction topic with the streamed events of all captured tables: each transaction
// has one BEGIN and one END, its events are numbered from 1 without a gap, and END has their counts. It returns the ENDs.
func (r *Rig) CheckTransactions(tables ...string) []Boundary {
	r.Helper()
	events := map[string][]Event{}
	for _, table := range tables {
		for _, e := range r.Settled(table) {
			if e.Op == "r" || e.Op == Tombstone || e.Missed() {
				continue
			}
			if e.Transaction == nil || xid(e.Transaction.ID) != fmt.Sprint(e.Source.TxID) {
				r.Fatalf("%v of transaction %d has the block %+v", e, e.Source.TxID, e.Transaction)
			}
			events[xid(e.Transaction.ID)] = append(events[xid(e.Transaction.ID)], e)
		}
	}
	var ends []Boundary
	reader := r.Kafka.Reader(r, r.DB.Name+".transaction")
	for len(events) > 0 {
		var begin, end Boundary
		pair := reader.Next(r, 2)
		r.Unmarshal(pair[0].Value, &begin)
		r.Unmarshal(pair[1].Value, &end)
		if begin.Status != "BEGIN" || end.Status != "END" || xid(begin.ID) != xid(end.ID) {
			r.Fatalf("got %+v and %+v, want the BEGIN and END of one transaction", begin, end)
		}
		own := events[xid(end.ID)]
		delete(events, xid(end.ID))
		slices.SortFunc(own, func(a, b Event) int { return a.Transaction.TotalOrder - b.Transaction.TotalOrder })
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
