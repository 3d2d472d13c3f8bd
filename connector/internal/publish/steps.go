package publish

import (
	"math"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/internal/cluster"
)

// steps divides a batch into the parts that are flushed one after another.
//
// The client fills a partition's record batch up to the topic's limit, in a buffer that it grows anew after each
// garbage collection. So a topic that takes large records gets only about 1 MB for each partition in one step.
type steps struct {
	// budget returns how many bytes a topic may get in one step.
	budget func(topic string) int
	topics map[string]*topicStep
	number int
}

type topicStep struct{ budget, used, number int }

// next returns how many of the records belong to the next step, which is at least one.
func (s *steps) next(records []kgo.Record) int {
	if s.topics == nil {
		s.topics = map[string]*topicStep{}
	}
	s.number++
	var (
		name  string
		topic *topicStep
	)
	for i := range records {
		record := &records[i]
		if topic == nil || record.Topic != name {
			name, topic = record.Topic, s.topics[record.Topic]
			if topic == nil {
				topic = &topicStep{budget: s.budget(name)}
				s.topics[name] = topic
			}
			if topic.number != s.number {
				topic.number, topic.used = s.number, 0
			}
		}
		if topic.used >= topic.budget {
			return i
		}
		topic.used += len(record.Key) + len(record.Value)
	}
	return len(records)
}

// stepBudget is unlimited for a topic whose own limit keeps its record batches small.
func (t *Topics) stepBudget(name string) int {
	if t.batchLimit(name) <= cluster.DefaultLimit {
		return math.MaxInt
	}
	partitions := t.keyPartitions(name)
	if partitions == 0 {
		partitions = int(t.Ledger.State(name).Partitions)
	}
	return max(partitions, 1) * cluster.DefaultLimit
}
