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
		stages[i].before = allocated(t, stages[i].process, objects)
	}
	p.source.Exec(t, "INSERT INTO orders (id) SELECT generate_series(2, $1::int + 1)", inserts)
	p.source.Exec(t, "UPDATE orders SET status = 'paid' WHERE id % 2 = 0; DELETE FROM orders WHERE id % 6 = 0")
	p.target.Await(t, "SELECT count(*) = $1 FROM orders WHERE __deleted", inserts/6)
	for _, stage := range stages {
		each := (allocated(t, stage.process, objects) - stage.before) / changes
		if t.Logf("the %s allocates %.2f times a change", stage.name, each); each > stage.most {
			t.Errorf("that is more than %g", stage.most)
		}
	}
}

// A chunk's rows take few allocations in any case, so here it is their size that tells whether they are used again.
func TestABackfillUsesItsMemoryAgain(t *testing.T) {
	const rows, most = 100_000, 900 // bytes a row: less than its text, but room for the buffers that grow at first
	p := newPipeline(t)
	p.source.Exec(t, `CREATE TABLE signals (id text PRIMARY KEY, type text NOT NULL, data text);
		ALTER TABLE orders ADD note text DEFAULT repeat('x', 1000)`)
	p.source.Exec(t, "INSERT INTO orders (id) SELECT generate_series(2, $1::int)", rows)
	connector := p.connect(properties{"snapshot.mode": "no_data", "signal.data.collection": "public.signals", "incremental.snapshot.chunk.size": "2000"})
	before := allocated(t, connector, size)
	p.source.Exec(t, `INSERT INTO signals SELECT n, 'execute-snapshot', '{"data-collections": ["public.orders"]}' FROM generate_series(1, 2) n`)
	connector.AwaitMetric(t, 2*rows, unbounded, "walpost_events_total", `op="read"`)
	each := (allocated(t, connector, size) - before) / (2 * rows)
	if t.Logf("a row takes %.0f bytes", each); each > most {
		t.Errorf("that is more than %d", most)
	}
}

// The runtime's totals of what was allocated.
const objects, size = "go_memstats_mallocs_total", "go_memstats_alloc_bytes_total"

func allocated(t *testing.T, walpost *stack.Monitored, total string) float64 {
	count, found := walpost.Metric(t, total)
	if !found {
		t.Fatalf("%s is not among the metrics", total)
	}
	return count
}
