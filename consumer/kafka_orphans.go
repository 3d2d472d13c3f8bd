package consumer

import (
	"context"
	"time"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/kafka"
)

// orphans finds the events whose END will never come, because the transaction topic has lost it. The assembler would
// keep those events until the source's next transaction, however long that takes.
//
// A connector writes a canary only after the END of each transaction that it has begun to publish before the canary's
// time. Records are stamped by the same clock.
type orphans struct {
	// canaries has the time of each connector's last canary.
	canaries map[string]time.Time
	// ended is a time before which every event's END, unless lost, lies below offset end of the transaction topic.
	ended time.Time
	end   int64
}

// hear returns the time before which all connectors have ended their transactions, or zero if that is unknown.
func (o *orphans) hear(canaries []envelope.Canary) (ended time.Time) {
	for _, canary := range canaries {
		o.canaries[canary.Connector] = canary.Time
		if canary.Final {
			delete(o.canaries, canary.Connector)
		}
	}
	const margin = time.Second // A connector reads the clock once for many records.
	for _, at := range o.canaries {
		if at = at.Add(-margin); ended.IsZero() || at.Before(ended) {
			ended = at
		}
	}
	return ended
}

// releaseOrphans lets the assembler treat events without an END as it treats a snapshot's rows.
func (k *Kafka) releaseOrphans(ctx context.Context, canaries []envelope.Canary) error {
	o := &k.orphans
	ended := o.hear(canaries)
	if !k.markOrphans(ended) {
		return nil
	}
	ends, err := kafka.EndOffsets(ctx, k.client, k.cfg.TransactionTopic)
	if err == nil {
		o.ended, o.end = ended, ends[0]
	} else if !kafka.Transient(err) { // Otherwise the next batch tries again.
		return err
	}
	return nil
}

// markOrphans reports whether events from before ended are waiting that it cannot yet tell to be orphans.
func (k *Kafka) markOrphans(ended time.Time) (suspects bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	o, boundaries := &k.orphans, k.partitions[partitionID{k.cfg.TransactionTopic, 0}]
	if boundaries == nil || boundaries.next < o.end || len(k.assembler.pending) > 0 {
		return false
	}
	for _, p := range k.partitions {
		for i := range p.queue {
			e := &p.queue[i]
			if !e.Record.Time.Before(o.ended) {
				suspects = suspects || e.Record.Time.Before(ended)
				break
			}
			e.Order = 0
		}
	}
	return suspects
}
