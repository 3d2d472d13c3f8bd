package kafka

import (
	"cmp"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Hollow reports whether a partition has no record, not even a transaction's marker, from one offset up to its end.
// Compaction and retention can remove the last records, and a reader that has seen all then stays short of the end.
func Hollow(ctx context.Context, client *kgo.Client, topic string, partition int32, from, end int64) (bool, error) {
	starts, err := listOffsets(ctx, client, topic, (*kadm.Client).ListStartOffsets)
	if err != nil {
		return false, err
	}
	if int(partition) < len(starts) {
		from = max(from, starts[partition])
	}
	if from >= end {
		return true, nil
	}
	cluster, err := kadm.NewClient(client).Metadata(ctx, topic)
	if err = cmp.Or(err, cluster.Topics.Error()); err != nil {
		return false, fmt.Errorf("describing topic %s: %w", topic, err)
	}
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = partition, from, 16<<10
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{{Topic: topic, TopicID: cluster.Topics[topic].ID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	response, err := request.RequestWith(ctx, client.Broker(int(cluster.Topics[topic].Partitions[partition].Leader)))
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if err != nil || len(response.Topics) == 0 || len(response.Topics[0].Partitions) == 0 {
		return false, fmt.Errorf("reading topic %s: %w", topic, cmp.Or[error](err, kerr.UnknownTopicOrPartition))
	}
	answer := &response.Topics[0].Partitions[0]
	options := kgo.ProcessFetchPartitionOpts{Topic: topic, Partition: partition, Offset: from, KeepControlRecords: true}
	fetched, next := kgo.ProcessFetchPartition(options, answer, kgo.DefaultDecompressor(), nil)
	if fetched.Err != nil {
		return false, fmt.Errorf("reading topic %s: %w", topic, fetched.Err)
	}
	return len(fetched.Records) == 0 && (next >= end || len(answer.RecordBatches) == 0), nil
}
