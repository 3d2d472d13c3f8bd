package publish

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// The first three have Kafka Connect's names, which tools know.
	headerTopic     = "__connect.errors.topic"
	headerConnector = "__connect.errors.connector.name"
	headerCause     = "__connect.errors.exception.message"
	// headerPart is "2/3" on the second of three letters whose values, joined, are that of one record.
	headerPart = "__walpost.part"

	maxCause = 1000
)

// Letters returns the dead letters that stand for a record, each of which fits topic. They share the record's bytes.
//
// The value is cut into as many parts as it takes. A key or headers that would take more than a quarter of each letter are left out.
func Letters(record *kgo.Record, topic *Topic, connector, cause string) ([]kgo.Record, error) {
	if topic.Compacted {
		return nil, fmt.Errorf("the dead-letter topic %s is compacted, and would keep only the last part of a record; set its cleanup.policy to delete", topic.Name)
	}
	key, headers := record.Key, record.Headers
	if len(key) > topic.Limit/4 {
		key = nil
	}
	large := func(h kgo.RecordHeader) bool { return len(h.Value) > topic.Limit/4 }
	headers = slices.DeleteFunc(slices.Clone(headers), large)
	if Size(nil, nil, headers) > topic.Limit/4 {
		headers = nil
	}
	headers = slices.Concat(headers, []kgo.RecordHeader{
		{Key: headerTopic, Value: []byte(record.Topic)},
		{Key: headerConnector, Value: []byte(connector)},
		{Key: headerCause, Value: fmt.Appendf(nil, "%.*s", maxCause, cause)},
		{Key: headerPart, Value: make([]byte, 2*len(strconv.Itoa(len(record.Value)))+1)}, // as long as any will be
	})
	room := topic.Limit - Size(key, nil, headers)
	if room < topic.Limit/4 {
		return nil, fmt.Errorf("the dead-letter topic %s allows only %d bytes in a record; raise its max.message.bytes", topic.Name, topic.Limit)
	}

	parts := [][]byte{record.Value} // That of a tombstone stays nil.
	if len(record.Value) > room {
		parts = slices.Collect(slices.Chunk(record.Value, room))
	}
	letters := make([]kgo.Record, len(parts))
	for i, part := range parts {
		own := slices.Clone(headers)
		own[len(own)-1].Value = fmt.Appendf(nil, "%d/%d", i+1, len(parts))
		letters[i] = kgo.Record{Topic: topic.Name, Key: key, Value: part, Headers: own, Timestamp: record.Timestamp}
	}
	return letters, nil
}
