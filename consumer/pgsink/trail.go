package pgsink

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/envelope"
)

// trail follows the changes of one partition, to notice a topic that no longer replays to its table. It does no I/O.
type trail struct {
	// reached is the offset before which the records were inspected by an earlier session.
	reached int64
	// version and at are the version and the source's time of the last change.
	version envelope.Version
	at      time.Time

	// samples is how many more keys are to be compared with their partition.
	samples int
	// used is the number of partitions up to the last that was ever written, and partitions is the number of all.
	used, partitions int
}

// keySamples is how many of a compacted partition's first keys are compared. Keys that have moved are among the oldest,
// and at least half of all keys move.
const keySamples = 64

func newTrail(row storedPosition, facts topicFacts) *trail {
	ends := facts.extents[row.topic].Ends
	t := &trail{reached: max(row.next, row.reached), version: row.version, at: row.versionAt, partitions: len(ends)}
	if _, compacted := facts.tombstones[row.topic]; compacted && t.reached == 0 && len(ends) > 1 {
		for number, end := range ends {
			if end > 0 {
				t.used, t.samples = number+1, keySamples
			}
		}
	}
	return t
}

// timeJitter is how far the times of two commits may be out of order.
const timeJitter = time.Second

// follow reports whether the versions have fallen, and from where. A change that is sent again also has a lower version
// than the one before it, but not a later time. No new change may be below floor.
func (t *trail) follow(changes []change, floor envelope.Version) (from envelope.Version, fell bool) {
	var last *envelope.Event
	version, at := t.version, &t.at
	for i := range changes {
		e := changes[i].event
		// Debezium leaves the commit out of its first transaction after a start.
		if e.Tombstone || e.Version.Commit == 0 && e.Op != envelope.OpRead {
			continue
		}
		v := versionOf(e)
		if (v.Commit < version.Commit || v.Commit < floor.Commit) && e.Record.Offset >= t.reached {
			if e.Missed() != "" { // It has the version of the read that found the row gone.
				continue
			}
			if v.Commit < floor.Commit || e.Origin.Time.Sub(*at) > timeJitter {
				from, fell = later(from, later(version, floor)), true
			}
		}
		last, version, at = e, v, &e.Origin.Time
	}
	if last != nil {
		t.version, t.at = version, last.Origin.Time
	}
	return from, fell
}

// findsMovedKey reports whether a row is on another partition than its key has now. If the row was deleted after the
// move, its tombstone went to the other partition and has expired there. A floor removes such a row if it is below.
func (t *trail) findsMovedKey(changes []change, floor envelope.Version) bool {
	for i := 0; i < len(changes) && t.samples > 0; i++ {
		e := changes[i].event
		t.samples--
		if e.Op != envelope.OpDelete && versionOf(e).Compare(floor) >= 0 && !t.belongs(&e.Record) {
			t.samples = 0
			return true
		}
	}
	return false
}

// belongs allows for partitions that were added and never used.
func (t *trail) belongs(record *envelope.Record) bool {
	partitioner := kgo.StickyKeyPartitioner(nil).ForTopic(record.Topic)
	for n := max(t.used, 1); n <= t.partitions; n++ {
		if partitioner.Partition(&kgo.Record{Key: record.Key}, n) == int(record.Partition) {
			return true
		}
	}
	return false
}
