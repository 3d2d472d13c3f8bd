package publish

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/walpost/walpost/internal/cluster"
	"github.com/walpost/walpost/internal/kafka"
)

// The settings that a [Topic] has.
const policySetting, limitSetting, segmentSetting = "cleanup.policy", cluster.LimitSetting, "segment.bytes"

// Survey describes many topics in a few requests, so that each table's first change need not wait for one of its own.
// A topic that is missing or cannot be described is left for the time that it is needed.
func (t *Topics) Survey(ctx context.Context, names []string) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	all, _ := kafka.DescribeTopics(ctx, t.client, names, policySetting, limitSetting, segmentSetting)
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

// describe takes one broker's word that a topic is missing, since creating the topic would show otherwise.
func (t *Topics) describe(ctx context.Context, name string) (*Topic, error) {
	all, err := kafka.DescribeTopics(ctx, t.client, []string{name}, policySetting, limitSetting, segmentSetting)
	described, answered := all[name]
	if err == nil && !answered {
		err = kerr.UnknownTopicOrPartition
	}
	return newTopic(name, described.Settings), cmp.Or(err, described.Err)
}

// describeConfirmed reports a topic as unknown only if it is confirmed to be missing.
func (t *Topics) describeConfirmed(ctx context.Context, name string) (*Topic, error) {
	return cluster.RetryUnknown(ctx, t.client, name, func() (*Topic, error) { return t.describe(ctx, name) })
}

func newTopic(name string, settings map[string]string) *Topic {
	topic := &Topic{Name: name, maxMessage: cluster.DefaultLimit}
	topic.take(settings)
	return topic
}

// take sets what is among a topic's settings.
func (t *Topic) take(settings map[string]string) {
	if policy, ok := settings[policySetting]; ok {
		t.Compacted = strings.Contains(policy, "compact")
	}
	if limit, err := strconv.Atoi(settings[limitSetting]); err == nil {
		t.maxMessage = limit
	}
	t.Limit, t.LimitSetting = min(t.maxMessage, highestLimit), limitSetting
	// A broker also refuses a batch of records that is larger than a segment.
	if segment, err := strconv.Atoi(settings[segmentSetting]); err == nil && segment < t.Limit {
		t.Limit, t.LimitSetting = segment, segmentSetting
	}
}
