package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/internal/cluster"
	"github.com/walpost/walpost/internal/config"
)

// patience is how long [ReadToEnd] waits for a record before it says why it may be waiting.
const patience = 10 * time.Second

// EndOffsets returns the high watermark of each partition of a topic, by its number. Unlike the last stable
// offset, that lies beyond the records of open transactions. A missing topic gives kerr.UnknownTopicOrPartition.
func EndOffsets(ctx context.Context, client *kgo.Client, topic string) ([]int64, error) {
	return listOffsets(ctx, client, topic, (*kadm.Client).ListEndOffsets)
}

// offsetLister is one of kadm's methods that list offsets.
type offsetLister func(*kadm.Client, context.Context, ...string) (kadm.ListedOffsets, error)

func listOffsets(ctx context.Context, client *kgo.Client, topic string, list offsetLister) ([]int64, error) {
	return cluster.RetryUnknown(ctx, client, topic, func() ([]int64, error) {
		return listOnce(ctx, client, topic, list)
	})
}

func listOnce(ctx context.Context, client *kgo.Client, topic string, list offsetLister) ([]int64, error) {
	listed, err := list(kadm.NewClient(client), ctx, topic)
	if err == nil {
		err = listed.Error()
	}
	if err == nil && len(listed[topic]) == 0 {
		err = kerr.UnknownTopicOrPartition
	}
	if err != nil {
		return nil, fmt.Errorf("listing the offsets of topic %s: %w", topic, err)
	}
	offsets := make([]int64, len(listed[topic]))
	for partition := range offsets {
		at, ok := listed.Lookup(topic, int32(partition))
		if !ok {
			return nil, fmt.Errorf("listing the offsets of topic %s, partition %d: %w", topic, partition, kerr.LeaderNotAvailable)
		}
		offsets[partition] = at.Offset
	}
	return offsets, nil
}

// ReadToEnd gives each, in order per partition, every committed record that the partitions of a topic held when
// it was called; nil partitions means all. It returns the ends that it read up to, as [EndOffsets] does.
//
// A transaction that is open hides all that follows its first record, whoever wrote that, so ReadToEnd
// waits for it to end.
func ReadToEnd(ctx context.Context, cfg config.Kafka, log *slog.Logger, topic string, partitions []int32, each func(*kgo.Record) error) ([]int64, error) {
	return read(ctx, cfg, log, topic, partitions, math.MaxInt64, each)
}

// ReadTail is [ReadToEnd] for the last n offsets of every partition.
func ReadTail(ctx context.Context, cfg config.Kafka, log *slog.Logger, topic string, n int64, each func(*kgo.Record) error) error {
	_, err := read(ctx, cfg, log, topic, nil, n, each)
	return err
}

func read(ctx context.Context, cfg config.Kafka, log *slog.Logger, topic string, partitions []int32, n int64, each func(*kgo.Record) error) ([]int64, error) {
	// The last record is often a transaction's marker, and then nothing else shows that the end is reached.
	client, err := Connect(ctx, cfg, log,
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.FetchMaxWait(time.Second),
		kgo.FetchMaxBytes(8<<20), kgo.MetadataMinAge(250*time.Millisecond))
	if err != nil {
		return nil, err
	}
	defer client.Close()

	ends, err := EndOffsets(ctx, client, topic)
	if err != nil {
		return nil, err
	}
	r := reading{client: client, topic: topic, left: map[int32]int64{}, next: map[int32]int64{}}
	from := map[int32]kgo.Offset{}
	for i, end := range ends {
		if partition := int32(i); partitions == nil || slices.Contains(partitions, partition) {
			r.left[partition], from[partition] = end, kgo.NewOffset().AtStart()
			if end > n {
				r.next[partition], from[partition] = end-n, kgo.NewOffset().At(end-n)
			}
		}
	}
	if err := r.dropEmpty(ctx); err != nil {
		return nil, err
	}
	if len(r.left) > 0 {
		client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: from})
	}
	for len(r.left) > 0 {
		if err := r.poll(ctx, log, each); err != nil {
			return nil, err
		}
	}
	return ends, nil
}

// reading is the state of one [ReadToEnd].
type reading struct {
	client *kgo.Client
	topic  string
	left   map[int32]int64 // the end of each partition that is not yet read
	next   map[int32]int64 // the offset after the last record that each partition has given
}

// dropEmpty gives up the partitions that have nothing before their end, perhaps because retention removed it.
func (r *reading) dropEmpty(ctx context.Context) error {
	starts, err := listOffsets(ctx, r.client, r.topic, (*kadm.Client).ListStartOffsets)
	for i, start := range starts {
		if start >= r.left[int32(i)] {
			delete(r.left, int32(i))
		}
	}
	return err
}

// dropHollow gives up the partitions whose remaining records retention or compaction has removed.
func (r *reading) dropHollow(ctx context.Context) error {
	for partition, end := range r.left {
		hollow, err := Hollow(ctx, r.client, r.topic, partition, r.next[partition], end)
		if err != nil {
			return err
		} else if hollow {
			delete(r.left, partition)
		}
	}
	return nil
}

func (r *reading) poll(ctx context.Context, log *slog.Logger, each func(*kgo.Record) error) error {
	wait, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	fetches := r.client.PollFetches(wait)
	switch err := fetches.Err(); {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, context.DeadlineExceeded) && fetches.Empty():
		if err := r.dropHollow(ctx); err != nil || len(r.left) == 0 {
			return err
		}
		log.Warn("waiting for an open transaction to end; kafka-transactions.sh describe-producers shows whose it is", "topic", r.topic)
		return nil
	case err != nil:
		return fmt.Errorf("reading topic %s: %w", r.topic, err)
	}
	for record := range fetches.RecordsAll() {
		r.next[record.Partition] = record.Offset + 1
		end, wanted := r.left[record.Partition]
		if wanted && record.Offset < end && !record.Attrs.IsControl() {
			if err := each(record); err != nil {
				return err
			}
		}
		if record.Offset >= end-1 {
			delete(r.left, record.Partition)
		}
	}
	return nil
}
