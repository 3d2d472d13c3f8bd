package pgsink

import (
	"maps"
	"slices"
	"time"

	"github.com/walpost/walpost/envelope"
)

// maxFences bounds the canaries that wait for a sink that is far behind.
const maxFences = 64

// freshness follows canaries until they have arrived. It does no I/O.
//
// A canary commits no earlier than the events before it, so those lie below the ends that the partitions have
// once it has been read. It has arrived when the sink has passed those ends.
type freshness struct {
	// latest has the time of each connector's last canary, and asOf that of the last to arrive.
	latest, asOf map[string]time.Time
	// confirmed has the last canaries that were heard before the target was seen to hold all that the sink had applied.
	// No later canary arrives: the target may have been restored, or may be waiting for a rebuild.
	confirmed map[string]time.Time
	// limit, unless it is zero, is a time after which the target is known to lack changes.
	limit time.Time
	// fences are the canaries on their way, oldest first.
	fences []fence
}

type fence struct {
	canaries map[string]time.Time
	// ends has the partitions that have yet to pass it.
	ends map[partition]int64
}

func newFreshness() freshness {
	return freshness{latest: map[string]time.Time{}, asOf: map[string]time.Time{}}
}

func (f *freshness) hear(canary envelope.Canary) {
	if f.latest[canary.Connector] = canary.Time; canary.Final {
		delete(f.latest, canary.Connector)
		delete(f.asOf, canary.Connector)
	}
}

func (f *freshness) confirm(canaries map[string]time.Time) {
	f.confirmed, f.limit = canaries, time.Time{}
}

// setBack says that the target lacks changes from a time on.
func (f *freshness) setBack(to time.Time) {
	if f.limit.IsZero() || to.Before(f.limit) {
		f.limit = to
	}
	f.confirmed, f.fences = nil, nil
	for connector, at := range f.asOf {
		f.asOf[connector] = earliest(at, to)
	}
}

// earliest ignores times that are zero.
func earliest(first time.Time, others ...time.Time) time.Time {
	for _, other := range others {
		if !other.IsZero() && other.Before(first) {
			first = other
		}
	}
	return first
}

// await takes a copy of latest, and the ends that were listed after it was made. Until a connector's first canary has
// arrived, the sink counts as being no fresher than that, or than oldest, the time of a record that it has yet to apply.
func (f *freshness) await(canaries map[string]time.Time, ends map[partition]int64, oldest time.Time) {
	for connector := range f.latest {
		at, fenced := canaries[connector]
		if _, known := f.asOf[connector]; fenced && !known {
			f.asOf[connector] = earliest(at, oldest, f.limit)
		}
	}
	if n := len(f.fences); n > 0 && maps.EqualFunc(f.fences[n-1].canaries, canaries, time.Time.Equal) {
		return
	} else if n == maxFences {
		f.fences = f.fences[:n-1]
	}
	f.fences = append(f.fences, fence{canaries, ends})
}

// pass lets the canaries arrive whose ends have all been passed, and reports whether there were any.
func (f *freshness) pass(passed func(id partition, end int64) bool) bool {
	arrived := 0
	for i, fence := range f.fences {
		if maps.DeleteFunc(fence.ends, passed); len(fence.ends) > 0 || !f.confirms(fence) {
			continue
		}
		arrived = i + 1
		for connector, at := range fence.canaries {
			if _, running := f.asOf[connector]; running {
				f.asOf[connector] = at
			}
		}
	}
	f.fences = slices.Delete(f.fences, 0, arrived)
	return arrived > 0
}

func (f *freshness) confirms(fence fence) bool {
	for connector, at := range fence.canaries {
		if at.After(f.confirmed[connector]) {
			return false
		}
	}
	return true
}

// forget is for a copy that has no partitions, and so no freshness.
func (f *freshness) forget() {
	clear(f.asOf)
	f.fences = nil
}
