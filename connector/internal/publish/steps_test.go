package publish

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestStepEndsWhenATopicHasUsedItsBudget(t *testing.T) {
	budgets := map[string]int{"a": 10, "b": 100}
	s := steps{budget: func(topic string) int { return budgets[topic] }}
	record := func(topic string, size int) kgo.Record { return kgo.Record{Topic: topic, Value: make([]byte, size)} }
	records := []kgo.Record{
		record("a", 6), record("b", 50), record("a", 6), record("b", 40),
		record("a", 500), record("b", 40),
		record("a", 1),
	}
	var got []int
	for len(records) > 0 {
		n := s.next(records)
		got, records = append(got, n), records[n:]
	}
	if want := []int{4, 2, 1}; !slices.Equal(got, want) {
		t.Errorf("got steps of %v records, want %v", got, want)
	}
}
