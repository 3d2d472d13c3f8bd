package emit

import (
	"context"

	"github.com/walpost/walpost/connector/internal/plan"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/offsets"
)

// Truncate adds a floor for each of the tables of one TRUNCATE. Unless truncates are skipped, a table's topic also gets
// an event, or else a sweep if it is compacted and so refuses a record without a key.
func (e *Emitter) Truncate(ctx context.Context, tables []*Table, event *plan.Event) error {
	var swept []*offsets.Table
	for _, t := range tables {
		if t.Topic.Compacted && t.sweepable() && !e.skipped[envelope.OpTruncate] && !e.transaction.replay {
			swept = append(swept, t.stored)
		}
	}
	cuts, err := e.Cuts(ctx, swept...)
	if err != nil {
		return err
	}
	for _, t := range tables {
		if err := e.announceFresh(t, event.Version); err != nil {
			return err
		}
	}
	mark := e.batch.Mark()
	for _, t := range tables {
		if err := e.truncate(ctx, t, event, cuts); err != nil {
			e.batch.Rewind(mark)
			return err
		}
	}
	if e.transaction.replay {
		return nil
	}
	for _, t := range tables {
		t.stored.Truncated = new(event.Version)
		e.state.Touch(t.stored)
		if cut := cuts[t.stored]; cut != nil {
			e.scheduleSweep(t.stored, cut, event.Version, envelope.MissedTruncate)
		}
	}
	return nil
}

func (e *Emitter) truncate(
	ctx context.Context, t *Table, event *plan.Event, cuts map[*offsets.Table]*offsets.Cut,
) error {
	cut, swept := cuts[t.stored]
	if !e.transaction.replay {
		e.floor(t, envelope.Floor{Version: event.Version, Cause: envelope.FloorTruncate, Deletes: cut != nil})
	}
	if swept {
		return nil
	}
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

// Dropped treats a partition that was dropped as a table that was truncated. The stream must stand between two
// transactions, beyond the partition's last change.
func (e *Emitter) Dropped(ctx context.Context, table *offsets.Table) error {
	// A new table of the same name is read with a floor and a sweep of its own.
	if table.OID == 0 {
		cuts, err := e.Cuts(ctx, table)
		if err != nil {
			return err
		}
		if cut := cuts[table]; cut != nil {
			version := e.state.ChangeVersion(e.state.Horizon + 1)
			e.scheduleSweep(table, cut, version, envelope.MissedTruncate)
			if len(e.cfg.Transforms) == 0 { // Only the table's plan could tell what the transforms leave of its records.
				e.batch.AddFloor(envelope.Floor{
					Topic: cut.Topic, Schema: table.Schema, Name: table.Name,
					Version: version, Cause: envelope.FloorTruncate, Deletes: true,
				})
			}
		}
	}
	table.Dropped = 0
	e.state.Touch(table)
	return nil
}

func (e *Emitter) warnOfTruncate(t *Table) {
	if e.transaction.replay || e.warned[t.name] {
		return
	}
	e.warned[t.name] = true
	message := "a table was truncated, and its topic gets no event for that: " +
		"walpost's sink learns of it, but other consumers keep the old rows"
	if !e.describes(t) {
		message = "a table was truncated, and no topic gets an event for that: consumers keep the old rows"
	}
	attributes := []any{"table", t.name, "compacted", t.Topic.Compacted, "skipped", e.skipped[envelope.OpTruncate]}
	if e.skipped[envelope.OpTruncate] && !t.scattered {
		attributes = append(attributes, "fix", "set skipped.operations=none")
	}
	e.log.Warn(message, attributes...)
}
