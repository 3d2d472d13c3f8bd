package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/offsets"
)

// glance reads the last n offsets of one of the connector's own topics, which need not exist.
func glance(ctx context.Context, cfg *config.Source, log *slog.Logger, topic string, n int64, each func(*kgo.Record) error) error {
	follower, err := kafka.Follow(ctx, cfg.Consumer, log, topic, n, each)
	if err == nil {
		follower.Close()
	} else if !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return err
	}
	return nil
}

// readStates returns the state of the connector, and of the others with its topic.prefix by name.
func readStates(ctx context.Context, cfg *config.Source, log *slog.Logger) (own *offsets.State, others map[string]*offsets.State, _ error) {
	topic, latest := offsets.Topic(cfg.Topics.Prefix), map[string]*kgo.Record{}
	err := glance(ctx, cfg, log, topic, kafka.Whole, func(record *kgo.Record) error {
		latest[string(record.Key)] = record
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	own = offsets.New(cfg.Name)
	others = map[string]*offsets.State{cfg.Name: own}
	for _, record := range latest {
		var key struct{ Connector string }
		if json.Unmarshal(record.Key, &key) != nil {
			continue
		}
		if others[key.Connector] == nil {
			others[key.Connector] = offsets.New(key.Connector)
		}
		if _, err := others[key.Connector].Apply(record.Key, record.Value); err != nil && key.Connector == cfg.Name {
			return nil, nil, fmt.Errorf("cannot use the record at offset %d of topic %s: %w", record.Offset, topic, err)
		} else if err != nil {
			others[key.Connector].Status = offsets.Running // It may be a newer release's.
		}
	}
	delete(others, cfg.Name)
	return own, others, nil
}

// readControl gives each the records in the last n offsets of the control topic.
func readControl(ctx context.Context, cfg *config.Source, log *slog.Logger, n int64, each func(envelope.Control)) error {
	return glance(ctx, cfg, log, envelope.ControlTopic(cfg.Topics.Prefix), n, func(record *kgo.Record) error {
		if record.Value == nil {
			return nil
		}
		control, err := envelope.ParseControl(record.Value)
		if err == nil {
			each(control)
		}
		return err
	})
}
