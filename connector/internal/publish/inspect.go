package publish

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/walpost/walpost/internal/cluster"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/internal/retry"
	"github.com/walpost/walpost/offsets"
)

// A topic that loses records while a session runs only ends that session. The next session finds the loss in
// [Topics.Resume], as it would after a stop, and repairs it before it writes anything else.

// Resume begins a session's ledger, and compares it with the cluster. A topic that has lost records gets a Loss.
// earlier is the ledger of the process's last session, or nil.
func (t *Topics) Resume(ctx context.Context, stored map[string]offsets.TopicState, earlier *Ledger) error {
	t.Ledger = newLedger(stored, earlier, offsets.Topic(t.cfg.Topics.Prefix))
	t.mu.Lock()
	clear(t.known) // A standby may have waited for months since it looked.
	t.mu.Unlock()
	extents, err := t.inspect(ctx, t.Ledger.States())
	if err != nil {
		return err
	}
	for _, known := range t.Ledger.States() {
		if extent := extents[known.Name]; known.Loss != "" && extent != nil {
			t.Ledger.update(known.Name, func(state *offsets.TopicState) { restart(state, extent) })
		}
	}
	if _, err := t.Offsets(ctx); err != nil {
		return err
	}
	_, err = t.Control(ctx)
	return err
}

// Losses returns the stored topics that have lost records. It changes nothing in the cluster.
func (t *Topics) Losses(ctx context.Context, stored map[string]offsets.TopicState) ([]offsets.TopicState, error) {
	t.Ledger = newLedger(stored, nil, offsets.Topic(t.cfg.Topics.Prefix))
	_, err := t.inspect(ctx, t.Ledger.States())
	return slices.DeleteFunc(t.Ledger.States(), func(state offsets.TopicState) bool { return state.Loss == "" }), err
}

// restart makes a topic's present end the place from which on the topic will be complete again.
func restart(state *offsets.TopicState, now *cluster.Extent) {
	switch {
	case state.Loss == offsets.LossDeleted:
		state.ID, state.Starts, state.Ends = "", nil, nil // until it is needed, and so created or adopted
	case now.Err != nil || now.Missing:
		clear(state.Ends)
	default:
		state.Starts, state.Ends = slices.Clone(now.Ends), slices.Clone(now.Ends)
	}
	state.BackedUp = false
}

// Watch inspects the topics every few seconds, since nothing else would notice the loss of a quiet one.
// It returns an error that ends the session once a topic has lost records, and nil when ctx ends.
func (t *Topics) Watch(ctx context.Context) error {
	// With very many partitions the wait grows, so that the cost for the brokers does not.
	const shortestWait, waitPerPartition = 3 * time.Second, 5 * time.Millisecond
	for wait := shortestWait; retry.Sleep(ctx, wait) == nil; {
		if !t.repaired.Load() {
			continue
		}
		if _, err := t.inspect(ctx, t.Ledger.States()); err != nil {
			t.log.Debug("cannot inspect the topics", "error", err) // A cluster that is down shows in the next commit.
		}
		partitions := 0
		for _, state := range t.Ledger.States() {
			// The loop still has the whole state, which a new session would not find in a trimmed offsets topic.
			rewritten := state.Name == offsets.Topic(t.cfg.Topics.Prefix) && state.Loss.IsTrim()
			if state.Loss != "" && !rewritten {
				return lossError(state.Name, state.Loss)
			}
			partitions += len(state.Ends)
		}
		wait = max(shortestWait, time.Duration(partitions)*waitPerPartition)
	}
	return nil
}

// Repaired tells [Topics.Watch] that any loss from now on is a new one.
func (t *Topics) Repaired() { t.repaired.Store(true) }

func lossError(topic string, loss offsets.Loss) error {
	return retry.Reword(ErrInterrupted, "topic %s %s; starting over to send its records again", topic, loss)
}

// inspect compares topics with the cluster, and notes their losses and their new partitions in the ledger.
// The states must have been read before the call, so that no end in them is later than the cluster's answer.
func (t *Topics) inspect(ctx context.Context, states []offsets.TopicState) (map[string]*cluster.Extent, error) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	states = slices.DeleteFunc(slices.Clone(states), func(state offsets.TopicState) bool { return state.Ends == nil })
	names := make([]string, len(states))
	for i, state := range states {
		names[i] = state.Name
	}
	extents, err := cluster.Extents(ctx, t.producer, names...)
	if err != nil {
		return nil, err
	}
	var needPolicy []string
	for _, known := range states {
		now := extents[known.Name]
		if now.Err != nil {
			continue
		}
		loss := lossOf(known, now)
		switch {
		case loss == offsets.LossDeleted, loss == offsets.LossSetBack:
			t.Ledger.update(known.Name, func(state *offsets.TopicState) { state.Loss = loss })
			continue
		case loss == offsets.LossTrimmed, known.NeedsCompaction:
			needPolicy = append(needPolicy, known.Name)
		}
		if count := int32(len(now.Ends)); count > known.Partitions {
			t.Ledger.update(known.Name, func(state *offsets.TopicState) { state.Partitions = count })
		}
	}
	described, err := kafka.DescribeTopics(ctx, t.client, needPolicy, policySetting)
	for name, topic := range described {
		if topic.Err == nil {
			t.notePolicy(name, topic.Settings[policySetting], extents[name])
		}
	}
	return extents, err
}

