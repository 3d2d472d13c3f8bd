package emit

import (
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/monitor"
)

// counted lists the operations that are counted, and slots gives the place of each there.
var (
	counted = [...]envelope.Op{envelope.OpCreate, envelope.OpUpdate, envelope.OpDelete, envelope.OpRead, envelope.OpTruncate}
	slots   = [256]uint8{envelope.OpUpdate: 1, envelope.OpDelete: 2, envelope.OpRead: 3, envelope.OpTruncate: 4}
)

// tally counts a table's events in the open batch.
type tally struct {
	table  string
	events [len(counted)]int64
	listed bool // among the emitter's tallies
}

// count notes a change that has been published.
func (e *Emitter) count(t *Table, op envelope.Op) {
	if t.tally == nil {
		t.tally = &tally{table: t.name}
	}
	if !t.tally.listed {
		t.tally.listed, e.tallies = true, append(e.tallies, t.tally)
	}
	t.tally.events[slots[op]]++
}

// TakeCounts returns the events that were added since it was last called.
func (e *Emitter) TakeCounts() []monitor.Count {
	var counts []monitor.Count
	for _, t := range e.tallies {
		for i, events := range t.events {
			if events > 0 {
				counts = append(counts, monitor.Count{Table: t.table, Op: counted[i], Events: events})
			}
		}
		*t = tally{table: t.table}
	}
	e.tallies = e.tallies[:0]
	return counts
}
