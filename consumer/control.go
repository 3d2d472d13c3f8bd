package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/internal/retry"
)

var controlPrefix = envelope.ControlTopic("")

// control follows the control topics of the connectors whose events are read. A control topic that was made again,
// set back or trimmed is read again from its start: its connector sends again what the topic has lost.
type control struct {
	client     *kgo.Client
	next       map[string]int64 // by topic
	continuity *continuity
	// complete has the control topics whose connectors are known to write a server record. An entry is true if the
	// topic has one. A connector writes that record only after it has sent again what the topic had lost.
	complete map[string]bool
}

// expect says that a control topic is to have a server record.
func (c *control) expect(topic string) {
	if _, known := c.complete[topic]; !known {
		c.complete[topic] = false
	}
}

// incomplete returns a control topic that is missing or is being filled again, if there is any.
func (c *control) incomplete() string {
	for topic, complete := range c.complete {
		if !complete {
			return topic
		}
	}
	return ""
}

func (c *control) follow(topic string) {
	if _, following := c.next[topic]; !following {
		c.next[topic] = 0
		c.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: {0: kgo.NewOffset().AtStart()}})
	}
}

func (c *control) forget(topic string) {
	if c.complete[topic] {
		c.complete[topic] = false
	}
	delete(c.next, topic)
	c.client.PurgeTopicsFromConsuming(topic)
	c.continuity.forget(func(id partitionID) bool { return id.topic == topic })
}

func (c *control) rewind(topics ...string) {
	for _, topic := range topics {
		c.forget(topic)
		c.follow(topic)
	}
}

func (c *control) topics() []string { return slices.Collect(maps.Keys(c.next)) }

// catchUp gives each the control records that had been written when it was called. Those cover every event
// fetched before: a control record is written no later than its events, though it may become visible later.
func (c *control) catchUp(ctx context.Context, waiting func(topic string), each func(*kgo.Record) error) error {
	if len(c.next) == 0 {
		return nil
	}
	ends, err := kadm.NewClient(c.client).ListEndOffsets(ctx, c.topics()...)
	if err != nil {
		return fmt.Errorf("listing the offsets of the control topics: %w", err)
	}
	for _, topic := range c.topics() {
		end, found := ends.Lookup(topic, 0)
		switch {
		case !found || errors.Is(end.Err, kerr.UnknownTopicOrPartition):
			c.forget(topic) // If it is made again, it is followed from its new start.
			continue
		case end.Err != nil:
			return fmt.Errorf("listing the offsets of topic %s: %w", topic, end.Err)
		case end.Offset < c.next[topic]:
			c.rewind(topic)
		}
		if err := c.readTo(ctx, topic, end.Offset, waiting, each); err != nil {
			return err
		}
	}
	return nil
}

func (c *control) readTo(
	ctx context.Context, topic string, end int64, waiting func(topic string), each func(*kgo.Record) error,
) error {
	for idle := false; c.next[topic] < end; {
		if idle || c.next[topic] == 0 {
			empty, err := c.emptyUpTo(ctx, topic, end)
			if err != nil {
				return err
			}
			if empty {
				c.next[topic] = end
				break
			}
		}
		if idle {
			waiting(topic)
		}
		var err error
		if idle, err = c.poll(ctx, each); err != nil {
			return err
		}
	}
	return nil
}

// emptyUpTo reports whether retention or compaction has removed all the unread records before end.
func (c *control) emptyUpTo(ctx context.Context, topic string, end int64) (bool, error) {
	starts, err := listed(kadm.NewClient(c.client).ListStartOffsets(ctx, topic))
	start := starts[partitionID{topic, 0}]
	if err != nil || start >= end || c.next[topic] == 0 {
		return start >= end, err
	}
	return kafka.Hollow(ctx, c.client, topic, 0, max(start, c.next[topic]), end)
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
	before, after := c.continuity.note(fetches)
	err := fetches.Err()
	if lostPosition(err) || errors.Is(err, kerr.UnknownTopicID) || !c.continues(ctx, before, after) {
		c.rewind(c.topics()...)
		return false, cmp.Or(ctx.Err(), errControlRewound)
	}
	if ctx.Err() != nil || err != nil && wait.Err() == nil {
		return false, fmt.Errorf("reading the control topics: %w", errors.Join(ctx.Err(), err))
	}
	return fetches.NumRecords() == 0, nil
}

// continues reports whether the control topics are known to agree with some witnesses.
func (c *control) continues(ctx context.Context, before, after []Witness) bool {
	for backoff := (retry.Backoff{}); ; {
		err := confirm(ctx, c.client, before, after)
		if err == nil || !kafka.Transient(err) || errors.Is(err, kerr.UnknownTopicOrPartition) || !backoff.Wait(ctx) {
			return err == nil
		}
	}
}

// errControlRewound is transient, as the wrapped error tells those who retry.
var errControlRewound = fmt.Errorf("a control topic may have lost records, and is read again: %w", io.ErrUnexpectedEOF)

// readControl passes on a record of a control topic, if it speaks of a topic that is read.
func readControl(
	topic string, value []byte, decoder *envelope.Decoder, reads func(string) (bool, error), news *Batch,
) error {
	if value == nil {
		return nil
	}
	c, err := envelope.ParseControl(value)
	switch {
	case err != nil:
		return err
	case c.Table != nil:
		wanted, err := reads(c.Table.Topic)
		if wanted {
			decoder.Describe(c.Table)
			news.Tables = append(news.Tables, c.Table)
			if news.Prefixes == nil {
				news.Prefixes = map[string]string{}
			}
			news.Prefixes[c.Table.Topic] = strings.TrimPrefix(topic, controlPrefix)
		}
		return err
	case c.Server != nil:
		news.Servers = append(news.Servers, *c.Server)
		return nil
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
