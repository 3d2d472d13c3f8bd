package emit

import (
	"context"

	"github.com/walpost/walpost/connector/internal/plan"
	"github.com/walpost/walpost/envelope"
)

// Truncate adds a floor for each of the tables of one TRUNCATE, and an event where that is wanted and possible.
func (e *Emitter) Truncate(ctx context.Context, tables []*Table, event *plan.Event) error {
	for _, t := range tables {
		if err := e.announceFresh(t, event.Version); err != nil {
			return err
		}
	}
	mark := e.batch.Mark()
	for _, t := range tables {
		if err := e.truncate(ctx, t, event); err != nil {
			e.batch.Rewind(mark)
			return err
		}
	}
	return nil
}

func (e *Emitter) truncate(ctx context.Context, t *Table, event *plan.Event) error {
	if !e.transaction.replay {
		e.floor(t, envelope.Floor{Version: event.Version, Cause: envelope.FloorTruncate})
	}
	// A compacted topic refuses a record without a key.
	if t.Topic.Compacted || e.skipped[envelope.OpTruncate] {
		e.warnOfTruncate(t)
		return nil
	}
	if !e.admit(t.name, event) {
		return nil
	}
	sent, _, err := e.add(ctx, t, event, nil, e.context)
	if sent {
		e.count(t, event.Op)
	} else if err == nil {
		e.warnOfTruncate(t)
	}
	return err
}

func (e *Emitter) warnOfTruncate(t *Table) {
	if e.transaction.replay || e.warned[t.name] {
		return
	}
	e.warned[t.name] = true
	message := "a table was truncated, and its topic gets no event for that: walpost's sink learns of it, but other consumers keep the old rows"
	if !e.describes(t) {
		message = "a table was truncated, and no topic gets an event for that: consumers keep the old rows"
	}
	e.log.Warn(message, "table", t.name, "compacted", t.Topic.Compacted, "skipped", e.skipped[envelope.OpTruncate])
}
