package pgsink

import (
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/walpost/walpost/envelope"
)

// The model is a clock that ticks at each step, and partitions that remember when each record was written.
func TestFreshnessNeverOverstatesAndEndsAtTheLastCanary(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var (
			f       = newFreshness()
			now     = time.Unix(0, 0)
			written [3][]time.Time
			applied [3]int
		)
		passed := func(id partition, end int64) bool { return int64(applied[id.number]) >= end }
		oldest := func() time.Time { return oldestWaiting(written, applied) }
		canary := func() {
			f.hear(envelope.Canary{Connector: "shop", Time: now})
			ends := map[partition]int64{}
			for i, records := range written {
				ends[partition{"orders", int32(i)}] = int64(len(records))
			}
			f.confirm(maps.Clone(f.latest))
			f.await(maps.Clone(f.latest), ends, oldest())
			f.pass(passed)
		}
		for _, step := range rapid.SliceOfN(rapid.IntRange(0, 11), 0, 60).Draw(t, "steps") {
			switch now = now.Add(time.Second); {
			case step < 3:
				written[step] = append(written[step], now)
			case step < 6:
				applied[step-3] = min(applied[step-3]+1, len(written[step-3]))
				f.pass(passed)
			default:
				for range step * step / 4 { // enough to reach the bound
					now = now.Add(time.Second)
					canary()
				}
			}
			if waiting := oldest(); !waiting.IsZero() && f.asOf["shop"].After(waiting) {
				t.Fatalf("fresh as of %v, while a record from %v waits", f.asOf["shop"], waiting)
			}
			if len(f.fences) > maxFences {
				t.Fatalf("%d canaries wait", len(f.fences))
			}
		}
		for i := range applied {
			applied[i] = len(written[i])
		}
		if f.pass(passed); !maps.Equal(f.asOf, f.latest) {
			t.Fatalf("with all applied it is fresh as of %v, and the last canary is of %v", f.asOf, f.latest)
		}
	})
}

func oldestWaiting(written [3][]time.Time, applied [3]int) (oldest time.Time) {
	for i, records := range written {
		if applied[i] < len(records) && (oldest.IsZero() || records[applied[i]].Before(oldest)) {
			oldest = records[applied[i]]
		}
	}
	return oldest
}

func TestFreshnessStaysBackUntilTheTargetIsConfirmedAgain(t *testing.T) {
	f, passed := newFreshness(), func(partition, int64) bool { return true }
	canary := func(second int64, confirmed bool) int64 {
		f.hear(envelope.Canary{Connector: "shop", Time: time.Unix(second, 0)})
		f.await(maps.Clone(f.latest), nil, time.Time{})
		if confirmed {
			f.confirm(maps.Clone(f.latest))
		}
		f.pass(passed)
		return f.asOf["shop"].Unix()
	}
	got := []int64{canary(10, true), canary(20, false)}
	f.setBack(time.Unix(5, 0))
	got = append(got, canary(30, false), canary(40, true))
	if want := []int64{10, 10, 5, 40}; !slices.Equal(got, want) {
		t.Errorf("fresh as of %v, want %v", got, want)
	}
}
