package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/walpost/walpost/envelope"
)

// ErrPositionLost is in the error of a source whose topic no longer continues what the source has read:
// retention has passed the position, or the topic was made again or restored from an older copy.
var ErrPositionLost = errors.New("the position is lost")

// Witness identifies a record that has been read, which may be a transaction's marker. A partition that is restored
// from an older copy keeps its topic's ID and uses its offsets again, so only a witness shows that it is another log.
type Witness struct {
	envelope.Position
	Time time.Time
	// Checksum covers the record's key and value.
	Checksum uint32
}

func witnessOf(r *kgo.Record) Witness {
	checksum := crc32.Update(crc32.ChecksumIEEE(r.Key), crc32.IEEETable, r.Value)
	return Witness{partitionID{r.Topic, r.Partition}.at(r.Offset), r.Timestamp, checksum}
}

// clockSkew is how far the clocks that stamp the records of one partition may differ.
const clockSkew = time.Minute

// Contradicted returns the witnesses whose partitions have been set back. A record that compaction or retention has
// removed contradicts nothing. A topic that does not exist gives kerr.UnknownTopicOrPartition.
func Contradicted(ctx context.Context, client *kgo.Client, witnesses []Witness) ([]Witness, error) {
	if len(witnesses) == 0 {
		return nil, nil
	}
	e := &examination{client: client, admin: kadm.NewClient(client)}
	if err := e.run(ctx, witnesses); err != nil {
		return nil, fmt.Errorf("comparing the topics with what has been read from them: %w", err)
	}
	return e.contradicted, nil
}

// examination is the state of one call of [Contradicted].
type examination struct {
	client *kgo.Client
	admin  *kadm.Client
	topics kadm.TopicDetails

	contradicted, removed []Witness
}

func (e *examination) run(ctx context.Context, witnesses []Witness) error {
	names := map[string]bool{}
	for _, w := range witnesses {
		names[w.Topic] = true
	}
	topics := slices.Collect(maps.Keys(names))
	cluster, clusterErr := e.admin.Metadata(ctx, topics...)
	starts, startsErr := listed(e.admin.ListStartOffsets(ctx, topics...))
	ends, endsErr := listed(e.admin.ListEndOffsets(ctx, topics...))
	if err := cmp.Or(clusterErr, cluster.Topics.Error(), startsErr, endsErr); err != nil {
		return err
	}
	e.topics = cluster.Topics
	byLeader := map[int32][]Witness{}
	for _, w := range witnesses {
		switch id := idOf(w.Position); {
		case w.Offset >= ends[id]:
			e.contradicted = append(e.contradicted, w)
		case w.Offset >= starts[id]:
			leader := e.topics[w.Topic].Partitions[w.Partition].Leader
			byLeader[leader] = append(byLeader[leader], w)
		}
	}
	for leader, left := range byLeader {
		// Most witnesses are markers, whose batches are tiny.
		for limit := int32(4 << 10); len(left) > 0; limit = greatestFetch {
			var err error
			if left, err = e.compare(ctx, leader, left, limit); err != nil {
				return err
			}
		}
	}
	return e.compareTimes(ctx)
}

// compare fetches the records of some witnesses, and returns the witnesses for which the reply had no room.
// A broker always sends the first batch that it finds whole, so each call settles at least one witness.
func (e *examination) compare(ctx context.Context, leader int32, witnesses []Witness, limit int32) ([]Witness, error) {
	replies, err := e.fetch(ctx, leader, witnesses, limit)
	if err != nil {
		return nil, err
	}
	var left []Witness
	for _, w := range witnesses {
		reply := replies[idOf(w.Position)]
		if reply == nil {
			return nil, kerr.UnknownTopicOrPartition
		}
		options := kgo.ProcessFetchPartitionOpts{
			Topic: w.Topic, Partition: w.Partition, Offset: w.Offset, KeepControlRecords: true,
		}
		fetched, next := kgo.ProcessFetchPartition(options, reply, kgo.DefaultDecompressor(), nil)
		switch {
		case errors.Is(fetched.Err, kerr.OffsetOutOfRange): // Retention has just passed the record.
		case fetched.Err != nil:
			return nil, fetched.Err
		case len(fetched.Records) > 0 && fetched.Records[0].Offset == w.Offset:
			if found := witnessOf(fetched.Records[0]); !found.Time.Equal(w.Time) || found.Checksum != w.Checksum {
				e.contradicted = append(e.contradicted, w)
			}
		case next > w.Offset:
			e.removed = append(e.removed, w)
		default:
			left = append(left, w)
		}
	}
	if len(left) == len(witnesses) { // Compaction has left nothing from these offsets on.
		e.removed = append(e.removed, left...)
		return nil, nil
	}
	return left, nil
}

func (e *examination) fetch(
	ctx context.Context, leader int32, witnesses []Witness, limit int32,
) (map[partitionID]*kmsg.FetchResponseTopicPartition, error) {
	request := kmsg.NewPtrFetchRequest()
	request.MaxBytes = batchBytes
	index, names := map[string]int{}, map[kadm.TopicID]string{}
	for _, w := range witnesses {
		i, known := index[w.Topic]
		if !known {
			id := e.topics[w.Topic].ID
			i = len(request.Topics)
			index[w.Topic], names[id] = i, w.Topic
			request.Topics = append(request.Topics, kmsg.FetchRequestTopic{Topic: w.Topic, TopicID: id})
		}
		wanted := kmsg.NewFetchRequestTopicPartition()
		wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = w.Partition, w.Offset, limit
		request.Topics[i].Partitions = append(request.Topics[i].Partitions, wanted)
	}
	response, err := request.RequestWith(ctx, e.client.Broker(int(leader)))
	if err != nil {
		return nil, err
	}
	replies := map[partitionID]*kmsg.FetchResponseTopicPartition{}
	for _, topic := range response.Topics {
		name := cmp.Or(topic.Topic, names[topic.TopicID]) // A reply has one or the other, by its version.
		for i := range topic.Partitions {
			replies[partitionID{name, topic.Partitions[i].Partition}] = &topic.Partitions[i]
		}
	}
	return replies, kerr.ErrorForCode(response.ErrorCode)
}

// compareTimes judges the witnesses whose records compaction has removed. Every record before a witness was written
// before the witness, so a younger record there belongs to another log.
func (e *examination) compareTimes(ctx context.Context) error {
	for _, w := range e.removed {
		younger, err := listed(e.admin.ListOffsetsAfterMilli(ctx, w.Time.Add(clockSkew).UnixMilli(), w.Topic))
		if err != nil {
			return err
		}
		if younger[idOf(w.Position)] < w.Offset {
			e.contradicted = append(e.contradicted, w)
		}
	}
	return nil
}
