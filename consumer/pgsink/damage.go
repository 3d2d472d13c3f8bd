package pgsink

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/walpost/walpost/consumer"
	"github.com/walpost/walpost/internal/cluster"
	"github.com/walpost/walpost/internal/kafka"
)

// damage is a reason why a partition does not continue, from a stored position, all that the sink has yet to apply.
type damage struct {
	kind  damageKind
	cause string
}

type damageKind int

const (
	undamaged damageKind = iota
	remade               // The topic has another ID.
	setBack              // The partition was restored from an older copy.
	trimmed              // Retention has removed records that the sink has not read.
	expired              // Compaction may have removed tombstones that the sink has not read.
)

// topicFacts is what the brokers say of some topics.
type topicFacts struct {
	extents map[string]*cluster.Extent
	// tombstones is how long each compacted topic keeps one, at the least.
	tombstones map[string]time.Duration
	// contradicted has the partitions whose witnesses have been found to differ.
	contradicted map[partition]bool
}

// span returns a partition's first offset and its end, if those are known.
func (f topicFacts) span(id partition) (start, end int64, known bool) {
	extent := f.extents[id.topic]
	if extent == nil || extent.Err != nil || int(id.number) >= len(extent.Ends) {
		return 0, 0, false
	}
	return extent.Starts[id.number], extent.Ends[id.number], true
}

// assess compares a stored position with its partition. It does no I/O.
// Slack is how much the position's age may overstate the time that its next record has been waiting.
func (f topicFacts) assess(row storedPosition, slack time.Duration) damage {
	start, end, known := f.span(row.partition)
	if !known {
		return damage{}
	}
	where, read := fmt.Sprintf("topic %s, partition %d", row.topic, row.number), max(row.next, row.reached)
	kept, compacted := f.tombstones[row.topic]
	switch id := f.extents[row.topic].ID; {
	case id != "" && row.topicID != "" && id != row.topicID:
		return damage{remade, fmt.Sprintf("topic %s is not the one that the sink has read: "+
			"the topic was made again, or this is another cluster", row.topic)}
	case read > end || f.contradicted[row.partition]:
		return damage{setBack, fmt.Sprintf("%s, no longer has the records that the sink has read up to offset %d: "+
			"it was restored from an older copy", where, read)}
	case read < start:
		return damage{trimmed, fmt.Sprintf("%s, begins at offset %d, and the sink has read only up to %d: "+
			"retention has removed changes", where, start, read)}
	case compacted && read > 0 && read < end && row.age-slack > kept:
		return damage{expired, fmt.Sprintf("the sink is %s behind in %s, which keeps tombstones for %s, "+
			"so it may have missed deletes", row.age.Round(time.Second), where, kept)}
	}
	return damage{}
}

// assess is [topicFacts.assess] for any of the sink's topics. The transaction topic says only in which order to apply
// events, so it is read from wherever it begins.
func (p *positions) assess(row storedPosition, facts topicFacts, slack time.Duration) damage {
	d := facts.assess(row, slack)
	if row.topic == p.cfg.TransactionTopic && (d.kind == expired || d.kind == trimmed && row.next < 0) {
		return damage{}
	}
	return d
}

// defaultTombstones is Kafka's own default for delete.retention.ms.
const defaultTombstones = 24 * time.Hour

func (p *positions) describe(ctx context.Context, topics []string) (topicFacts, error) {
	facts := topicFacts{tombstones: map[string]time.Duration{}, contradicted: map[partition]bool{}}
	var err error
	if facts.extents, err = cluster.Extents(ctx, p.client, topics...); err != nil {
		return facts, err
	}
	configs, err := kafka.DescribeTopics(ctx, p.client, topics,
		"cleanup.policy", "delete.retention.ms", "min.compaction.lag.ms")
	if kafka.Transient(err) || ctx.Err() != nil {
		return facts, fmt.Errorf("describing the topics: %w", err)
	}
	for _, name := range topics {
		topic := configs[name]
		// In floats, since "for ever" is written as the greatest long.
		retention, parseErr := strconv.ParseFloat(topic.Settings["delete.retention.ms"], 64)
		lag, _ := strconv.ParseFloat(topic.Settings["min.compaction.lag.ms"], 64)
		switch policy, told := topic.Settings["cleanup.policy"]; {
		case facts.extents[name].Missing, kafka.Transient(topic.Err), told && !strings.Contains(policy, "compact"):
		case parseErr == nil:
			facts.tombstones[name] = time.Duration(min((retention+lag)*1e6, 1<<62))
		default:
			facts.tombstones[name] = defaultTombstones
			p.warnOfConfigs.Do(func() {
				p.log.Warn("cannot tell how long tombstones are kept, and so assuming one day; "+
					"the sink needs DescribeConfigs on its topics", "topic", name)
			})
		}
	}
	return facts, nil
}

// compareWitnesses adds to facts the partitions that no longer have the records that the rows remember.
func (p *positions) compareWitnesses(ctx context.Context, rows []storedPosition, facts topicFacts) error {
	var witnesses []consumer.Witness
	for _, row := range rows {
		if _, _, known := facts.span(row.partition); known && row.witness.Offset >= 0 {
			witnesses = append(witnesses, row.witness)
		}
	}
	contradicted, err := consumer.Contradicted(ctx, p.client, witnesses)
	for _, w := range contradicted {
		facts.contradicted[partitionOf(w.Position)] = true
	}
	return err
}

// examine is [positions.describe] and [positions.compareWitnesses] for some rows.
func (p *positions) examine(ctx context.Context, rows []storedPosition) (topicFacts, error) {
	facts, err := p.describe(ctx, topicsOf(rows))
	if err != nil {
		return facts, err
	}
	return facts, p.compareWitnesses(ctx, rows, facts)
}

// require fails unless the partition could be described. The error is transient unless a right is missing.
func (f topicFacts) require(id partition) error {
	if _, _, known := f.span(id); known {
		return nil
	}
	err := f.extents[id.topic].Err
	if err == nil {
		err = kerr.UnknownTopicOrPartition
	}
	return fmt.Errorf("describing topic %s, partition %d: %w", id.topic, id.number, err)
}

func topicsOf(rows []storedPosition) []string {
	topics := map[string]bool{}
	for _, row := range rows {
		topics[row.topic] = true
	}
	return slices.Sorted(maps.Keys(topics))
}
