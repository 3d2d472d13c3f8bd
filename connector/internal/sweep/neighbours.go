package sweep

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/offsets"
)

// neighbours says which other connectors with this topic.prefix capture a table of the same name, and so write to the
// same topic.
type neighbours struct {
	// rival is set if one of them reads another database, and twin if one reads this very table.
	rival, twin bool
}

func (j *job) findNeighbours(ctx context.Context) (n neighbours, _ error) {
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
			return n, fmt.Errorf("looking for other connectors in topic %s: %w", topic, err)
		}
		c.others = others
	}
	for _, other := range c.others {
		switch {
		case other.Status != offsets.Running || other.Table(j.table.Schema, j.table.Name).OID == 0:
		case other.Database != j.cfg.Database.Name:
			n.rival = true
		case other.SystemID == j.systemID:
			n.twin = true
		default:
			return n, fmt.Errorf("another connector with topic.prefix %s publishes a table of this name from a "+
				"database of the same name on another server, so the two connectors' records cannot be told apart. "+
				"Give each connector its own topic.prefix, or run `walpost offsets FILE reset` for one that is not used",
				j.cfg.Topics.Prefix)
		}
	}
	return n, nil
}
