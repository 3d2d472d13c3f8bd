package emit

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/connector/internal/plan"
	"github.com/walpost/walpost/connector/internal/publish"
	"github.com/walpost/walpost/connector/internal/transform"
)

// fixed is a topic whose schema does not depend on a table. It is set up when its first record is due.
type fixed[T any] struct {
	compile func(context.Context) (*plan.Fixed[T], error)
	ensure  func(context.Context, string) (*publish.Topic, error)

	plan   *plan.Fixed[T]
	topic  *publish.Topic // of the last record
	record T              // here, so that it is not allocated each time
	// withheld counts the records that were dropped or dead-lettered.
	withheld int
}

func (f *fixed[T]) add(
	ctx context.Context, e *Emitter, record T, now time.Time, headers ...kgo.RecordHeader,
) (err error) {
	if f.plan == nil {
		if f.plan, err = f.compile(ctx); err != nil {
			return err
		}
	}
	f.record = record
	topic, r := f.plan.Topic, plan.Record{}
	if len(e.cfg.Transforms) == 0 {
		r.Key, r.Value, err = f.encode(e.batch)
	} else if r, err = f.plan.Transform(ctx, e.batch, &f.record); err == nil {
		if topic = r.Topic; r.Dropped {
			return nil
		}
	}
	if _, refused := errors.AsType[*transform.Error](err); refused && e.cfg.Events.SkipFailed {
		return f.withhold(ctx, e, e.batch.Mark(), topic, fmt.Errorf("a record for topic %s: %w", topic, err))
	} else if err != nil {
		return fmt.Errorf("cannot encode a record for topic %s: %w", topic, err)
	}
	if f.topic == nil || f.topic.Name != topic {
		if f.topic, err = f.ensure(ctx, topic); err != nil {
			return err
		}
	}
	if len(r.Headers) == 0 {
		r.Headers = headers
	} else if len(headers) > 0 {
		r.Headers = slices.Concat(r.Headers, headers)
	}
	if size := publish.Size(r.Key, r.Value, r.Headers); size > f.topic.Limit {
		return f.oversize(ctx, e, &r, size, now)
	}
	e.put(f.topic, &r, now)
	return nil
}

// oversize deals with a record that is too large for its topic, as errors.tolerance says.
func (f *fixed[T]) oversize(ctx context.Context, e *Emitter, r *plan.Record, size int, now time.Time) error {
	cause := oversizeError{"a record", size, f.topic}
	if err := e.enlarge(ctx, cause); err != nil {
		return err
	}
	if !e.cfg.Events.SkipFailed {
		return fmt.Errorf("%w. Raise that and start again: nothing is lost. Or have such records set aside, "+
			"with errors.tolerance=all and errors.deadletterqueue.topic.name", cause)
	}
	mark := e.batch.Mark()
	e.put(f.topic, r, now)
	return f.withhold(ctx, e, mark, f.topic.Name, cause)
}

// withhold sets aside what was added after mark.
func (f *fixed[T]) withhold(ctx context.Context, e *Emitter, mark publish.Mark, topic string, cause error) error {
	f.withheld++
	return e.setAside(ctx, mark, topic, cause)
}

func (f *fixed[T]) encode(batch *publish.Batch) (key, value []byte, err error) {
	if key, err = f.plan.AppendKey(batch.Room(), &f.record); err != nil {
		return nil, nil, err
	}
	key = batch.Keep(key)
	if value, err = f.plan.AppendValue(batch.Room(), &f.record); err != nil {
		return nil, nil, err
	}
	return key, batch.Keep(value), nil
}

// Heartbeat adds a heartbeat, if they are asked for.
func (e *Emitter) Heartbeat(ctx context.Context) error {
	if e.cfg.Heartbeat.Interval == 0 {
		return nil
	}
	now := time.Now()
	return e.heartbeats.add(ctx, e, plan.Heartbeat{Now: now}, now)
}

// Notifies reports whether notifications go anywhere.
func (e *Emitter) Notifies() bool {
	return e.cfg.Topics.Notification != "" || e.cfg.Signals.LogNotifications
}

// Notify sends one of Debezium's notifications to the channels that are enabled. Details are keys and values in turn.
func (e *Emitter) Notify(ctx context.Context, aggregate, id, kind string, details ...string) error {
	if !e.Notifies() {
		return nil
	}
	data := map[string]string{"connector_name": e.cfg.Topics.Prefix}
	for pair := range slices.Chunk(details, 2) {
		data[pair[0]] = pair[1]
	}
	if e.cfg.Signals.LogNotifications {
		attributes := []any{"aggregate_type", aggregate, "type", kind, "id", id}
		for _, key := range slices.Sorted(maps.Keys(data)) {
			attributes = append(attributes, key, data[key])
		}
		e.Log(slog.LevelInfo, "notification", attributes...)
	}
	if e.cfg.Topics.Notification == "" {
		return nil
	}
	now := time.Now()
	return e.notifications.add(ctx, e, plan.Notification{ID: id, Type: kind, AggregateType: aggregate, Data: data, Now: now}, now)
}
