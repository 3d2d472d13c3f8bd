package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/retry"
)

// Whole has [Follow] begin at a topic's first record.
const Whole = math.MaxInt64

// Follower reads the committed records of a topic with one partition, for somebody who looks on from outside.
// Unlike [ReadToEnd] it waits only briefly for an open transaction, which a producer that was killed leaves for a minute.
type Follower struct {
	*kgo.Client
	topic string
	next  int64
	each  func(*kgo.Record) error
}

// Follow gives each the records in the last n offsets, and then with every [Follower.Update] those that are new.
// A missing topic gives kerr.UnknownTopicOrPartition.
func Follow(ctx context.Context, cfg config.Kafka, log *slog.Logger, topic string, n int64, each func(*kgo.Record) error) (*Follower, error) {
	client, err := Connect(ctx, cfg, log, kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
		kgo.FetchMaxWait(250*time.Millisecond), kgo.FetchMaxBytes(8<<20), kgo.MetadataMinAge(250*time.Millisecond))
	if err != nil {
		return nil, err
	}
	f := &Follower{Client: client, topic: topic, each: each}
	if err := f.begin(ctx, n); err != nil {
		client.Close()
		return nil, err
	}
	return f, nil
}

func (f *Follower) begin(ctx context.Context, n int64) error {
	starts, err := listOffsets(ctx, f.Client, f.topic, (*kadm.Client).ListStartOffsets)
	if err != nil {
		return err
	}
	ends, err := EndOffsets(ctx, f.Client, f.topic)
	if err != nil {
		return err
	}
	f.next = max(starts[0], ends[0]-n)
	f.AddConsumePartitions(map[string]map[int32]kgo.Offset{f.topic: {0: kgo.NewOffset().At(f.next)}})
	// A commit is acknowledged before its marker is written, so one that has just been made may still look open.
	const markers = 3 * time.Second
	deadline := time.Now().Add(markers)
	for backoff := (retry.Backoff{Max: 200 * time.Millisecond}); ; backoff.Wait(ctx) {
		late := time.Now().After(deadline)
		if err := f.Update(ctx); err != nil || f.next >= ends[0] || late {
			return err
		}
	}
}

// Update reads what has been committed since the last time.
func (f *Follower) Update(ctx context.Context) error {
	ends, err := listOffsets(ctx, f.Client, f.topic, (*kadm.Client).ListCommittedOffsets)
	if err != nil {
		return err
	}
	const idle, silence = 2 * time.Second, time.Minute
	heard := time.Now()
	for f.next < ends[0] {
		wait, cancel := context.WithTimeout(ctx, idle)
		fetches := f.PollFetches(wait)
		cancel()
		if ctx.Err() == nil && errors.Is(fetches.Err(), context.DeadlineExceeded) {
			hollow, err := Hollow(ctx, f.Client, f.topic, 0, f.next, ends[0])
			if err != nil {
				return err
			} else if hollow {
				f.next = ends[0]
			}
			if time.Since(heard) < silence {
				continue
			}
		}
		if fetches.Err() != nil {
			return fmt.Errorf("reading topic %s: %w", f.topic, fetches.Err())
		}
		heard = time.Now()
		for record := range fetches.RecordsAll() {
			if f.next = record.Offset + 1; record.Attrs.IsControl() {
				continue
			}
			if err := f.each(record); err != nil {
				return fmt.Errorf("cannot use the record at offset %d of topic %s: %w", record.Offset, f.topic, err)
			}
		}
	}
	return nil
}
