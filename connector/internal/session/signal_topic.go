package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/internal/retry"
)

// readSignalTopic delivers the records of the signal topic's first partition from offset next on, until ctx ends.
// Its troubles are logged, and never stop the stream.
func readSignalTopic(ctx context.Context, cfg *config.Source, log *slog.Logger, next int64, records chan<- *kgo.Record) error {
	if cfg.Signals.Topic == "" {
		return nil
	}
	backoff := retry.Backoff{Max: time.Minute}
	for {
		err := consumeSignals(ctx, &cfg.Signals, log, &next, records)
		if ctx.Err() != nil {
			return nil
		}
		log.Warn("cannot read the signal topic; trying again", "topic", cfg.Signals.Topic, "error", err)
		backoff.Wait(ctx)
	}
}

func consumeSignals(ctx context.Context, cfg *config.Signals, log *slog.Logger, next *int64, records chan<- *kgo.Record) error {
	const lookForTopic = 3 * time.Second // which may not exist until the first signal is sent
	client, err := kafka.Connect(ctx, cfg.Kafka, log, kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()), kgo.MetadataMinAge(time.Second), kgo.MetadataMaxAge(lookForTopic))
	if err != nil {
		return err
	}
	defer client.Close()

	from := *next
	if from == 0 {
		if from, err = debeziumsPlace(ctx, client, cfg); err != nil {
			return err
		}
	}
	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{cfg.Topic: {0: kgo.NewOffset().At(from)}})
	for {
		fetches := client.PollFetches(ctx)
		for record := range fetches.RecordsAll() {
			select {
			case records <- record:
				*next = record.Offset + 1
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if err := fetches.Err(); err != nil {
			return err
		}
	}
}

// debeziumsPlace returns the offset of the first signal that Debezium has not acted on.
func debeziumsPlace(ctx context.Context, client *kgo.Client, cfg *config.Signals) (int64, error) {
	committed, err := kadm.NewClient(client).FetchOffsets(ctx, cfg.Group)
	at, _ := committed.Lookup(cfg.Topic, 0)
	err = cmp.Or(err, at.Err)
	// A group to which we were given no right is not ours. To pass over any other failure would repeat old signals.
	if _, denied := errors.AsType[*kadm.AuthError](err); err != nil && !denied && !errors.Is(err, kerr.GroupIDNotFound) {
		return 0, fmt.Errorf("reading the offset of group %s: %w", cfg.Group, err)
	}
	return max(at.At, 0), nil
}

// handSignalsBack keeps Debezium from acting again on the signals that we have acted on.
func handSignalsBack(ctx context.Context, cfg *config.Signals, log *slog.Logger, next int64) error {
	if cfg.Topic == "" || next == 0 {
		return nil
	}
	client, err := kafka.Connect(ctx, cfg.Kafka, log)
	if err != nil {
		return err
	}
	defer client.Close()
	var at kadm.Offsets
	at.AddOffset(cfg.Topic, 0, next, -1)
	return kadm.NewClient(client).CommitAllOffsets(ctx, cfg.Group, at)
}
