//go:build topics

package topics

import (
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

// lastOnEachPartition returns the events that compaction leaves once the tombstones have expired.
func lastOnEachPartition(events []audit.Event) (left []audit.Event) {
	type place struct {
		key       audit.Row
		partition int32
	}
	last := map[place]audit.Event{}
	for _, e := range events {
		last[place{e.Key, e.Record.Partition}] = e
	}
	for _, e := range last {
		if e.Op != audit.Tombstone {
			left = append(left, e)
		}
	}
	return left
}

func expectCompactsToTable(r *audit.Rig) {
	r.Helper()
	r.Equal("what compaction leaves", audit.Afters(lastOnEachPartition(r.Settled("t"))), r.Rows("SELECT * FROM t"))
}

func TestKeysStayOnTheirPartitionsUntilTheAdviceIsFollowed(t *testing.T) {
	r := audit.New(t, table("t", 100), audit.Partitions(2))
	r.Start()
	addPartitions(r, r.Topic("t"), 5)
	awaitStatus(r, "To use all of them, delete the topic", true)
	r.Exec("UPDATE t SET v = 'new' WHERE id <= 30")
	r.Kill()
	r.Start()
	r.Exec("DELETE FROM t WHERE id > 50")
	expectCompactsToTable(r)

	deleteTopics(r, r.Topic("t"))
	awaitMirror(r, "t")
	used := map[int32]bool{}
	for _, e := range r.Events("t") {
		used[e.Record.Partition] = true
	}
	r.Equal("the partitions in use", len(used), 5)
	awaitStatus(r, "To use all of them", false)
}

func TestKeysStayOnTheirPartitionsInATopicOfTheRelease(t *testing.T) {
	r := audit.New(t, table("t", 100), audit.Partitions(2))
	r.Binary = stack.Released(t)
	r.Start()
	r.Stop()
	addPartitions(r, r.Topic("t"), 6)
	r.Binary = ""
	r.Start()
	r.Exec("DELETE FROM t WHERE id > 50")
	expectCompactsToTable(r)
	r.Equal("the rows that were read", audit.Count(r.Events("t"), "r"), 100)
}

func TestTopicInWhichTheReleaseMovedKeysIsCleaned(t *testing.T) {
	r := audit.New(t, table("t", 100), audit.Partitions(2))
	r.Binary = stack.Released(t)
	r.Start()
	r.Stop()
	addPartitions(r, r.Topic("t"), 6)
	r.Start()
	r.Exec("DELETE FROM t WHERE id > 50; UPDATE t SET v = 'new' WHERE id <= 20")
	r.Flush()
	r.Stop()
	r.Binary = ""
	r.Start()
	awaitFloor(r, "t", "")
	r.Await("a topic without stale rows", func() bool { return len(lastOnEachPartition(r.Events("t"))) == 50 })
	expectCompactsToTable(r)
}
