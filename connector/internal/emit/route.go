package emit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/walpost/walpost/connector/internal/plan"
	"github.com/walpost/walpost/connector/internal/publish"
	"github.com/walpost/walpost/connector/internal/tuple"
	"github.com/walpost/walpost/offsets"
)

// routing is what the emitter knows of where the transforms send records.
type routing struct {
	// topics holds the topics that were not known before a record came for them, and partitions the sizes of those
	// for which a record has named a partition.
	topics     map[string]*publish.Topic
	partitions map[string]int32
	// sources lists, for a topic, those that are routed to it. All of those are in followed, and their tables in tables.
	sources  map[string][]string
	followed map[string]bool
	tables   map[*offsets.Table]bool
	// complaints counts the records of which a transform has complained.
	complaints map[complaint]int64
}

type complaint struct{ table, text string }

// deliver adds a record that the transforms have made of a row, or else explains the error that they gave instead.
// It reports whether the record was added.
func (e *Emitter) deliver(ctx context.Context, t *Table, event *plan.Event, row tuple.Row, r *plan.Record, err error) (bool, error) {
	if err != nil {
		if _, ok := errors.AsType[plan.CompileError](err); ok {
			return false, fmt.Errorf("cannot encode %s: %w", t.describe(row), err)
		}
		return false, t.unencodable(row, err)
	}
	if r.Complaint != "" {
		e.complain(t, row, r.Level, r.Complaint)
	}
	if r.Dropped {
		return false, nil
	}
	topic := t.Topic
	if t.scattered || topic.Name != r.Topic {
		if topic, err = e.routedTopic(ctx, r.Topic); err != nil {
			return false, fmt.Errorf("routing %s: %w", t.describe(row), err)
		}
	}
	if r.Key == nil && topic.Compacted {
		return false, fmt.Errorf("after the transforms the record for %s has no key, and its topic %s is compacted and so refuses it. "+
			"See that it has a key, or set the topic's cleanup.policy to delete", t.describe(row), topic.Name)
	}
	if r.Pinned {
		if err := e.checkPartition(ctx, t, row, r); err != nil {
			return false, err
		}
	}
	if err := e.fits(t, row, topic, publish.Size(r.Key, r.Value, r.Headers)); err != nil {
		return false, err
	}
	e.put(topic, r, event.Now)
	return true, nil
}

func (e *Emitter) put(topic *publish.Topic, r *plan.Record, now time.Time) {
	e.batch.Add(topic.Name, r.Key, r.Value, r.Headers, cmp.Or(r.Time, now))
	if r.Pinned {
		e.batch.Pin(r.Partition)
	}
}

// routedTopic does not compact a new topic, since nothing is known of the keys that will come to it.
func (e *Emitter) routedTopic(ctx context.Context, name string) (*publish.Topic, error) {
	if topic := e.routing.topics[name]; topic != nil {
		return topic, nil
	}
	topic, err := e.topics.Log(ctx, name)
	if e.routing.topics == nil {
		e.routing.topics = map[string]*publish.Topic{}
	}
	e.routing.topics[name] = topic
	return topic, err
}

// checkPartition asks the cluster again before it refuses, since a topic may have grown.
func (e *Emitter) checkPartition(ctx context.Context, t *Table, row tuple.Row, r *plan.Record) error {
	if 0 <= r.Partition && r.Partition < e.routing.partitions[r.Topic] {
		return nil
	}
	count, err := e.topics.Partitions(ctx, r.Topic)
	if err != nil {
		return err
	}
	if e.routing.partitions == nil {
		e.routing.partitions = map[string]int32{}
	}
	if e.routing.partitions[r.Topic] = count; r.Partition < 0 || r.Partition >= count {
		return unfitError{fmt.Errorf("EventRouter places %s on partition %d, and topic %s has the partitions 0 to %d. "+
			"Add partitions, or change table.fields.additional.placement", t.describe(row), r.Partition, r.Topic, count-1)}
	}
	return nil
}

// complain logs the first hundred records of each complaint about a table, and then every thousandth.
func (e *Emitter) complain(t *Table, row tuple.Row, level slog.Level, text string) {
	if e.routing.complaints == nil {
		e.routing.complaints = map[complaint]int64{}
	}
	id := complaint{t.name, text}
	e.routing.complaints[id]++
	if count := e.routing.complaints[id]; count <= 100 || count%1000 == 0 {
		e.log.Log(context.Background(), level, text, "row", t.describe(row), "count", count)
	}
}
