package consumer

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"
)

// queueBytes is how much may wait for its turn before the partitions that are ahead are paused.
const queueBytes = 3 * batchBytes

// assemble fills the batch with the transactions that are complete.
func (k *Kafka) assemble(ctx context.Context, batch *Batch, idle bool) error {
	a := k.assembler
	k.mu.Lock()
	a.learn(batch)
	assigned := k.allAssigned()
	unfenced, stalled := assigned && a.unfenced(), assigned && a.stalled(time.Now()) && idle
	a.refence = a.refence && !unfenced
	k.mu.Unlock()
	if !assigned {
		return nil
	}

	var ends map[partitionID]int64
	if unfenced || stalled {
		list := k.admin.ListEndOffsets
		if !unfenced {
			list = k.admin.ListCommittedOffsets
		}
		if err := k.persist(ctx, func(ctx context.Context) (err error) {
			if ends, err = listed(list(ctx, slices.Collect(maps.Keys(k.topics.partitions))...)); err != nil {
				return errors.Join(err, k.discover(ctx)) // A topic may have been deleted.
			}
			return nil
		}); err != nil {
			return err
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if unfenced {
		a.fence(ends)
	} else if stalled {
		a.excuse(ends)
	}
	err := a.release(batch, time.Now())
	k.pauseThoseAhead()
	return err
}

// allAssigned reports whether this member is the group's reader, and has begun on every partition.
func (k *Kafka) allAssigned() bool {
	for topic, count := range k.topics.partitions {
		if k.partitions[partitionID{topic, int32(count - 1)}] == nil {
			return false
		}
	}
	return len(k.partitions) > 0
}

// pauseThoseAhead bounds the queues. A partition with an empty queue is always read, since the next event may be there.
func (k *Kafka) pauseThoseAhead() {
	total := 0
	for _, p := range k.partitions {
		total += p.queued
	}
	for _, p := range k.partitions {
		pause := total > queueBytes && p.queued > queueBytes/len(k.partitions)/2
		if p.id.topic == k.cfg.TransactionTopic {
			pause = len(k.assembler.pending) > batchEvents
		}
		if which := map[string][]int32{p.id.topic: {p.id.number}}; pause && !p.paused {
			k.client.PauseFetchPartitions(which)
		} else if !pause && p.paused {
			k.client.ResumeFetchPartitions(which)
		}
		p.paused = pause
	}
}
