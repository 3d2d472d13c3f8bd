package sweep

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/offsets"
)

// rivalsOf returns the states of the other connectors with this topic.prefix that capture a table of the same name
// in another database. Their rows are in the same topic.
func (j *job) rivalsOf(ctx context.Context) ([]*offsets.State, error) {
	c := j.clients
	if c.others == nil {
		others := map[string]*offsets.State{}
		topic := offsets.Topic(j.cfg.Topics.Prefix)
		_, err := kafka.ReadToEnd(ctx, j.cfg.Kafka, j.log, topic, nil, func(record *kgo.Record) error {
			var key struct{ Connector string }
			if json.Unmarshal(record.Key, &key) != nil || key.Connector == j.cfg.Name {
				return nil //nolint:nilerr // No connector has written such a key.
			}
			if others[key.Connector] == nil {
				others[key.Connector] = offsets.New(key.Connector)
			}
			_, err := others[key.Connector].Apply(record.Key, record.Value)
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("looking for other connectors in topic %s: %w", topic, err)
		}
		c.others = others
	}
	var rivals []*offsets.State
	for _, other := range c.others {
		sameDatabase := other.SystemID == j.systemID && other.Database == j.cfg.Database.Name
		if other.Status == offsets.Running && !sameDatabase && other.Table(j.table.Schema, j.table.Name).OID != 0 {
			rivals = append(rivals, other)
		}
	}
	if slices.ContainsFunc(rivals, func(rival *offsets.State) bool { return rival.Database == j.cfg.Database.Name }) {
		return nil, fmt.Errorf("another connector with topic.prefix %s publishes a table of this name from a "+
			"database of the same name on another server, so the two connectors' records cannot be told apart. "+
			"Give each connector its own topic.prefix, or run `walpost offsets FILE reset` for one that is not used",
			j.cfg.Topics.Prefix)
	}
	return rivals, nil
}
