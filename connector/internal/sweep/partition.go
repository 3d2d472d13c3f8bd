package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/walpost/walpost/internal/cluster"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/internal/retry"
	"github.com/walpost/walpost/offsets"
)

const (
	fetchBytes = 1 << 20
	fetchWait  = 200 * time.Millisecond
	// stallTimeout is how long a read may make no progress. It is longer than a dead producer's transaction lasts.
	stallTimeout = 90 * time.Second
)

// errVoid means that a cut's offsets no longer mean anything.
var errVoid = errors.New("the topic was made anew, or has lost records")

// errPassed ends the reading of a fetch that goes beyond what is wanted.
var errPassed = errors.New("the end was passed")

// partition is a [partitionLog] in Kafka. It sends its own fetch requests, since a search jumps back and forth, and
// must know when compaction has left nothing between an offset and the end.
type partition struct {
	client  *kgo.Client
	cut     *offsets.Cut
	number  int32
	commit  func(context.Context) error
	batches *batchReader

	// leader is nil until it has been looked up, and again after an error.
	leader  *kgo.Broker
	topicID kadm.TopicID
}

func (p *partition) settle(ctx context.Context) error { return p.commit(ctx) }

func (p *partition) end(ctx context.Context) (int64, error) {
	ends, err := kafka.EndOffsets(ctx, p.client, p.cut.Topic)
	if err != nil {
		return 0, err
	}
	if len(ends) < len(p.cut.Ends) || ends[p.number] < p.cut.Ends[p.number] {
		return 0, errVoid
	}
	return ends[p.number], nil
}

func (p *partition) read(ctx context.Context, from, to int64, each func(*kgo.Record) error) error {
	var backoff retry.Backoff
	for progressed := time.Now(); from < to; {
		answer, next, err := p.fetch(ctx, from, to)
		if err != nil {
			p.leader = nil
			if !kafka.Transient(err) || errors.Is(err, kerr.UnknownTopicOrPartition) ||
				time.Since(progressed) > stallTimeout || !backoff.Wait(ctx) {
				return fmt.Errorf("reading topic %s: %w", p.cut.Topic, err)
			}
			continue
		}
		if answer != nil {
			next, err = p.batches.read(p.cut.Topic, *answer, from, func(record *kgo.Record) error {
				if record.Offset >= to {
					return errPassed
				}
				return each(record)
			})
			if errors.Is(err, errPassed) {
				return nil
			} else if err != nil {
				return err
			}
		}
		if next > from {
			from, progressed = next, time.Now()
			backoff.Reset()
		} else if time.Since(progressed) > stallTimeout {
			return fmt.Errorf("reading topic %s: an open transaction hides partition %d from offset %d on. "+
				"kafka-transactions.sh describe-producers shows whose it is", p.cut.Topic, p.number, from)
		}
	}
	return nil
}

// fetch returns the broker's answer with records from an offset on, or else the offset to fetch next.
func (p *partition) fetch(ctx context.Context, from, to int64) (*kmsg.FetchResponseTopicPartition, int64, error) {
	if err := p.findLeader(ctx); err != nil {
		return nil, 0, err
	}
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = p.number, from, fetchBytes
	request := kmsg.NewPtrFetchRequest()
	request.IsolationLevel, request.MinBytes, request.MaxWaitMillis = 1, 1, int32(fetchWait.Milliseconds())
	request.Topics = []kmsg.FetchRequestTopic{
		{Topic: p.cut.Topic, TopicID: p.topicID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}},
	}
	response, err := request.RequestWith(ctx, p.leader)
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if err != nil {
		return nil, 0, err
	}
	if len(response.Topics) == 0 || len(response.Topics[0].Partitions) == 0 {
		return nil, from, retry.Sleep(ctx, fetchWait) // The broker is throttling this client.
	}
	answer := &response.Topics[0].Partitions[0]
	switch err := kerr.ErrorForCode(answer.ErrorCode); {
	case errors.Is(err, kerr.OffsetOutOfRange):
		next, err := p.startAbove(ctx, from)
		return nil, next, err
	case err == nil && len(answer.RecordBatches) == 0 && answer.LastStableOffset >= to:
		return nil, to, nil // Compaction has removed the rest.
	default:
		return answer, from, err
	}
}

func (p *partition) findLeader(ctx context.Context) error {
	if p.leader != nil {
		return nil
	}
	metadata, err := kadm.NewClient(p.client).Metadata(ctx, p.cut.Topic)
	topic := metadata.Topics[p.cut.Topic]
	described, exists := topic.Partitions[p.number]
	if err = cmp.Or(err, topic.Err, described.Err); err != nil {
		return err
	}
	if !exists || cluster.TopicID(topic.ID) != p.cut.TopicID {
		return errVoid
	}
	p.leader, p.topicID = p.client.Broker(int(described.Leader)), topic.ID
	return nil
}

// startAbove returns the partition's first offset, once retention has removed the record at from.
func (p *partition) startAbove(ctx context.Context, from int64) (int64, error) {
	starts, err := kadm.NewClient(p.client).ListStartOffsets(ctx, p.cut.Topic)
	if err = cmp.Or(err, starts.Error()); err != nil {
		return 0, err
	}
	start, _ := starts.Lookup(p.cut.Topic, p.number)
	if start.Offset <= from {
		return 0, errVoid
	}
	return start.Offset, nil
}
