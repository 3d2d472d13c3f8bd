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
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/cluster"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/internal/retry"
	"github.com/walpost/walpost/offsets"
)

const (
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
	// Limit is the size of the largest record that it takes, and LimitSetting names the setting that decides that.
	Limit        int
	LimitSetting string

	maxMessage int
	// limitIsFinal is set once [Topics.Enlarge] has failed to raise the limit.
	limitIsFinal bool
	// needsCompaction is set if the topic should be compacted, and could not be altered.
	needsCompaction bool
	// keyPartitions is how many partitions its keys are hashed over. Zero means all.
	keyPartitions int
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
	// Ledger is replaced by [Topics.Resume]. It is nil in a rehearsal.
	Ledger *Ledger
	// repaired is set once the session has dealt with the losses that it found at its start.
	repaired atomic.Bool

	cfg *config.Source
	log *slog.Logger
	// client administers topics. producer writes to them, and so may describe their partitions.
	client, producer *kgo.Client
	creator          *cluster.Creator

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
	return t.ensure(ctx, name, func(spec *cluster.TopicSpec) {
		spec.Settings = merged(map[string]string{policySetting: "compact"}, spec.Settings)
		// Tombstones outlast a consumer's bad week, and one that is a day behind still sees every change.
		spec.Tuning = map[string]string{"delete.retention.ms": millis(7 * day), "min.compaction.lag.ms": millis(day)}
		if _, ok := spec.Settings["max.compaction.lag.ms"]; ok {
			delete(spec.Tuning, "min.compaction.lag.ms") // which must not be above it
		}
	})
}

// Log returns a topic whose records do not replace one another.
func (t *Topics) Log(ctx context.Context, name string) (*Topic, error) {
	return t.ensure(ctx, name, func(spec *cluster.TopicSpec) {
		if strings.Contains(spec.Settings[policySetting], "compact") {
			t.log.Warn("topic.creation.* asks for compaction of a topic whose keys are not unique, "+
				"which drops all but the last record of each", "topic", name)
		}
		spec.Settings = merged(map[string]string{policySetting: "delete"}, spec.Settings)
	})
}

// Keyless returns the topic for a table without a key. Compacted, it would refuse every record.
func (t *Topics) Keyless(ctx context.Context, name string) (*Topic, error) {
	return t.ensure(ctx, name, neverCompact)
}

func neverCompact(spec *cluster.TopicSpec) {
	spec.Settings = merged(spec.Settings, map[string]string{policySetting: "delete"})
}

// Transactions returns the transaction topic, whose order only one partition can keep. The records go to the first
// partition, unless another already has some.
func (t *Topics) Transactions(ctx context.Context, name string) (*Topic, error) {
	topic, err := t.ensure(ctx, name, func(spec *cluster.TopicSpec) {
		spec.Partitions = 1
		neverCompact(spec)
	})
	state := t.Ledger.State(name)
	ordered := len(state.Ends) > 0 && !exceeds(state.Ends[1:], nil)
	// Transforms may send the boundaries to a topic that has other records too.
	if err == nil && ordered && state.KeyPartitions == 0 && name == t.cfg.Topics.Transaction {
		t.Ledger.update(name, func(state *offsets.TopicState) { state.KeyPartitions = 1 })
		t.mu.Lock()
		defer t.mu.Unlock()
		topic.keyPartitions = 1
	}
	return topic, err
}

// DeadLetters returns the dead-letter topic. One partition keeps its records in the order of their changes.
func (t *Topics) DeadLetters(ctx context.Context) (*Topic, error) {
	return t.ensure(ctx, t.cfg.Events.DeadLetters, func(spec *cluster.TopicSpec) {
		spec.Partitions = 1
		if t.cfg.Events.DeadLettersReplicas > 0 {
			spec.Replicas = t.cfg.Events.DeadLettersReplicas
		}
		neverCompact(spec)
	})
}

// Control returns the control topic.
func (t *Topics) Control(ctx context.Context) (*Topic, error) {
	tuning := map[string]string{"min.compaction.lag.ms": millis(day), "segment.ms": millis(day)}
	return t.own(ctx, envelope.ControlTopic(t.cfg.Topics.Prefix), tuning)
}

// Offsets returns the offsets topic. Its segments are small, since every start reads what is not yet compacted.
func (t *Topics) Offsets(ctx context.Context) (*Topic, error) {
	return t.own(ctx, offsets.Topic(t.cfg.Topics.Prefix), map[string]string{segmentSetting: strconv.Itoa(16 << 20)})
}

// Existing returns a topic that is not ours to create.
func (t *Topics) Existing(ctx context.Context, name string) (*Topic, error) {
	return t.ensure(ctx, name, nil)
}

func (t *Topics) own(ctx context.Context, name string, tuning map[string]string) (*Topic, error) {
	if topic := t.lookup(name); topic != nil {
		return topic, nil
	}
	topic, err := t.ensure(ctx, name, func(spec *cluster.TopicSpec) {
		spec.Partitions, spec.Settings, spec.Tuning = 1, map[string]string{policySetting: "compact"}, tuning
	})
	if err == nil && !topic.Compacted {
		t.log.Warn("retention will delete what walpost keeps in this topic; set its cleanup.policy to compact", "topic", name)
	}
	return topic, err
}

// isOwn reports whether a topic is the offsets topic or the control topic.
func (t *Topics) isOwn(name string) bool {
	return name == offsets.Topic(t.cfg.Topics.Prefix) || name == envelope.ControlTopic(t.cfg.Topics.Prefix)
}

