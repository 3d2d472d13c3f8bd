package publish

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/internal/cluster"
	"github.com/walpost/walpost/internal/kafka"
)

// Compaction works within a partition. If a key moved when partitions were added, its old record would stay for ever,
// and would bring back the row once the tombstone has expired. So the keys of a compacted topic are always hashed
// over the partitions that the topic had at first.

// javaPartitioner hashes keys as Java's client does. It has state only for records without a key, and gets none.
var javaPartitioner = kgo.StickyKeyPartitioner(nil).ForTopic("")

// partitioner sends records without a key to the first partition, where they keep their order.
// Heartbeats go there too, as Debezium's do.
func (t *Topics) partitioner() kgo.Partitioner {
	return kgo.BasicConsistentPartitioner(func(name string) func(*kgo.Record, int) int {
		keyPartitions := t.keyPartitions(name)
		return func(record *kgo.Record, partitions int) int {
			if record.Context == pinned {
				return int(record.Partition)
			}
			return place(record, keyPartitions, partitions)
		}
	})
}

// PartitionOf returns the partition that a key gets in a topic which has so many partitions.
func (t *Topics) PartitionOf(name string, key []byte, partitions int32) int32 {
	return int32(place(&kgo.Record{Key: key}, t.keyPartitions(name), int(partitions)))
}

func place(record *kgo.Record, keyPartitions, partitions int) int {
	switch {
	case record.Key == nil || keyPartitions == 1:
		return 0
	case keyPartitions > 0:
		return javaPartitioner.Partition(record, keyPartitions)
	default:
		return javaPartitioner.Partition(record, partitions)
	}
}

// keyPartitions returns how many partitions a topic's keys are hashed over, or zero for all.
func (t *Topics) keyPartitions(name string) int {
	if name == t.cfg.Topics.Heartbeat || t.isOwn(name) {
		return 1
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if topic := t.known[name]; topic != nil {
		return topic.keyPartitions
	}
	return 0
}

// placement finds from a topic's records over how many partitions their keys were hashed.
type placement struct {
	total int32
	// candidates are the counts that explain every record so far, in rising order.
	candidates []int32
}

func newPlacement(partitions int) *placement {
	p := &placement{total: int32(partitions)}
	for count := range p.total {
		p.candidates = append(p.candidates, count+1)
	}
	return p
}

func (p *placement) add(record *kgo.Record) {
	p.candidates = slices.DeleteFunc(p.candidates, func(count int32) bool {
		return int32(javaPartitioner.Partition(record, int(count))) != record.Partition
	})
}

// partitions returns the highest count that explains every record. If none does, it returns all partitions and false.
func (p *placement) partitions() (int32, bool) {
	if len(p.candidates) == 0 {
		return p.total, false
	}
	return slices.Max(p.candidates), true
}

// samplePlacements reads the oldest records of each partition of topics that this connector has no state for.
// Partitions may have been added to them under Debezium, or under a release that kept no count.
func (t *Topics) samplePlacements(
	ctx context.Context, topics map[string]*cluster.Extent,
) (map[string]*placement, error) {
	s := sampling{topics: topics, placements: map[string]*placement{}, left: map[topicPartition]int{}}
	from := map[string]map[int32]kgo.Offset{}
	for name, extent := range topics {
		for i, end := range extent.Ends {
			if len(extent.Ends) == 1 || end <= extent.Starts[i] {
				continue
			}
			if from[name] == nil {
				from[name], s.placements[name] = map[int32]kgo.Offset{}, newPlacement(len(extent.Ends))
			}
			from[name][int32(i)], s.left[topicPartition{name, int32(i)}] = kgo.NewOffset().AtStart(), sampleKeys
		}
	}
	if len(from) == 0 {
		return nil, nil
	}
	// Aborted records were hashed like any other, so an open transaction need not be waited for.
	client, err := kafka.Connect(ctx, t.cfg.Consumer, t.log, kgo.ConsumePartitions(from), kgo.KeepControlRecords(),
		kgo.FetchMaxBytes(1<<20), kgo.FetchMaxPartitionBytes(64<<10), kgo.FetchMaxWait(250*time.Millisecond))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	for len(s.left) > 0 {
		if err := s.poll(ctx, client); err != nil {
			return nil, fmt.Errorf("reading how the keys of the topics are partitioned: %w", err)
		}
	}
	return s.placements, nil
}

// sampleKeys is how many records of each partition are read.
const sampleKeys = 256

type topicPartition struct {
	topic     string
	partition int32
}

// sampling is the state of one [Topics.samplePlacements].
type sampling struct {
	topics     map[string]*cluster.Extent
	placements map[string]*placement
	// left has the number of records that are still wanted from each unfinished partition.
	left map[topicPartition]int
}

func (s *sampling) poll(ctx context.Context, client *kgo.Client) error {
	const quiet = 10 * time.Second
	wait, cancel := context.WithTimeout(ctx, quiet)
	defer cancel()
	fetches := client.PollFetches(wait)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	done := map[string][]int32{}
	finish := func(at topicPartition) {
		delete(s.left, at)
		done[at.topic] = append(done[at.topic], at.partition)
	}
	for _, failure := range fetches.Errors() {
		switch {
		case errors.Is(failure.Err, context.DeadlineExceeded):
			clear(s.left) // Compaction has removed the last records of the remaining partitions.
		case errors.Is(failure.Err, kerr.TopicAuthorizationFailed):
			for partition := range s.topics[failure.Topic].Ends {
				finish(topicPartition{failure.Topic, int32(partition)})
			}
		default:
			return failure.Err
		}
	}
	for record := range fetches.RecordsAll() {
		at := topicPartition{record.Topic, record.Partition}
		if s.left[at] == 0 {
			continue
		}
		if !record.Attrs.IsControl() && record.Key != nil {
			s.placements[record.Topic].add(record)
			s.left[at]--
		}
		if s.left[at] == 0 || record.Offset+1 >= s.topics[record.Topic].Ends[record.Partition] {
			finish(at)
		}
	}
	client.PauseFetchPartitions(done)
	return nil
}
