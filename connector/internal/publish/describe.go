package publish

import (
	"context"
	"strconv"
	"strings"

	"github.com/walpost/walpost/internal/kafka"
)

// The settings that a [Topic] has.
const policySetting, limitSetting = "cleanup.policy", "max.message.bytes"

// Survey describes many topics in a few requests, so that each table's first change need not wait for one of its own.
// A topic that is missing or cannot be described is left for the time that it is needed.
func (t *Topics) Survey(ctx context.Context, names []string) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	all, _ := kafka.DescribeTopics(ctx, t.client, names, policySetting, limitSetting)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.surveyed = map[string]*Topic{}
	for name, described := range all {
		if described.Err == nil {
			t.surveyed[name] = newTopic(name, described.Settings)
		}
	}
}

func (t *Topics) takeSurveyed(name string) *Topic {
	t.mu.Lock()
	defer t.mu.Unlock()
	topic := t.surveyed[name]
	delete(t.surveyed, name)
	return topic
}

func (t *Topics) describe(ctx context.Context, name string) (*Topic, error) {
	settings, err := kafka.DescribeTopic(ctx, t.client, name, policySetting, limitSetting)
	return newTopic(name, settings), err
}

func newTopic(name string, settings map[string]string) *Topic {
	topic := &Topic{Name: name, Limit: defaultLimit}
	topic.take(settings)
	return topic
}

// take sets what is among a topic's settings.
func (t *Topic) take(settings map[string]string) {
	if policy, ok := settings[policySetting]; ok {
		t.Compacted = strings.Contains(policy, "compact")
	}
	if limit, err := strconv.Atoi(settings[limitSetting]); err == nil {
		t.Limit = min(limit, highestLimit)
	}
}
