package main

import (
	"encoding/json"
	"fmt"

	"github.com/walpost/walpost/integration/stack"
)

type table struct{ name, columns string }

var tables = []table{
	{"customers", "id, name, email, since"},
	{"products", "id, name, price, stock, tags"},
	{"orders", "id, customer_id, product_id, status, placed_at"},
}

func (t table) topic() string { return "shop.public." + t.name }

// compare returns the number of rows if the replica's live rows are the source's, or else the first difference.
func (t table) compare(s stack.T, source, replica *stack.Database) (int, error) {
	want := source.Rows(s, "SELECT "+t.columns+" FROM "+t.name+" ORDER BY id")
	got, err := replica.TryRows(s, "SELECT "+t.columns+" FROM "+t.name+" WHERE NOT __deleted ORDER BY id")
	if err != nil {
		return 0, err
	}
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			return 0, fmt.Errorf("%s: the replica has %s where the shop has %s", t.name, got[i], want[i])
		}
	}
	if len(got) != len(want) {
		return 0, fmt.Errorf("%s: the replica has %d rows, the shop %d", t.name, len(got), len(want))
	}
	return len(want), nil
}

// streamedChanges counts the inserts, updates and deletes in the table's topic, and how many of them are repeats.
func (t table) streamedChanges(s stack.T, kafka *stack.Kafka) (changes, repeats int64) {
	seen := map[string]bool{}
	for _, record := range kafka.ReadAll(s, t.topic()) {
		if record.Value == nil {
			continue
		}
		var event struct {
			Op     string
			Source struct{ Sequence string }
		}
		stack.Check(s, "reading an envelope", json.Unmarshal(record.Value, &event))
		if event.Op == "r" {
			continue
		}
		changes++
		identity := string(record.Key) + event.Source.Sequence
		if seen[identity] {
			repeats++
		}
		seen[identity] = true
	}
	return changes, repeats
}
