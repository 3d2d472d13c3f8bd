package offsets

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/kafka"
)

// Load reads a connector's state, and returns it with the offset in [Topic] that it is complete up to.
// Only after fencing the connector's producer can one be sure that nothing follows.
func Load(ctx context.Context, cfg *config.Source, log *slog.Logger) (*State, int64, error) {
	// Most records are offsets that a later one replaces, and need not be parsed.
	latest := map[string]*kgo.Record{}
	topic := Topic(cfg.Topics.Prefix)
	ends, err := kafka.ReadToEnd(ctx, cfg.Consumer, log, topic, []int32{0}, func(record *kgo.Record) error {
		latest[string(record.Key)] = record
		return nil
	})
	state := New(cfg.Name)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return state, 0, nil
	} else if err != nil {
		return nil, 0, err
	}
	for _, record := range latest {
		if _, err := state.Apply(record.Key, record.Value); err != nil {
			return nil, 0, fmt.Errorf("cannot use the record at offset %d of topic %s: %w", record.Offset, topic, err)
		}
	}
	return state, ends[0], nil
}

// LoadConnect reads the offset that Kafka Connect holds for a Debezium connector of the same name and topic.prefix.
// It returns false if there is none.
func LoadConnect(ctx context.Context, cfg *config.Source, log *slog.Logger) (*Connect, bool, error) {
	key := ConnectKey(cfg.Name, cfg.Topics.Prefix)
	for _, topic := range cfg.Topics.ConnectOffsets {
		var value []byte
		_, err := kafka.ReadToEnd(ctx, cfg.Consumer, log, topic, nil, func(record *kgo.Record) error {
			if bytes.Equal(record.Key, key) {
				value = record.Value
			}
			return nil
		})
		if err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
			return nil, false, err
		}
		if value != nil {
			offset, err := ParseConnect(value)
			if err != nil {
				return nil, false, fmt.Errorf("cannot use the offset under %s in topic %s: %w", key, topic, err)
			}
			return offset, true, nil
		}
	}
	return nil, false, nil
}