// notePolicy judges a topic that was trimmed, or that should be compacted, by its present cleanup.policy.
func (t *Topics) notePolicy(name, policy string, now *cluster.Extent) {
	compacted, known := strings.Contains(policy, "compact"), t.Ledger.State(name)
	if compacted && known.NeedsCompaction {
		t.Ledger.update(name, func(state *offsets.TopicState) { state.NeedsCompaction = false })
	}
	// Without compaction, retention would remove a table's rows again. So the trim counts only once compaction is back.
	if known.Loss == "" && exceeds(now.Starts, known.Starts) && (compacted || t.isOwn(name)) {
		t.Ledger.update(name, func(state *offsets.TopicState) { state.Loss = trimOf(policy) })
	}
}

func trimOf(policy string) offsets.Loss {
	if strings.Contains(policy, "delete") {
		return offsets.LossExpired
	}
	return offsets.LossTrimmed
}

// Adopt enters into the ledger those of the topics that exist and are not in it. It returns the missing ones.
func (t *Topics) Adopt(ctx context.Context, names []string) (missing []string, _ error) {
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return t.Ledger.State(name).Name != "" })
	described, err := kafka.DescribeTopics(ctx, t.client, names, policySetting)
	if err != nil {
		return nil, fmt.Errorf("reading the topics' settings: %w", err)
	}
	var topics []*Topic
	for _, name := range names {
		if topic, ok := described[name]; ok && topic.Err == nil {
			topics = append(topics, newTopic(name, topic.Settings))
		} else if isUnknown(topic.Err) {
			missing = append(missing, name)
		}
	}
	// A topic that cannot be adopted now is tried again when it is needed.
	if _, err := t.adopt(ctx, topics); err != nil {
		return nil, err
	}
	return missing, nil
}

// Expect notes that topics which are not in the ledger did exist. Those that are missing have been deleted.
func (t *Topics) Expect(ctx context.Context, names []string) error {
	missing, err := cluster.ConfirmMissing(ctx, t.client, names...)
	for _, name := range missing {
		t.Ledger.update(name, func(state *offsets.TopicState) { state.Loss = offsets.LossDeleted })
	}
	return err
}

// adopt takes topics that exist as they are now. It returns the extents, with an error for each topic that it skipped.
func (t *Topics) adopt(ctx context.Context, topics []*Topic) (map[string]*cluster.Extent, error) {
	names := make([]string, len(topics))
	for i, topic := range topics {
		names[i] = topic.Name
	}
	extents, err := cluster.Extents(ctx, t.producer, names...)
	if err != nil {
		return nil, err
	}
	topics = slices.DeleteFunc(topics, func(topic *Topic) bool {
		return extents[topic.Name].Err != nil || extents[topic.Name].Missing
	})
	keyed := map[string]*cluster.Extent{}
	for _, topic := range topics {
		if topic.Compacted && !t.isOwn(topic.Name) {
			keyed[topic.Name] = extents[topic.Name]
		}
	}
	placements, err := t.samplePlacements(ctx, keyed)
	if err != nil {
		return nil, err
	}
	for _, topic := range topics {
		now := extents[topic.Name]
		t.Ledger.update(topic.Name, func(state *offsets.TopicState) {
			enter(state, now, topic)
			if placement := placements[topic.Name]; placement != nil {
				count, consistent := placement.partitions()
				state.KeyPartitions = count
				if !consistent && state.Loss == "" {
					state.Loss = offsets.LossRepartition
				}
			}
		})
	}
	return extents, nil
}

// enter sets the state of a topic that is new to the ledger, or that was created again.
func enter(state *offsets.TopicState, now *cluster.Extent, topic *Topic) {
	state.ID, state.Starts, state.Ends = now.ID, slices.Clone(now.Starts), slices.Clone(now.Ends)
	state.Partitions, state.NeedsCompaction = int32(len(now.Ends)), topic.needsCompaction
	wasCompacted := state.Compacted
	state.Compacted = topic.Compacted || topic.needsCompaction
	if state.Compacted {
		state.KeyPartitions = state.Partitions
	} else if wasCompacted {
		state.KeyPartitions = 0
	}
}
