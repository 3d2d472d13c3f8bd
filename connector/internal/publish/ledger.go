package publish

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/internal/cluster"
	"github.com/walpost/walpost/offsets"
)

// Ledger holds the state of each topic that a connector writes to. Its ends are exact, whereas the stored ends lag.
// It is safe for concurrent use.
type Ledger struct {
	mu      sync.Mutex
	entries map[string]*ledgerEntry
	// changed lists the topics whose state must be stored with the next commit.
	changed []string
	// moved lists, oldest first, the topics whose ends have moved since they were stored.
	moved []*ledgerEntry
}

type ledgerEntry struct {
	offsets.TopicState
	// queued is set while the entry is in moved.
	queued bool
	// volatile is set for the offsets topic, whose ends would move each time that they were stored.
	volatile bool
}

// newLedger combines the stored states with the ledger of the process's last session, which may be nil.
// Only that ledger can tell that the offsets topic itself has lost records.
func newLedger(stored map[string]offsets.TopicState, earlier *Ledger, offsetsTopic string) *Ledger {
	l := &Ledger{entries: map[string]*ledgerEntry{offsetsTopic: {TopicState: offsets.TopicState{Name: offsetsTopic}}}}
	for name, state := range stored {
		l.entries[name] = &ledgerEntry{TopicState: state.Clone()}
	}
	for _, known := range earlier.States() {
		state, ok := stored[known.Name]
		if ok && (state.ID != known.ID || state.Ends == nil) {
			continue
		}
		if !ok {
			state = known
		}
		state = state.Clone()
		for partition, end := range known.Ends {
			state.Ends = padded(state.Ends, partition+1)
			state.Ends[partition] = max(state.Ends[partition], end)
		}
		if known.Loss != "" {
			state.Loss = known.Loss
		}
		l.update(known.Name, func(s *offsets.TopicState) { *s = state })
	}
	l.entries[offsetsTopic].volatile = true
	return l
}

// States returns the state of every topic, by name.
func (l *Ledger) States() []offsets.TopicState {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	states := make([]offsets.TopicState, 0, len(l.entries))
	for _, name := range slices.Sorted(maps.Keys(l.entries)) {
		states = append(states, l.entries[name].Clone())
	}
	return states
}

// State returns a topic's state, which has no name if the ledger lacks the topic.
func (l *Ledger) State(name string) offsets.TopicState {
	if l == nil {
		return offsets.TopicState{}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if entry := l.entries[name]; entry != nil {
		return entry.Clone()
	}
	return offsets.TopicState{}
}

// update changes a topic's state, and has the state stored with the next commit.
func (l *Ledger) update(name string, change func(*offsets.TopicState)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.entries[name] == nil {
		l.entries[name] = &ledgerEntry{TopicState: offsets.TopicState{Name: name}}
	}
	change(&l.entries[name].TopicState)
	l.changed = append(l.changed, name)
}

// Settle notes that what a topic lost is on its way again. A topic that is still missing leaves the ledger.
func (l *Ledger) Settle(name string) {
	l.update(name, func(state *offsets.TopicState) { state.Loss = "" })
	l.mu.Lock()
	defer l.mu.Unlock()
	if entry := l.entries[name]; entry.Ends == nil {
		delete(l.entries, name)
	}
}

// TakeTrim reports whether a topic has been trimmed, and then settles that loss. The caller must write all that
// the topic held again, in the next commit.
func (l *Ledger) TakeTrim(name string) bool {
	if !l.State(name).Loss.IsTrim() {
		return false
	}
	l.update(name, func(state *offsets.TopicState) {
		state.Starts, state.Loss, state.BackedUp = slices.Clone(state.Ends), "", false
	})
	return true
}

// SetBackedUp notes on the offsets topic that it has a copy of the control topic.
func (l *Ledger) SetBackedUp(offsetsTopic string) {
	l.update(offsetsTopic, func(state *offsets.TopicState) { state.BackedUp = true })
}

// Store puts into state the topics that have changed, and the ends of up to maxEnds others.
// It reports whether any topic has changed in more than its ends.
func (l *Ledger) Store(state *offsets.State, maxEnds int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	changed := len(l.changed) > 0
	for _, name := range l.changed {
		if entry := l.entries[name]; entry != nil {
			state.SetTopic(entry.Clone())
		} else {
			state.RemoveTopic(name)
		}
	}
	l.changed = nil
	n := min(maxEnds, len(l.moved))
	for _, entry := range l.moved[:n] {
		entry.queued = false
		state.SetTopic(entry.Clone())
	}
	l.moved = slices.Delete(l.moved, 0, n)
	return changed
}

// advance moves the ends past records that Kafka has taken. It fails if a record landed before a known end.
// It reports whether any record was for the topic named watched.
func (l *Ledger) advance(records []kgo.Record, watched string) (seen bool, _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var (
		topic string
		entry *ledgerEntry
	)
	for i := range records {
		record := &records[i]
		if record.Topic != topic {
			topic, entry = record.Topic, l.entries[record.Topic]
			seen = seen || topic == watched
			if entry != nil && !entry.queued && !entry.volatile {
				entry.queued, l.moved = true, append(l.moved, entry)
			}
		}
		if entry == nil || record.Offset < 0 { // A broker gives no offset for a batch that it already had.
			continue
		}
		entry.Ends = padded(entry.Ends, int(record.Partition)+1)
		end := &entry.Ends[record.Partition]
		if record.Offset < *end {
			entry.Loss = offsets.LossSetBack
			return seen, fmt.Errorf("topic %s %s", topic, entry.Loss)
		}
		*end = record.Offset + 1
	}
	return seen, nil
}

// lossOf compares what a topic is known to have held with the topic as it is.
func lossOf(known offsets.TopicState, now *cluster.Extent) offsets.Loss {
	if now.Missing || known.ID != "" && now.ID != "" && known.ID != now.ID {
		return offsets.LossDeleted
	}
	if exceeds(known.Ends, now.Ends) {
		return offsets.LossSetBack
	}
	// Compaction never moves a partition's start.
	if known.Compacted && exceeds(now.Starts, known.Starts) {
		return offsets.LossTrimmed
	}
	return ""
}

// exceeds reports whether a has a higher offset than b for any partition. A partition that b lacks counts as zero.
func exceeds(a, b []int64) bool {
	for partition, offset := range a {
		if partition < len(b) && offset > b[partition] || partition >= len(b) && offset > 0 {
			return true
		}
	}
	return false
}

// padded appends zeros until there are n offsets.
func padded(offsets []int64, n int) []int64 {
	for len(offsets) < n {
		offsets = append(offsets, 0)
	}
	return offsets
}
