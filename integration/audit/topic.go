package audit

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/integration/stack"
)

// committed reads a topic up to its last stable offsets, which a transaction that a killed producer left open
// cannot hold up.
func committed(t stack.T, kafka *stack.Kafka, topic string) []*kgo.Record {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	records, err := readCommitted(ctx, kafka, topic)
	stack.Check(t, "reading "+topic, err)
	return records
}

// TryEvents is like [Rig.Events], but soon gives up with an error: the topic may be deleted while it is read.
func (r *Rig) TryEvents(ctx context.Context, table string) ([]Event, error) {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	records, err := readCommitted(ctx, r.Kafka, r.Topic(table))
	return r.Decode(records), err
}

func readCommitted(ctx context.Context, kafka *stack.Kafka, topic string) ([]*kgo.Record, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(kafka.Addr), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), kgo.MetadataMinAge(50*time.Millisecond), kgo.FetchMaxWait(100*time.Millisecond))
	if err != nil {
		return nil, err
	}
	defer client.Close()

	stable, _ := kadm.NewClient(client).ListCommittedOffsets(ctx, topic) // a topic that is being created has none
	first, _ := kadm.NewClient(client).ListStartOffsets(ctx, topic)
	ends, starts := map[int32]int64{}, map[int32]kgo.Offset{}
	for partition, end := range stable[topic] {
		if end.Err == nil && end.Offset > max(0, first[topic][partition].Offset) {
			ends[partition], starts[partition] = end.Offset, kgo.NewOffset().AtStart()
		}
	}
	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: starts})
	var records []*kgo.Record
	for len(ends) > 0 {
		for record := range client.PollFetches(ctx).RecordsAll() {
			if !record.Attrs.IsControl() {
				records = append(records, record)
			}
			if record.Offset+1 >= ends[record.Partition] {
				delete(ends, record.Partition)
			}
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	return records, nil
}

// TopicSettings returns a topic's number of partitions and its configuration.
func (r *Rig) TopicSettings(topic string) (int, stack.Properties) {
	r.Helper()
	admin := r.Kafka.Admin(r)
	topics, err := admin.ListTopics(r.Context(), topic)
	stack.Check(r, "describing "+topic, err)
	stack.Check(r, "describing "+topic, topics.Error())
	described, err := admin.DescribeTopicConfigs(r.Context(), topic)
	stack.Check(r, "describing "+topic, err)
	settings := stack.Properties{}
	for _, setting := range described[0].Configs {
		settings[setting.Key] = setting.MaybeValue()
	}
	return len(topics[topic].Partitions), settings
}

// SetTopic changes one setting of a topic, and waits until the broker has it.
func (r *Rig) SetTopic(topic, name, value string) {
	r.Helper()
	_, err := r.Kafka.Admin(r).AlterTopicConfigs(r.Context(), []kadm.AlterConfig{{Name: name, Value: &value}}, topic)
	stack.Check(r, "setting "+name, err)
	stack.Await(r, "the new "+name, func() bool {
		_, settings := r.TopicSettings(topic)
		return settings[name] == value
	})
}

// javaPartition is where Kafka's Java producer puts a key: MurmurHash2 with Kafka's seed, less its sign bit.
func javaPartition(key []byte, partitions int) int32 {
	const m = 0x5bd1e995
	h := 0x9747b28c ^ uint32(len(key))
	for ; len(key) >= 4; key = key[4:] {
		k := binary.LittleEndian.Uint32(key) * m
		h = h*m ^ (k^k>>24)*m
	}
	if len(key) > 0 {
		var tail [4]byte
		copy(tail[:], key)
		h = (h ^ binary.LittleEndian.Uint32(tail[:])) * m
	}
	h = (h ^ h>>13) * m
	return int32((h^h>>15)&0x7fffffff) % int32(partitions)
}