// spec returns what adjust makes of topic.creation.* for a topic.
func (t *Topics) spec(name string, adjust func(*cluster.TopicSpec)) (cluster.TopicSpec, error) {
	creation, err := t.cfg.Topics.Creation(name)
	spec := cluster.TopicSpec{
		Name: name, Partitions: creation.Partitions, Replicas: creation.ReplicationFactor,
		Settings: creation.Configs, Large: true,
	}
	// A topic that was deleted comes back with the partitions that somebody had given it.
	before := t.Ledger.State(name)
	grown := before.Compacted && before.Partitions > before.KeyPartitions
	if grown || spec.Partitions < 0 && before.Partitions > 0 {
		spec.Partitions = max(spec.Partitions, before.Partitions)
	}
	if adjust != nil {
		adjust(&spec)
	}
	return spec, err
}

// ensure describes a topic, and enters it into the ledger. A missing topic is first created, as adjust makes of
// topic.creation.*. Without adjust the topic is only described.
func (t *Topics) ensure(ctx context.Context, name string, adjust func(*cluster.TopicSpec)) (*Topic, error) {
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
	if isUnknown(err) && adjust != nil {
		topic, err = t.create(ctx, name, adjust)
	} else if isUnknown(err) {
		topic, err = t.describeConfirmed(ctx, name)
	}
	if err == nil && adjust != nil && !topic.Created {
		topic, err = t.takeOver(ctx, topic, adjust)
	}
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return nil, fmt.Errorf("topic %s: %w. Allow this principal DescribeConfigs and Write on it, and Create unless you create it yourself", name, err)
	} else if err != nil {
		return nil, fmt.Errorf("topic %s: %w", name, err)
	}
	topic.keyPartitions = int(t.Ledger.State(name).KeyPartitions)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.known[name] = topic
	return topic, nil
}

func isUnknown(err error) bool { return errors.Is(err, kerr.UnknownTopicOrPartition) }

func (t *Topics) create(ctx context.Context, name string, adjust func(*cluster.TopicSpec)) (*Topic, error) {
	spec, err := t.spec(name, adjust)
	if err != nil {
		return nil, err
	}
	response, err := t.creator.Create(ctx, spec)
	if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		// A principal without the right to create a topic is refused even if the topic exists.
		if topic, err := t.describeConfirmed(ctx, name); err == nil {
			return topic, nil
		}
		return nil, fmt.Errorf("creating it: %w. Change topic.creation.* to suit the cluster, "+
			"or create the topic yourself with cleanup.policy=%s", err, spec.Settings[policySetting])
	}
	created := err == nil
	if created {
		t.log.Info("created topic", "topic", name, "partitions", response.NumPartitions,
			"cleanup.policy", spec.Settings[policySetting])
	}
	topic, err := t.describe(ctx, name)
	for backoff := shortBackoff(); isUnknown(err) && backoff.Wait(ctx); {
		topic, err = t.describe(ctx, name)
	}
	if err != nil || !created {
		return topic, err
	}
	topic.Created = true
	if t.Ledger.State(name).Ends != nil { // The topic was deleted after it was last inspected.
		t.Ledger.update(name, func(state *offsets.TopicState) { state.Loss = offsets.LossDeleted })
		return nil, lossError(name, offsets.LossDeleted)
	}
	if response.NumPartitions <= 0 { // An old broker does not say.
		return topic, t.adoptOne(ctx, topic)
	}
	empty := make([]int64, response.NumPartitions)
	extent := &cluster.Extent{ID: cluster.TopicID(response.ID), Starts: empty, Ends: empty}
	t.Ledger.update(name, func(state *offsets.TopicState) { enter(state, extent, topic) })
	return topic, nil
}

// takeOver prepares a topic that this session did not create.
func (t *Topics) takeOver(ctx context.Context, topic *Topic, adjust func(*cluster.TopicSpec)) (*Topic, error) {
	state, own := t.Ledger.State(topic.Name), t.isOwn(topic.Name)
	if own || state.Loss == offsets.LossDeleted && state.Ends == nil {
		spec, err := t.spec(topic.Name, adjust)
		if err == nil && own {
			topic, err = t.correctOwn(ctx, topic, spec)
		} else if err == nil {
			topic, err = t.correctRecreated(ctx, topic, spec)
		}
		if err != nil {
			return nil, err
		}
		topic.needsCompaction = topic.needsCompaction || own && !topic.Compacted
	}
	if state.Ends == nil || topic.Compacted && !state.Compacted {
		return topic, t.adoptOne(ctx, topic)
	}
	return topic, nil
}

// adoptOne waits until a topic can be adopted, which a new one cannot before its partitions have leaders.
func (t *Topics) adoptOne(ctx context.Context, topic *Topic) error {
	for backoff := shortBackoff(); ; {
		extents, err := t.adopt(ctx, []*Topic{topic})
		if err != nil {
			return err
		}
		extent := extents[topic.Name]
		if extent.Missing {
			return kerr.UnknownTopicOrPartition
		}
		if !kafka.Transient(extent.Err) || !backoff.Wait(ctx) {
			return extent.Err
		}
	}
}

// shortBackoff is for waiting until the brokers have what the controller has done.
func shortBackoff() retry.Backoff { return retry.Backoff{Min: 2 * time.Millisecond, Max: time.Second} }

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
	return cluster.DefaultLimit
}

func merged(base, over map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, base)
	maps.Copy(all, over)
	return all
}

func millis(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }
