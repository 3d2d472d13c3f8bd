package publish

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/cluster"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/retry"
	"github.com/walpost/walpost/offsets"
)

const (
	// defaultLimit is Kafka's default for max.message.bytes.
	defaultLimit = 1048588
	// highestLimit leaves room in a request of the size that brokers accept by default.
	highestLimit = 96 << 20
	// framing is more than a record batch adds to one record's key, value and headers.
	framing = 128

	adminTimeout = time.Minute
	day          = 24 * time.Hour
)

// Topic is a topic that exists.
type Topic struct {
	Name      string
	Compacted bool
	// Created is set if this process made it, and so knows that it has nothing from before.
	Created bool
	// Limit is its max.message.bytes.
	Limit int
}

// Size returns what Limit must be for a record to fit.
func Size(key, value []byte, headers []kgo.RecordHeader) int {
	const lengths = 8
	size := framing + len(key) + len(value)
	for i := range headers {
		size += len(headers[i].Key) + len(headers[i].Value) + lengths
	}
	return size
}

// Topics finds topics, and creates those that are missing.
type Topics struct {
	cfg     *config.Source
	log     *slog.Logger
	client  *kgo.Client
	creator *cluster.Creator

	mu    sync.Mutex // the client asks for limits from its own goroutines
	known map[string]*Topic
	// surveyed has those that existed when [Topics.Survey] asked, and have not been needed yet.
	surveyed map[string]*Topic

	rehearsal *Rehearsal // if set, no topic is created
}

// Table returns the topic for a table with a key. A new one is compacted if unique says that no two rows share that.
func (t *Topics) Table(ctx context.Context, name string, unique bool) (*Topic, error) {
	if !unique {
		return t.Log(ctx, name)
	}
	// Tombstones outlast a consumer's bad week, and one that is a day behind still sees every change.
	return t.forUser(ctx, name, map[string]string{
		"cleanup.policy": "compact", "delete.retention.ms": millis(7 * day), "min.compaction.lag.ms": millis(day),
	})
}

// Log returns a topic whose records do not replace one another.
func (t *Topics) Log(ctx context.Context, name string) (*Topic, error) {
	return t.forUser(ctx, name, map[string]string{"cleanup.policy": "delete"})
}

// Keyless returns the topic for a table without a key. Compacted, it would refuse every record.
func (t *Topics) Keyless(ctx context.Context, name string) (*Topic, error) {
	return t.ensure(ctx, name, neverCompact)
}

func neverCompact(wish *config.TopicCreation) {
	wish.Configs = merged(wish.Configs, map[string]string{"cleanup.policy": "delete"})
}

// Transactions returns the transaction topic, whose order only one partition can keep.
func (t *Topics) Transactions(ctx context.Context, name string) (*Topic, error) {
	return t.ensure(ctx, name, func(wish *config.TopicCreation) {
		wish.Partitions = 1
		neverCompact(wish)
	})
}

// DeadLetters returns the dead-letter topic. One partition keeps its records in the order of their changes.
func (t *Topics) DeadLetters(ctx context.Context) (*Topic, error) {
	return t.ensure(ctx, t.cfg.Events.DeadLetters, func(wish *config.TopicCreation) {
		if wish.Partitions = 1; t.cfg.Events.DeadLettersReplicas > 0 {
			wish.ReplicationFactor = t.cfg.Events.DeadLettersReplicas
		}
		neverCompact(wish)
	})
}

// Control returns the control topic.
func (t *Topics) Control(ctx context.Context) (*Topic, error) {
	return t.own(ctx, envelope.ControlTopic(t.cfg.Topics.Prefix), map[string]string{"min.compaction.lag.ms": millis(day), "segment.ms": millis(day)})
}

// Offsets returns the offsets topic. Its segments are small, since every start reads what is not yet compacted.
func (t *Topics) Offsets(ctx context.Context) (*Topic, error) {
	return t.own(ctx, offsets.Topic(t.cfg.Topics.Prefix), map[string]string{"segment.bytes": strconv.Itoa(16 << 20)})
}

// Existing returns a topic that is not ours to create.
func (t *Topics) Existing(ctx context.Context, name string) (*Topic, error) {
	return t.ensure(ctx, name, nil)
}

func (t *Topics) own(ctx context.Context, name string, configs map[string]string) (*Topic, error) {
	topic, err := t.ensure(ctx, name, func(wish *config.TopicCreation) {
		wish.Partitions, wish.Configs = 1, merged(configs, map[string]string{"cleanup.policy": "compact"})
	})
	if err == nil && !topic.Compacted {
		t.log.Warn("retention will delete what walpost keeps in this topic; set its cleanup.policy to compact", "topic", name)
	}
	return topic, err
}

func (t *Topics) forUser(ctx context.Context, name string, defaults map[string]string) (*Topic, error) {
	return t.ensure(ctx, name, func(wish *config.TopicCreation) {
		if _, ok := wish.Configs["max.compaction.lag.ms"]; ok {
			delete(defaults, "min.compaction.lag.ms") // which must not be above it
		}
		if defaults["cleanup.policy"] == "delete" && strings.Contains(wish.Configs["cleanup.policy"], "compact") {
			t.log.Warn("topic.creation.* asks for compaction of a topic whose keys are not unique, which drops all but the last record of each", "topic", name)
		}
		wish.Configs = merged(defaults, wish.Configs)
	})
}

// ensure describes a topic. If it is missing it is first created, as adjust makes of the user's wishes.
func (t *Topics) ensure(ctx context.Context, name string, adjust func(*config.TopicCreation)) (*Topic, error) {
	if topic := t.lookup(name); topic != nil {
		return topic, nil
	}
	if t.rehearsal != nil {
		return t.rehearsal.note(name, adjust)
	}
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	topic, err := t.takeSurveyed(name), error(nil)
	if topic == nil {
		topic, err = t.describe(ctx, name)
	}
	if errors.Is(err, kerr.UnknownTopicOrPartition) && adjust != nil {
		topic, err = t.create(ctx, name, adjust)
	}
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return nil, fmt.Errorf("topic %s: %w. Allow this principal DescribeConfigs and Write on it, and Create unless you create it yourself", name, err)
	} else if err != nil {
		return nil, fmt.Errorf("topic %s: %w", name, err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.known[name] = topic
	return topic, nil
}

func (t *Topics) create(ctx context.Context, name string, adjust func(*config.TopicCreation)) (*Topic, error) {
	wish, err := t.cfg.Topics.Creation(name)
	if err != nil {
		return nil, err
	}
	adjust(&wish)
	configs := map[string]*string{}
	for key, value := range wish.Configs {
		configs[key] = &value
	}
	response, err := kadm.NewClient(t.client).CreateTopic(ctx, wish.Partitions, wish.ReplicationFactor, configs, name)
	if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		return nil, fmt.Errorf("creating it, as topic.creation.* says: %w %s", err, response.ErrMessage)
	}
	created := err == nil
	if created {
		t.log.Info("created topic", "topic", name, "partitions", response.NumPartitions, "cleanup.policy", wish.Configs["cleanup.policy"])
	}
	for backoff := (retry.Backoff{Min: 2 * time.Millisecond, Max: time.Second}); ; {
		topic, err := t.describe(ctx, name)
		if err == nil {
			topic.Created = created
		}
		if !errors.Is(err, kerr.UnknownTopicOrPartition) || !backoff.Wait(ctx) {
			return topic, err
		}
	}
}

// Names returns the topics that have been asked for.
func (t *Topics) Names() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Keys(t.known))
}

func (t *Topics) lookup(name string) *Topic {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.known[name]
}

// batchLimit tells the client how large a topic's record batches may be.
func (t *Topics) batchLimit(name string) int32 {
	const lowest = 512 // that the client accepts
	if topic := t.lookup(name); topic != nil {
		return int32(max(topic.Limit, lowest))
	}
	return defaultLimit
}

func merged(base, over map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, base)
	maps.Copy(all, over)
	return all
}

func millis(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }
