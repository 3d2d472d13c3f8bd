package consumer

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// discovery is what is known of the cluster's topics.
type discovery struct {
	// partitions counts those of each topic that is read.
	partitions map[string]int
	// initial has the topics that existed at the start.
	initial map[string]bool
	// connectors has the names seen in events.
	connectors    map[string]bool
	lastConnector string
	opened, due   time.Time
}

func newDiscovery() discovery {
	return discovery{partitions: map[string]int{}, connectors: map[string]bool{}, opened: time.Now()}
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
	counts := map[string]int{}
	for name, topic := range cluster.Topics {
		wanted, err := k.reads(name)
		if err != nil {
			return err
		}
		if wanted || name == k.cfg.TransactionTopic {
			counts[name] = max(len(topic.Partitions), k.topics.partitions[name])
		}
	}
	if n := counts[k.cfg.TransactionTopic]; n > 1 {
		return fmt.Errorf("the transaction topic %s has %d partitions, and so no order; it must have one", k.cfg.TransactionTopic, n)
	}
	if k.topics.initial == nil {
		k.topics.initial = map[string]bool{}
		for name := range counts {
			k.topics.initial[name] = true
		}
		if len(counts) == 0 {
			k.cfg.Logger.Info("waiting for a topic to read")
		} else if k.assembler != nil && counts[k.cfg.TransactionTopic] == 0 {
			k.cfg.Logger.Warn("waiting for the transaction topic; the connector needs provide.transaction.metadata=true", "topic", k.cfg.TransactionTopic)
		}
	}
	if err := k.consume(ctx, counts); err != nil {
		return err
	}
	for name := range cluster.Topics {
		if connector, ok := strings.CutPrefix(name, controlPrefix); ok && k.topics.concerns(connector) {
			k.control.follow(name)
		}
	}
	return nil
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
