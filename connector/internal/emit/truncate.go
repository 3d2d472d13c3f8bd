package emit

import (
	"github.com/walpost/walpost/connector/internal/plan"
	"github.com/walpost/walpost/envelope"
)

// Truncate adds a floor for each of the tables of one TRUNCATE, and an event where that is wanted and possible.
func (e *Emitter) Truncate(tables []*Table, event *plan.Event) error {
	for _, t := range tables {
		if err := e.announceFresh(t, event.Version); err != nil {
			return err
		}
	}
	mark := e.batch.Mark()
	for _, t := range tables {
		if err := e.truncate(t, event); err != nil {
			e.batch.Rewind(mark)
			return err
		}
	}
	return nil
}

func (e *Emitter) truncate(t *Table, event *plan.Event) error {
	if !e.transaction.replay {
		e.Floor(t, event.Version, envelope.FloorTruncate)
	}
	// A compacted topic refuses a record without a key.
	if t.Topic.Compacted || e.skipped[envelope.OpTruncate] {
		if !e.transaction.replay && !e.warned[t.name] {
			e.warned[t.name] = true
			e.log.Warn("a table was truncated, and its topic gets no event for that: walpost's sink learns of it, but other consumers keep the old rows",
				"table", t.name, "compacted", t.Topic.Compacted, "skipped", e.skipped[envelope.OpTruncate])
		}
		return nil
	}
	if !e.admit(t.name, event) {
		return nil
	}
	e.count(t, event.Op)
	_, err := e.add(t, event, nil, e.context)
	return err
}
