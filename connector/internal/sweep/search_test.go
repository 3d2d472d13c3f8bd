package sweep

import (
	"context"
	"fmt"
	"maps"
	"math/rand"
	"slices"
	"testing"
	"testing/quick"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/envelope"
)

// busyLog is a partition in memory, with a connector that writes to it and a cleaner that compacts it.
type busyLog struct {
	random  *rand.Rand
	window  *window
	keys    int
	records []*kgo.Record
	next    int64
	// inFlight holds the records that were sent and are not yet committed.
	inFlight []*kgo.Record
	// largest is the most keys that the window has held.
	largest int
}

func (l *busyLog) randomRecord() *kgo.Record {
	record := &kgo.Record{Key: fmt.Appendf(nil, "key %d", l.random.Intn(l.keys))}
	if l.random.Intn(4) > 0 {
		record.Value = []byte("row")
	}
	return record
}

func (l *busyLog) send(record *kgo.Record) {
	l.window.publish(record.Key)
	l.inFlight = append(l.inFlight, record)
}

func (l *busyLog) commit() {
	for _, record := range l.inFlight {
		record.Offset = l.next
		l.next += 1 + l.random.Int63n(2) // Transaction markers take offsets too.
		l.records = append(l.records, record)
	}
	l.inFlight = nil
}

// stir does what may happen between two steps of a search.
func (l *busyLog) stir() {
	l.largest = max(l.largest, len(l.window.keys))
	switch l.random.Intn(30) {
	case 0, 1:
		l.send(l.randomRecord())
	case 2:
		l.commit()
	case 3:
		last := lastOf(l.records)
		l.records = slices.DeleteFunc(slices.Clone(l.records), func(r *kgo.Record) bool { return last[string(r.Key)] != r })
	}
}

func lastOf(records []*kgo.Record) map[string]*kgo.Record {
	last := map[string]*kgo.Record{}
	for _, record := range records {
		last[string(record.Key)] = record
	}
	return last
}

func (l *busyLog) read(_ context.Context, from, to int64, each func(*kgo.Record) error) error {
	for {
		l.stir()
		at := slices.IndexFunc(l.records, func(r *kgo.Record) bool { return r.Offset >= from })
		if at < 0 || l.records[at].Offset >= to {
			return nil
		}
		from = l.records[at].Offset + 1
		if err := each(l.records[at]); err != nil {
			return err
		}
	}
}

func (l *busyLog) end(context.Context) (int64, error) { return l.next, nil }

func (l *busyLog) settle(context.Context) error {
	l.commit()
	return nil
}

func TestSearchFindsEveryStaleKeyAndNoOtherInBoundedMemory(t *testing.T) {
	property := func(seed int64) bool {
		random := rand.New(rand.NewSource(seed))
		l := &busyLog{random: random, window: newWindow(1 + random.Intn(20)), keys: 1 + random.Intn(40)}
		for range random.Intn(100) {
			l.send(l.randomRecord())
		}
		l.commit()
		cut := l.next
		isStale := func(r *kgo.Record) bool { return r.Value != nil && r.Offset < cut && !slices.Contains(l.inFlight, r) }
		found := func(record *kgo.Record) error {
			l.stir()
			if l.window.republished(record.Key) {
				return nil
			}
			if last := lastOf(slices.Concat(l.records, l.inFlight))[string(record.Key)]; last != record || !isStale(last) {
				return fmt.Errorf("%s at offset %d is not stale", record.Key, record.Offset)
			}
			l.send(&kgo.Record{Key: record.Key})
			return nil
		}
		for from := int64(0); from < cut; {
			next, err := search(t.Context(), l, l.window, from, cut, found)
			if err != nil || next <= from {
				t.Errorf("the search from %d went on to %d: %v", from, next, err)
				return false
			}
			if from = next; random.Intn(20) == 0 { // A crash loses what is in flight, and the progress with it.
				from, l.inFlight = 0, nil
			}
		}
		l.commit()
		return l.largest <= l.window.limit && !slices.ContainsFunc(slices.Collect(maps.Values(lastOf(l.records))), isStale)
	}
	if err := quick.Check(property, &quick.Config{MaxCount: 500, Rand: rand.New(rand.NewSource(1))}); err != nil {
		t.Error(err)
	}
}

func TestDeleteVersionLiesBetweenTheStaleRowAndTheFloor(t *testing.T) {
	property := func(a, b [2]uint8) bool {
		last := envelope.Version{Commit: uint64(a[0] % 4), Change: uint64(a[1] % 8)}
		below := envelope.Version{Commit: uint64(b[0] % 4), Change: uint64(b[1] % 8)}
		if last.Compare(below) >= 0 {
			return true
		}
		version := deleteVersion(last, below)
		return last.Compare(version) < 0 && version.Compare(below) <= 0 && last.Change < version.Change
	}
	if err := quick.Check(property, &quick.Config{MaxCount: 2000, Rand: rand.New(rand.NewSource(1))}); err != nil {
		t.Error(err)
	}
}
