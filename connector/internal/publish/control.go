package publish

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/cluster"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/offsets"
)

// floorRecords completes floors with the ends of their topics, which by now lie beyond every record of the batch.
//
// A floor voids the rows that were not sent again. So it fails if its topic has lost records, which may be the very
// rows that were sent again.
func (p *Publisher) floorRecords(ctx context.Context, floors []envelope.Floor) ([]kgo.Record, error) {
	extents, err := p.floorExtents(ctx, floors)
	if err != nil {
		return nil, err
	}
	records := make([]kgo.Record, len(floors))
	for i, floor := range floors {
		floor.Ends, floor.TopicID = extents[floor.Topic].Ends, extents[floor.Topic].ID
		records[i] = kgo.Record{Topic: p.control, Key: []byte("floor " + floor.Topic + " " + string(floor.Cause))}
		if records[i].Value, err = (envelope.Control{Floor: &floor}).Encode(); err != nil {
			return nil, err
		}
	}
	return records, nil
}

// floorExtents waits until the topics of floors can be described, which a new topic cannot at once.
func (p *Publisher) floorExtents(ctx context.Context, floors []envelope.Floor) (map[string]*cluster.Extent, error) {
	ledger, states := p.Topics.Ledger, map[string]offsets.TopicState{}
	for _, floor := range floors {
		states[floor.Topic] = ledger.State(floor.Topic)
	}
	for backoff := shortBackoff(); ; {
		extents, err := p.Topics.inspect(ctx, slices.Collect(maps.Values(states)))
		if err != nil {
			return nil, err
		}
		for name := range states {
			loss := ledger.State(name).Loss
			switch {
			case loss != "" || extents[name] == nil:
				return nil, fmt.Errorf("topic %s %s", name, cmp.Or(loss, offsets.LossDeleted))
			case extents[name].Err != nil:
				err = fmt.Errorf("listing the offsets of topic %s: %w", name, extents[name].Err)
			}
		}
		if !kafka.Transient(err) || !backoff.Wait(ctx) {
			return extents, err
		}
	}
}

// appendBackups appends a record for the offsets topic for each table schema and floor among records.
func (p *Publisher) appendBackups(backups, records []kgo.Record) []kgo.Record {
	for i := range records {
		if records[i].Topic != p.control {
			continue
		}
		if backup, ok := p.Topics.Backup(&records[i]); ok {
			backups = append(backups, backup)
		}
	}
	return backups
}

// Backup returns the record that keeps a copy of a control record in the offsets topic, if the record needs one.
func (t *Topics) Backup(control *kgo.Record) (kgo.Record, bool) {
	key, value, ok := offsets.Backup(t.cfg.Name, control.Key, control.Value)
	topic := offsets.Topic(t.cfg.Topics.Prefix)
	// A copy that does not fit is not worth stopping the stream for.
	ok = ok && Size(key, value, nil) <= int(t.batchLimit(topic))
	return kgo.Record{Topic: topic, Key: key, Value: value}, ok
}
