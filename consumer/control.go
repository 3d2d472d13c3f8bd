package consumer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/envelope"
)

var controlPrefix = envelope.ControlTopic("")

// control follows the control topics of the connectors whose events are read.
type control struct {
	client *kgo.Client
	next   map[string]int64 // by topic
}

func (c *control) follow(topic string) {
	if _, following := c.next[topic]; !following {
		c.next[topic] = 0
		c.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: {0: kgo.NewOffset().AtStart()}})
	}
}

// catchUp gives each the control records that had been written when it was called. Those cover every event
// fetched before: a control record is written no later than its events, though it may become visible later.
func (c *control) catchUp(ctx context.Context, waiting func(topic string), each func(*kgo.Record) error) error {
	if len(c.next) == 0 {
		return nil
	}
	ends, err := kadm.NewClient(c.client).ListEndOffsets(ctx, slices.Collect(maps.Keys(c.next))...)
	if err != nil {
		return fmt.Errorf("listing the offsets of the control topics: %w", err)
	}
	for topic := range c.next {
		end, found := ends.Lookup(topic, 0)
		if !found || errors.Is(end.Err, kerr.UnknownTopicOrPartition) || end.Err == nil && end.Offset < c.next[topic] {
			// It was deleted. If it is made again, it is followed from its new start.
			delete(c.next, topic)
			c.client.PurgeTopicsFromConsuming(topic)
			continue
		}
		if end.Err != nil {
			return fmt.Errorf("listing the offsets of topic %s: %w", topic, end.Err)
		}
		for c.next[topic] < end.Offset {
			if idle, err := c.poll(ctx, each); err != nil {
				return err
			} else if idle {
				waiting(topic)
			}
		}
	}
	return nil
}

func (c *control) poll(ctx context.Context, each func(*kgo.Record) error) (idle bool, _ error) {
	const patience = 10 * time.Second
	wait, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	fetches := c.client.PollFetches(wait)
	for record := range fetches.RecordsAll() {
		c.next[record.Topic] = record.Offset + 1
		if !record.Attrs.IsControl() {
			if err := each(record); err != nil {
				return false, fmt.Errorf("%s: %w", partitionID{record.Topic, 0}.at(record.Offset), err)
			}
		}
	}
	if err := fetches.Err(); ctx.Err() != nil || err != nil && wait.Err() == nil {
		return false, fmt.Errorf("reading the control topics: %w", errors.Join(ctx.Err(), err))
	}
	return fetches.NumRecords() == 0, nil
}

// readControl passes on a control record, if it speaks of a topic that is read.
func readControl(value []byte, decoder *envelope.Decoder, reads func(string) (bool, error), news *Batch) error {
	if value == nil {
		return nil
	}
	var c envelope.Control
	if err := json.Unmarshal(value, &c); err != nil {
		return fmt.Errorf("not a control record: %w", err)
	}
	if c.Format > envelope.ControlFormat {
		return fmt.Errorf("a control record has format %d, and this release reads up to %d; upgrade it", c.Format, envelope.ControlFormat)
	}
	switch {
	case c.Table != nil:
		wanted, err := reads(c.Table.Topic)
		if wanted {
			decoder.Describe(c.Table)
			news.Tables = append(news.Tables, c.Table)
		}
		return err
	case c.Floor != nil:
		wanted, err := reads(c.Floor.Topic)
		if wanted {
			news.Floors = append(news.Floors, *c.Floor)
		}
		return err
	case c.Canary != nil:
		superseded := func(other envelope.Canary) bool { return other.Connector == c.Canary.Connector }
		news.Canaries = append(slices.DeleteFunc(news.Canaries, superseded), *c.Canary)
		return nil
	default:
		return nil
	}
}
