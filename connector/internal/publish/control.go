package publish

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/offsets"
)

// floorRecords completes floors with the ends of their topics, which by now lie beyond every record of the batch.
//
// A floor voids the rows that were not sent again. So it fails if its topic has lost records, which may be the very
// rows that were sent again.
func (p *Publisher) floorRecords(ctx context.Context, floors []envelope.Floor) ([]kgo.Record, error) {
	states := make([]offsets.TopicState, 0, len(floors))
	listed := map[string]bool{}
	for _, floor := range floors {
		if !listed[floor.Topic] {
			listed[floor.Topic], states = true, append(states, p.Topics.Ledger.State(floor.Topic))
		}
	}
	extents, err := p.Topics.inspect(ctx, states)
	if err != nil {
		return nil, err
	}
	records := make([]kgo.Record, len(floors))
	for i, floor := range floors {
		extent := extents[floor.Topic]
		if loss := p.Topics.Ledger.State(floor.Topic).Loss; loss != "" {
			return nil, fmt.Errorf("topic %s %s", floor.Topic, loss)
		} else if extent == nil {
			return nil, fmt.Errorf("topic %s is missing", floor.Topic)
		} else if extent.Err != nil {
			return nil, fmt.Errorf("listing the offsets of topic %s: %w", floor.Topic, extent.Err)
		}
		floor.Ends, floor.TopicID = extent.Ends, extent.ID
		records[i] = kgo.Record{Topic: p.control, Key: []byte("floor " + floor.Topic + " " + string(floor.Cause))}
		if records[i].Value, err = (envelope.Control{Floor: &floor}).Encode(); err != nil {
			return nil, err
		}
	}
	return records, nil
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
