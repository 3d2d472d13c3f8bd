package emit

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/connector/internal/plan"
	"github.com/walpost/walpost/connector/internal/publish"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/monitor"
)

// withhold leaves out a change that is unfit. If there is a dead-letter topic, that gets all its records.
func (e *Emitter) withhold(ctx context.Context, t *Table, event *plan.Event, reselected []int, cause error) error {
	if e.transaction.replay {
		return nil
	}
	mark, counted := e.batch.Mark(), e.transaction.total
	if e.cfg.Events.DeadLetters != "" {
		e.unlimited = true
		_, _ = e.encode(ctx, t, event, reselected) // If size was not its only fault it adds no record, and the letter says just why.
		e.unlimited = false
		e.transaction.uncount(t.name, counted)
	}
	if err := e.setAside(ctx, mark, t.Topic.Name, cause); err != nil {
		return err
	}
	if !e.cfg.Events.TransactionMetadata || event.Op == envelope.OpRead {
		return nil
	}
	// A replay encodes nothing, so it will count this change like any other. See how often.
	e.Replay(true)
	_, _ = e.allOrNone(ctx, t, event, nil) // If it fails it counts nothing, then as now.
	e.Replay(false)
	e.discount(t.name, counted)
	return nil
}

// discount takes the latest events of a table out of their transaction's counts, until total are left.
// The offset remembers them, since a replay counts them again.
func (e *Emitter) discount(table string, total int64) {
	if e.state.Withheld == nil {
		e.state.Withheld = map[string]int64{}
	}
	e.state.Withheld[table] += e.transaction.total - total
	e.transaction.uncount(table, total)
}

// setAside turns the records that were added after mark into dead letters, or drops them if no topic takes those.
// With no such records, one letter without a value says what was meant for origin.
func (e *Emitter) setAside(ctx context.Context, mark publish.Mark, origin string, cause error) error {
	// A table's shape may be among them, and stays.
	isControl := func(record kgo.Record) bool { return record.Topic == e.control.Name }
	records := slices.DeleteFunc(slices.Clone(e.batch.Since(mark)), isControl)
	kept := slices.DeleteFunc(slices.Clone(e.batch.Since(mark)), func(record kgo.Record) bool { return !isControl(record) })
	e.batch.Replace(mark, kept)
	if e.cfg.Events.DeadLetters == "" {
		message := "dropped a change, as event.processing.failure.handling.mode or errors.tolerance allows"
		if !e.cfg.Events.SkipFailed {
			message = "left a row of the signal table out of its topic"
		}
		e.log.Warn(message, "error", cause)
		monitor.From(ctx).CountError(monitor.Dropped)
		return nil
	}

	topic, err := e.topics.DeadLetters(ctx)
	if err != nil {
		return fmt.Errorf("setting a change aside: %w", err)
	}
	if len(records) == 0 {
		records = []kgo.Record{{Topic: origin, Timestamp: time.Now()}}
	}
	for i := range records {
		letters, err := publish.Letters(&records[i], topic, e.cfg.Name, cause.Error())
		if err != nil {
			return err
		}
		kept = append(kept, letters...)
	}
	e.batch.Replace(mark, kept)
	e.log.Warn("set a change aside", "to", topic.Name, "error", cause)
	monitor.From(ctx).CountError(monitor.DeadLetter)
	return nil
}

// discountWithheld begins the counts of a transaction that is replayed below zero, by what was left out of it.
func (e *Emitter) discountWithheld() {
	if !e.transaction.replay {
		return
	}
	for _, table := range slices.Sorted(maps.Keys(e.state.Withheld)) {
		e.transaction.count(table)
		e.transaction.uncount(table, e.transaction.total-1-e.state.Withheld[table])
	}
}
