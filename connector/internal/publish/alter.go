package publish

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/walpost/walpost/internal/cluster"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/internal/retry"
)

// walpost changes a topic that exists only where nobody chose the setting, or where the topic is its own.

// Enlarge raises a topic's max.message.bytes for a record of the given size, if the limit is only the broker's default.
// If it succeeds it returns an error that ends the session, since the client keeps the limit that it first learned.
// It returns nil if the limit stays.
func (t *Topics) Enlarge(ctx context.Context, topic *Topic, size int) error {
	if size > cluster.LargeLimit || topic.LimitSetting != limitSetting || topic.limitIsFinal {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	larger, err := t.enlarge(ctx, topic)
	if err != nil {
		return err
	}
	if larger.Limit > topic.Limit {
		return retry.Reword(ErrInterrupted, "topic %s now takes records of %d bytes; starting over to send one of %d",
			topic.Name, larger.Limit, size)
	}
	topic.limitIsFinal = true
	return nil
}

func (t *Topics) enlarge(ctx context.Context, topic *Topic) (*Topic, error) {
	chosen, err := t.chosenSettings(ctx, topic.Name)
	if err != nil {
		return nil, err
	}
	if slices.Contains(chosen, limitSetting) {
		return t.describe(ctx, topic.Name) // Somebody may have raised it since the session began.
	}
	creation, err := t.cfg.Topics.Creation(topic.Name)
	if err != nil {
		return nil, err
	}
	if _, configured := creation.Configs[limitSetting]; configured && !t.isOwn(topic.Name) {
		return topic, nil
	}
	return t.alter(ctx, topic, cluster.TopicSpec{Name: topic.Name, Large: true})
}

// correctOwn makes the offsets or control topic compacted, and fit for large records.
func (t *Topics) correctOwn(ctx context.Context, topic *Topic, spec cluster.TopicSpec) (*Topic, error) {
	if !topic.Compacted {
		return t.alter(ctx, topic, spec)
	}
	if topic.Limit <= cluster.DefaultLimit {
		return t.enlarge(ctx, topic)
	}
	return topic, nil
}

// correctRecreated gives a topic that was deleted the settings and partitions of a new one, if a broker has created it
// again by itself. Brokers do that when any client asks for the topic, and leave every setting at its default.
func (t *Topics) correctRecreated(ctx context.Context, topic *Topic, spec cluster.TopicSpec) (*Topic, error) {
	chosen, err := t.chosenSettings(ctx, topic.Name)
	if err != nil || len(chosen) > 0 {
		return topic, err
	}
	if err := t.growEmpty(ctx, topic.Name, spec.Partitions); err != nil {
		return nil, err
	}
	if topic, err = t.alter(ctx, topic, spec); err == nil {
		topic.needsCompaction = newTopic(spec.Name, spec.Settings).Compacted && !topic.Compacted
	}
	return topic, err
}

// growEmpty adds partitions to a topic that has never had a record, if the principal may.
func (t *Topics) growEmpty(ctx context.Context, name string, partitions int32) error {
	ends, err := kafka.EndOffsets(ctx, t.producer, name)
	if err != nil || len(ends) >= int(partitions) || slices.Max(ends) > 0 {
		return err
	}
	responses, err := kadm.NewClient(t.client).UpdatePartitions(ctx, int(partitions), name)
	if err == nil {
		err = responses.Error()
	}
	if kafka.Transient(err) {
		return err
	} else if err != nil {
		t.log.Info("cannot add partitions to a topic that a broker has created", "topic", name, "error", err)
		return nil
	}
	for backoff := shortBackoff(); err != nil || len(ends) < int(partitions); {
		if !backoff.Wait(ctx) {
			return ctx.Err()
		}
		ends, err = kafka.EndOffsets(ctx, t.producer, name)
	}
	return nil
}

// alter sets a spec's settings on a topic, and describes the topic again. A refusal is logged, and is no error.
func (t *Topics) alter(ctx context.Context, topic *Topic, spec cluster.TopicSpec) (*Topic, error) {
	set, err := t.creator.Tune(ctx, spec, topic.Limit)
	switch {
	case kafka.Transient(err):
		return nil, err
	case err != nil:
		t.log.Info("cannot change a topic's settings, which needs AlterConfigs", "topic", topic.Name, "error", err)
		return topic, nil
	case len(set) == 0:
		return topic, nil
	}
	t.log.Info("changed a topic's settings", "topic", topic.Name, "settings", fmt.Sprint(set))
	// The controller answers before the brokers have the new settings.
	wanted := *topic
	wanted.take(set)
	for backoff := shortBackoff(); ; {
		altered, err := t.describe(ctx, topic.Name)
		if err != nil || altered.Compacted == wanted.Compacted && altered.maxMessage == wanted.maxMessage {
			return altered, err
		}
		if !backoff.Wait(ctx) {
			return nil, ctx.Err()
		}
	}
}

// chosenSettings names the settings that somebody has set on the topic itself.
func (t *Topics) chosenSettings(ctx context.Context, name string) ([]string, error) {
	described, err := kadm.NewClient(t.client).DescribeTopicConfigs(ctx, name)
	if err != nil {
		return nil, err
	}
	if len(described) == 0 {
		return nil, kerr.UnknownTopicOrPartition
	}
	var chosen []string
	for _, setting := range described[0].Configs {
		if setting.Source == kmsg.ConfigSourceDynamicTopicConfig {
			chosen = append(chosen, setting.Key)
		}
	}
	return chosen, described[0].Err
}
