// Package cluster asks a Kafka cluster which topics exist and what they span, and creates topics within its policies.
package cluster

import (
	"cmp"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Extent is a topic's identity, and the offsets that its partitions span.
type Extent struct {
	// ID is empty if the brokers have no topic IDs.
	ID string
	// Starts and Ends have the log start offset and the high watermark of each partition.
	Starts, Ends []int64
	// Missing is set if the topic is confirmed not to exist.
	Missing bool
	// Err says why the topic could not be described. The other fields then mean nothing.
	Err error
}

// TopicID returns the text of a topic's ID, or nothing for the zero ID of a broker that has none.
func TopicID(id [16]byte) string {
	if id == [16]byte{} {
		return ""
	}
	return kadm.TopicID(id).String()
}

// Extents describes topics by name, in three requests to each broker and without the client's cache.
// Trouble with one topic does not fail the others.
func Extents(ctx context.Context, client *kgo.Client, topics ...string) (map[string]*Extent, error) {
	extents := make(map[string]*Extent, len(topics))
	if len(topics) == 0 {
		return extents, nil
	}
	metadata, err := metadataOf(topics).RequestWith(ctx, client)
	if err != nil {
		return nil, fmt.Errorf("describing the topics: %w", err)
	}
	for _, name := range topics {
		extents[name] = &Extent{Err: kerr.LeaderNotAvailable} // until the reply says more
	}
	var unknown []string
	var found []kmsg.MetadataResponseTopic
	for _, topic := range metadata.Topics {
		name := *cmp.Or(topic.Topic, new(""))
		switch {
		case extents[name] == nil:
		case topic.ErrorCode == kerr.UnknownTopicOrPartition.Code:
			unknown = append(unknown, name)
		case topic.ErrorCode != 0:
			extents[name].Err = kerr.ErrorForCode(topic.ErrorCode)
		case len(topic.Partitions) > 0:
			n := len(topic.Partitions)
			extents[name] = &Extent{ID: TopicID(topic.TopicID), Starts: make([]int64, n), Ends: make([]int64, n)}
			found = append(found, topic)
		}
	}
	missing, err := ConfirmMissing(ctx, client, unknown...)
	if err != nil {
		return nil, err
	}
	for _, name := range missing {
		extents[name] = &Extent{Missing: true}
	}
	const earliest, latest = -2, -1
	fillOffsets(ctx, client, found, extents, earliest, func(e *Extent) []int64 { return e.Starts })
	fillOffsets(ctx, client, found, extents, latest, func(e *Extent) []int64 { return e.Ends })
	return extents, ctx.Err()
}

// fillOffsets lists one offset of each partition. A topic with a partition that gives no offset gets an error.
func fillOffsets(
	ctx context.Context, client *kgo.Client, topics []kmsg.MetadataResponseTopic, extents map[string]*Extent,
	timestamp int64, field func(*Extent) []int64,
) {
	if len(topics) == 0 {
		return
	}
	request, unanswered := kmsg.NewPtrListOffsetsRequest(), map[string]int{}
	for _, topic := range topics {
		wanted := kmsg.ListOffsetsRequestTopic{Topic: *topic.Topic}
		for _, partition := range topic.Partitions {
			one := kmsg.NewListOffsetsRequestTopicPartition()
			// With the epoch, a leader that has been deposed gives an error instead of its stale end.
			one.Partition, one.Timestamp, one.CurrentLeaderEpoch = partition.Partition, timestamp, partition.LeaderEpoch
			wanted.Partitions = append(wanted.Partitions, one)
		}
		request.Topics, unanswered[wanted.Topic] = append(request.Topics, wanted), len(wanted.Partitions)
	}
	for _, shard := range client.RequestSharded(ctx, request) {
		response, ok := shard.Resp.(*kmsg.ListOffsetsResponse)
		if !ok || shard.Err != nil {
			continue
		}
		for _, topic := range response.Topics {
			offsets := field(cmp.Or(extents[topic.Topic], &Extent{}))
			for _, partition := range topic.Partitions {
				if partition.ErrorCode == 0 && partition.Offset >= 0 && int(partition.Partition) < len(offsets) {
					offsets[partition.Partition] = partition.Offset
					unanswered[topic.Topic]--
				}
			}
		}
	}
	for name, n := range unanswered {
		if n > 0 {
			extents[name].Err = kerr.LeaderNotAvailable
		}
	}
}
