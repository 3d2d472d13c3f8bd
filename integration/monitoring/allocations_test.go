package monitoring

import (
	"testing"

	"github.com/walpost/walpost/integration/stack"
)

// The runtime's own count takes in every stage and every library, from the socket to the commit. Each bound leaves
// room for what is allocated by the batch or by the clock, but not for one more allocation in each change.
func TestChangesPassWithFewAllocations(t *testing.T) {
	const inserts, changes = 30_000, 50_000
	p := newPipeline(t)
	p.source.Exec(t, "ALTER TABLE orders ADD status text DEFAULT 'new', ADD total numeric(12,2) DEFAULT 19.90, ADD at timestamptz DEFAULT now()")
	quiet := properties{"canary.interval.ms": "0"}
	connector, sink := p.connect(quiet), p.sink()
	stages := []struct {
		name    string
		process *stack.Monitored
		most    float64
		before  float64
	}{
		{name: "connector", process: connector, most: 1.2},
		{name: "sink", process: sink, most: 9.4}, // of which the Kafka client takes five, for Debezium's headers
	}
	for i := range stages {
		stages[i].before = allocations(t, stages[i].process)
	}
	p.source.Exec(t, "INSERT INTO orders (id) SELECT generate_series(2, $1::int + 1)", inserts)
	p.source.Exec(t, "UPDATE orders SET status = 'paid' WHERE id % 2 = 0; DELETE FROM orders WHERE id % 6 = 0")
	p.target.Await(t, "SELECT count(*) = $1 FROM orders WHERE __deleted", inserts/6)
	for _, stage := range stages {
		each := (allocations(t, stage.process) - stage.before) / changes
		if t.Logf("the %s allocates %.2f times a change", stage.name, each); each > stage.most {
			t.Errorf("that is more than %g", stage.most)
		}
	}
}

func allocations(t *testing.T, walpost *stack.Monitored) float64 {
	count, found := walpost.Metric(t, "go_memstats_mallocs_total")
	if !found {
		t.Fatal("the runtime's count of allocations is not among the metrics")
	}
	return count
}
