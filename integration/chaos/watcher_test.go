//go:build chaos

package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/integration/audit"
)

// watcher follows what the connector commits, straight from the brokers.
type watcher struct {
	// pulse is the highest that has arrived.
	pulse atomic.Int64
	stop  context.CancelFunc

	mu      sync.Mutex
	offsets []sighting
	// completed counts, by the id of a signal, the notifications that its backfill is complete.
	completed map[string]int
	// slotChecks is how often the slot has been compared with the offset.
	slotChecks int
}

// sighting is an LSN and when it was seen: by the broker for an offset, and by us for the slot.
type sighting struct {
	lsn int64
	at  time.Time
}

// watch has the watcher read its topics from their start. A second call ends the first reader, which cannot follow
// topics that were made anew or set back.
func (s *system) watch() {
	w := s.topics
	if w.stop != nil {
		w.stop()
	}
	ctx, stop := context.WithCancel(s.ctx)
	w.stop = stop
	offsets, pulses := "__walpost-offsets."+s.rig.DB.Name, s.rig.Topic("pulse")
	client := s.rig.Kafka.Client(s.t, seeds(s.brokers), kgo.ConsumeTopics(offsets, pulses, s.rig.Properties["notification.sink.topic.name"]),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(time.Second), kgo.MetadataMaxAge(2*time.Second),
		kgo.RetryBackoffFn(func(int) time.Duration { return 200 * time.Millisecond }))
	s.background.Go(func() {
		defer client.Close()
		for ctx.Err() == nil {
			for record := range client.PollFetches(ctx).RecordsAll() {
				if err := w.note(record); err != nil {
					s.Fatalf("reading %s: %v", record.Value, err)
				}
			}
		}
	})
}

func (w *watcher) note(record *kgo.Record) error {
	var value struct {
		Offset   *struct{ Position struct{ Commit string } }
		After    audit.Row
		ID, Type string
	}
	if record.Value == nil {
		return nil
	}
	if err := json.Unmarshal(record.Value, &value); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case value.Offset != nil:
		var high, low int64
		if _, err := fmt.Sscanf(value.Offset.Position.Commit, "%X/%X", &high, &low); err != nil {
			return err
		}
		w.offsets = append(w.offsets, sighting{high<<32 | low, record.Timestamp})
	case value.Type == "COMPLETED":
		w.completed[value.ID]++
	default:
		w.pulse.Store(max(w.pulse.Load(), int64(value.After.Int("n"))))
	}
	return nil
}

// watchSlot checks that the slot is never ahead of the offset. The topic is read with some delay, so each sighting
// of the slot waits for a later offset, and is then compared with the last one that was written before it.
func (s *system) watchSlot() {
	var waiting []sighting
	for ; ; s.sleep(100 * time.Millisecond) {
		if lsn, err := s.source.number(s.ctx, "SELECT (confirmed_flush_lsn - '0/0')::int8 FROM pg_replication_slots WHERE NOT temporary"); err == nil {
			waiting = append(waiting, sighting{lsn, time.Now()})
		}
		for ; len(waiting) > 0; waiting = waiting[1:] {
			offset, known := s.topics.offsetAt(waiting[0].at)
			if !known {
				break
			}
			if slot := waiting[0]; slot.lsn > offset {
				s.Fatalf("at %s the slot was %d bytes ahead of the committed offset", slot.at.Format(clock), slot.lsn-offset)
			}
		}
	}
}

func (w *watcher) offsetAt(at time.Time) (lsn int64, known bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, offset := range slices.Backward(w.offsets) {
		if !offset.at.After(at) {
			if known = i+1 < len(w.offsets); known {
				w.slotChecks++
			}
			return offset.lsn, known
		}
	}
	return 0, false
}

func (w *watcher) completions(signal string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.completed[signal]
}

func (w *watcher) counts() (commits, slotChecks int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.offsets), w.slotChecks
}
