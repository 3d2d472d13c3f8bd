package consumer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/internal/request"
)

// discovery is what is known of the cluster's topics.
type discovery struct {
	// partitions counts those of each topic that is read.
	partitions map[string]int
	// ids has the ID of each topic that is or was read, control topics included.
	ids map[string]kadm.TopicID
	// initial counts the partitions that existed at the start, and still do.
	initial map[string]int
	// connectors has the names seen in events.
	connectors    map[string]bool
	lastConnector string
	opened, due   time.Time
}

func newDiscovery() discovery {
	return discovery{
		partitions: map[string]int{}, ids: map[string]kadm.TopicID{}, connectors: map[string]bool{}, opened: time.Now(),
	}
}

// remade reports whether a topic has another ID than when it was last seen.
func (d *discovery) remade(topic kadm.TopicDetail) bool {
	if topic.ID == (kadm.TopicID{}) {
		return false
	}
	old, known := d.ids[topic.Topic]
	d.ids[topic.Topic] = topic.ID
	return known && old != topic.ID
}

// meet reports whether a connector's name is new.
func (d *discovery) meet(connector string) bool {
	known := d.connectors[connector]
	d.connectors[connector], d.lastConnector = true, connector
	return !known
}

// concerns reports whether a connector may have written a topic that is read.
func (d *discovery) concerns(connector string) bool {
	for topic := range d.partitions {
		if strings.HasPrefix(topic, connector+".") {
			return true
		}
	}
	return d.connectors[connector]
}

// reads reports whether a topic's records are wanted as events.
func (k *Kafka) reads(topic string) (bool, error) {
	if slices.Contains(k.cfg.Topics, topic) {
		return true, nil
	}
	if k.cfg.Match == nil || strings.HasPrefix(topic, "__") {
		return false, nil
	}
	return k.cfg.Match(topic)
}

// discover starts on the topics and partitions that are new.
func (k *Kafka) discover(ctx context.Context) error {
	// A pipeline that has just been started is still making its topics.
	k.topics.due = time.Now().Add(min(5*time.Second, time.Since(k.topics.opened)/10))
	cluster, err := k.admin.Metadata(ctx)
	if err != nil {
		return fmt.Errorf("listing the topics: %w", err)
	}
	counts, err := k.countPartitions(cluster.Topics)
	if err != nil {
		return err
	}
	if name := k.cfg.TransactionTopic; len(cluster.Topics[name].Partitions) > 1 {
		if err := k.checkOrder(ctx); err != nil {
			return err
		}
	}
	if k.topics.initial == nil {
		k.topics.initial = maps.Clone(counts)
		if len(counts) == 0 {
			k.cfg.Logger.Info("waiting for a topic to read")
		} else if k.assembler != nil && counts[k.cfg.TransactionTopic] == 0 {
			k.cfg.Logger.Warn("waiting for the transaction topic; the connector needs provide.transaction.metadata=true", "topic", k.cfg.TransactionTopic)
		}
	}
	if err := k.consume(ctx, counts); err != nil {
		return err
	}
	for name, topic := range cluster.Topics {
		if connector, ok := strings.CutPrefix(name, controlPrefix); ok && k.topics.concerns(connector) {
			if k.topics.remade(topic) {
				k.control.forget(name)
			}
			k.control.follow(name)
		}
		// Only a connector that writes server records has a request topic.
		if connector, ok := strings.CutPrefix(name, request.Topic("")); ok && k.topics.concerns(connector) {
			k.control.expect(envelope.ControlTopic(connector))
		}
	}
	return nil
}

// checkOrder refuses a transaction topic that has records outside partition 0, which is the only one that walpost uses.
func (k *Kafka) checkOrder(ctx context.Context) error {
	ends, err := kafka.EndOffsets(ctx, k.client, k.cfg.TransactionTopic)
	if err == nil && slices.Max(append(ends[1:], 0)) > 0 {
		return fmt.Errorf("the transaction topic %s has records in several partitions, and so no order; "+
			"create it again with one partition", k.cfg.TransactionTopic)
	}
	return err
}

// countPartitions returns how many partitions of each topic are to be read.
func (k *Kafka) countPartitions(topics kadm.TopicDetails) (map[string]int, error) {
	counts := map[string]int{}
	for name, topic := range topics {
		wanted, err := k.reads(name)
		if err != nil {
			return nil, err
		}
		if !wanted && name != k.cfg.TransactionTopic {
			continue
		}
		switch remade := k.topics.remade(topic); {
		case remade && k.cfg.Resume != nil:
			return nil, fmt.Errorf("%w: topic %s was made again", ErrPositionLost, name)
		case remade && k.topics.partitions[name] > 0: // It counts as deleted now, and as new the next time.
			k.topics.due = time.Time{}
		case name == k.cfg.TransactionTopic:
			counts[name] = 1
		default:
			counts[name] = max(len(topic.Partitions), k.topics.partitions[name])
		}
	}
	return counts, nil
}

func (k *Kafka) consume(ctx context.Context, counts map[string]int) error {
	var grown []string
	added := map[string]map[int32]kgo.Offset{}
	for name, count := range counts {
		if count > k.topics.partitions[name] {
			grown, added[name] = append(grown, name), map[int32]kgo.Offset{}
			for number := k.topics.partitions[name]; number < count; number++ {
				added[name][int32(number)] = kgo.NewOffset().AtStart()
			}
		}
	}
	for name := range k.topics.partitions {
		if counts[name] == 0 { // If it is made again, the client must take it for a new one.
			k.cfg.Logger.Warn("a topic has been deleted", "topic", name)
			k.client.PurgeTopicsFromConsuming(name)
			k.mu.Lock()
			delete(k.topics.initial, name)
			k.mu.Unlock()
			k.continuity.forget(func(id partitionID) bool { return id.topic == name })
		}
	}
	if k.cfg.Group != "" {
		k.client.AddConsumeTopics(grown...) // which also makes the client look for their partitions
	} else if len(grown) > 0 {
		if err := k.assign(ctx, added); err != nil {
			return err
		}
		k.client.AddConsumePartitions(added)
	}
	k.topics.partitions = counts
	return nil
}
