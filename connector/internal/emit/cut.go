package emit

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/offsets"
)

// Cuts commits all that has been added, and returns where the topic of each table then ends. The cut is nil for
// an empty topic. A table is left out if deletes are skipped, or if it has no single topic. The state
// must cover just what has been added.
func (e *Emitter) Cuts(ctx context.Context, tables ...*offsets.Table) (map[*offsets.Table]*offsets.Cut, error) {
	if e.skipped[envelope.OpDelete] {
		return nil, nil
	}
	topics := map[*offsets.Table]string{}
	for _, table := range tables {
		destinations, err := e.cfg.Destinations(e.cfg.Topics.Table(table.Schema, table.Name))
		if err != nil {
			return nil, err
		}
		if name, only := destinations.Only(); only {
			topics[table] = name
		}
	}
	if len(topics) == 0 {
		return nil, nil
	}
	committed := make(chan struct{})
	e.batch.OnCommit(func() { close(committed) })
	if err := e.ship(ctx); err != nil {
		return nil, err
	}
	select {
	case <-committed:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	extents, err := e.topics.Extents(ctx, slices.Compact(slices.Sorted(maps.Values(topics)))...)
	if err != nil {
		return nil, err
	}
	cuts := map[*offsets.Table]*offsets.Cut{}
	for table, name := range topics {
		extent := extents[name]
		switch {
		case kafka.Transient(extent.Err):
			return nil, fmt.Errorf("asking where topic %s ends: %w", name, extent.Err)
		case extent.Err != nil: // Such a topic cannot be written to either, and the first record's error says more.
		case slices.Equal(extent.Starts, extent.Ends):
			cuts[table] = nil
		default:
			cuts[table] = &offsets.Cut{Topic: name, TopicID: extent.ID, Ends: extent.Ends}
		}
	}
	return cuts, nil
}

// EndRead notes that a snapshot or a backfill has published every row of a table.
func (e *Emitter) EndRead(t *Table, reading *offsets.Reading) {
	if reading.Floor {
		e.floor(t, envelope.Floor{Version: *reading.Since, Cause: envelope.FloorSnapshot, Request: reading.Signal})
	}
	if reading.Cut != nil && t.sweepable() && reading.Cut.Topic == t.Topic.Name {
		e.scheduleSweep(t.stored, reading.Cut, *reading.Since, envelope.MissedSnapshot)
	}
}

// sweepable reports whether a key in the table's topic stands for one row.
func (t *Table) sweepable() bool {
	if x := t.plan.Transformed; x != nil {
		return !t.scattered && !x.Keyless && x.Unique
	}
	return len(t.Key) > 0 && (t.KeyUnique || t.Topic.Compacted)
}

// scheduleSweep keeps the later of two sweeps, which finds all that the earlier sweep would.
func (e *Emitter) scheduleSweep(table *offsets.Table, cut *offsets.Cut, below envelope.Version, cause envelope.Missed) {
	if table.Sweep != nil && table.Sweep.Below.Compare(below) > 0 {
		return
	}
	table.Sweep = &offsets.Sweep{Cut: *cut, Below: below, Cause: cause}
	e.state.Touch(table)
	e.sweepScheduled = true
}

// TakeSweepScheduled reports whether a sweep was scheduled since the last call.
func (e *Emitter) TakeSweepScheduled() bool {
	scheduled := e.sweepScheduled
	e.sweepScheduled = false
	return scheduled
}
