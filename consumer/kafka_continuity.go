package consumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// continuity notices that a broker has come back with an older copy of its logs while a client was reading them.
// The client would go on from its offsets without a word if the logs had grown past them again.
//
// No broker is restored without losing its connections. So continuity is a hook of the client, and compares its
// witnesses with the logs after the client has fetched over a new connection.
type continuity struct {
	mu sync.Mutex
	// dialed has the brokers whose newest connection has yet to carry a request.
	dialed      map[int32]bool
	reconnected bool
	// last has a witness for the last record polled from each partition.
	last map[partitionID]Witness
}

func newContinuity() *continuity {
	return &continuity{dialed: map[int32]bool{}, last: map[partitionID]Witness{}}
}

func (c *continuity) OnBrokerConnect(broker kgo.BrokerMetadata, _ time.Duration, _ net.Conn, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dialed[broker.NodeID] = true
}

// OnBrokerWrite relies on the client to open a broker's connections one at a time, each for the next request.
func (c *continuity) OnBrokerWrite(broker kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	request := kmsg.Key(key)
	if request == kmsg.ApiVersions || request == kmsg.SASLHandshake || request == kmsg.SASLAuthenticate {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reconnected = c.reconnected || request == kmsg.Fetch && c.dialed[broker.NodeID]
	delete(c.dialed, broker.NodeID)
}

// note takes the result of a poll. After a reconnection it returns the witnesses that must be confirmed before the
// records are used. The records may have come from the old log or the new, so the witnesses are from before and after.
func (c *continuity) note(fetches kgo.Fetches) (before, after []Witness) {
	c.mu.Lock()
	defer c.mu.Unlock()
	reconnected := c.reconnected
	if reconnected {
		c.reconnected, before = false, slices.Collect(maps.Values(c.last))
	}
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		if len(p.Records) == 0 {
			return
		}
		id, w := partitionID{p.Topic, p.Partition}, witnessOf(p.Records[len(p.Records)-1])
		if reconnected && len(before) > 0 { // Nothing can have been fetched twice by the time of the first poll.
			after = slices.DeleteFunc(after, func(other Witness) bool { return idOf(other.Position) == id })
			after = append(after, w)
		}
		c.last[id] = w
	})
	return before, after
}

func (c *continuity) witness(id partitionID) (Witness, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	w, ok := c.last[id]
	return w, ok
}

func (c *continuity) forget(gone func(partitionID) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.last, func(id partitionID, _ Witness) bool { return gone(id) })
}

// confirm returns an error with [ErrPositionLost] if a partition contradicts one of the witnesses.
func confirm(ctx context.Context, client *kgo.Client, witnesses ...[]Witness) error {
	for _, some := range witnesses {
		contradicted, err := Contradicted(ctx, client, some)
		if err != nil {
			return err
		}
		if len(contradicted) > 0 {
			return fmt.Errorf("%w: %s is no longer the record that was read there; "+
				"the partition was restored from an older copy", ErrPositionLost, contradicted[0].Position)
		}
	}
	return nil
}

// checkContinuity fails if the records of a poll do not continue those that were polled before.
func (k *Kafka) checkContinuity(ctx context.Context, fetches kgo.Fetches) error {
	before, after := k.continuity.note(fetches)
	if len(before) == 0 {
		return nil
	}
	deleted := func(w Witness) bool { return k.topics.partitions[w.Topic] == 0 }
	return k.persist(ctx, func(ctx context.Context) error {
		before, after = slices.DeleteFunc(before, deleted), slices.DeleteFunc(after, deleted)
		err := confirm(ctx, k.control.client, before, after)
		if errors.Is(err, kerr.UnknownTopicOrPartition) {
			if err := k.discover(ctx); err != nil {
				return err
			}
		}
		return err
	})
}

// lostPosition reports whether an error of a fetch says that the partition no longer has the next record.
func lostPosition(err error) bool {
	_, truncated := errors.AsType[*kgo.ErrDataLoss](err)
	return truncated || errors.Is(err, kerr.OffsetOutOfRange)
}
