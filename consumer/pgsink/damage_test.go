package pgsink

import (
	"testing"
	"time"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/cluster"
)

func TestPositionHoldsOnlyWhileItsPartitionHasAllThatIsUnread(t *testing.T) {
	const day = 24 * time.Hour
	for name, c := range map[string]struct {
		row          storedPosition
		start        int64
		contradicted bool
		want         damageKind
	}{
		"in the middle":                {row: storedPosition{next: 50}, start: 50},
		"at the end, long ago":         {row: storedPosition{next: 100, age: 9 * day}},
		"new, on a whole topic":        {row: storedPosition{next: -1, age: 9 * day}},
		"rewound below what was read":  {row: storedPosition{next: -1, reached: 60}, start: 60},
		"new, on a trimmed topic":      {row: storedPosition{next: -1}, start: 1, want: trimmed},
		"passed by retention":          {row: storedPosition{next: 50}, start: 51, want: trimmed},
		"in another topic":             {row: storedPosition{next: 50, topicID: "old"}, want: remade},
		"beyond the end":               {row: storedPosition{next: 101}, want: setBack},
		"rewound from beyond the end":  {row: storedPosition{next: 5, reached: 101}, want: setBack},
		"after another record":         {row: storedPosition{next: 50}, contradicted: true, want: setBack},
		"behind its tombstones":        {row: storedPosition{next: 50, age: 2 * day}, want: expired},
		"rewound behind its tombstone": {row: storedPosition{next: -1, reached: 50, age: 2 * day}, want: expired},
	} {
		c.row.partition = partition{"orders", 0}
		extent := &cluster.Extent{ID: "new", Starts: []int64{c.start}, Ends: []int64{100}}
		facts := topicFacts{
			extents:      map[string]*cluster.Extent{"orders": extent},
			tombstones:   map[string]time.Duration{"orders": day},
			contradicted: map[partition]bool{c.row.partition: c.contradicted},
		}
		if got := facts.assess(c.row, 0); got.kind != c.want {
			t.Errorf("%s: got %+v, want kind %d", name, got, c.want)
		}
	}
}

func TestVersionsFallOnlyIfANewerChangeHasALowerOne(t *testing.T) {
	type event struct {
		commit uint64
		second int64
	}
	for name, c := range map[string]struct {
		events         []event
		reached        int64
		floor, wantMax uint64
	}{
		"rising":                   {events: []event{{10, 1}, {20, 5}, {20, 5}}},
		"sent again after a crash": {events: []event{{10, 1}, {20, 5}, {10, 1}, {20, 5}, {30, 9}}},
		"from a new cluster":       {events: []event{{10, 1}, {20, 5}, {3, 60}, {4, 61}}, wantMax: 20},
		"seen before a rewind":     {events: []event{{10, 1}, {20, 5}, {3, 60}, {4, 61}}, reached: 3},
		"below the table's floor":  {events: []event{{10, 1}}, floor: 15, wantMax: 15},
	} {
		for _, batch := range []int{1, len(c.events)} {
			var changes []change
			for i, e := range c.events {
				changes = append(changes, change{event: &envelope.Event{
					Op: envelope.OpUpdate, Version: envelope.Version{Commit: e.commit},
					Origin: envelope.Origin{Time: time.Unix(e.second, 0)},
					Record: envelope.Record{Position: envelope.Position{Offset: int64(i)}},
				}})
			}
			trail, highest := &trail{reached: c.reached}, uint64(0)
			for ; len(changes) > 0; changes = changes[batch:] {
				if from, fell := trail.follow(changes[:batch], envelope.Version{Commit: c.floor}); fell {
					highest = max(highest, from.Commit)
				}
			}
			if highest != c.wantMax {
				t.Errorf("%s, in batches of %d: fell from %d, want %d", name, batch, highest, c.wantMax)
			}
		}
	}
}

func TestLaterSnapshotAnswersTheRequestsOfTheOneThatItReplaces(t *testing.T) {
	snapshot := func(request, topicID string, commit uint64) envelope.Floor {
		return envelope.Floor{
			Topic: "orders", Cause: envelope.FloorSnapshot, Request: request, TopicID: topicID,
			Version: envelope.Version{Commit: commit},
		}
	}
	for name, c := range map[string]struct {
		next envelope.Floor
		want bool
	}{
		"with a higher version": {snapshot("theirs", "a", 20), true},
		"with a lower version":  {snapshot("theirs", "a", 5), false},
		"in another topic":      {snapshot("theirs", "b", 20), false},
	} {
		waiting := floors{}
		waiting.add(snapshot("ours", "a", 10))
		waiting.add(c.next)
		got := waiting.answered(rebuild{topic: "orders", request: "ours"})
		if got != c.want || len(waiting["orders"]) != 1 {
			t.Errorf("%s: answered is %t with %d floors, want %t with one", name, got, len(waiting["orders"]), c.want)
		}
	}
}

func TestTargetIsTheSourceOnlyIfItIsTheSameRunningServer(t *testing.T) {
	at := func(minute int64) time.Time { return time.Unix(60*minute, 0) }
	source, alive := envelope.Server{SystemID: "7", Started: at(1)}, at(10)
	for name, c := range map[string]struct {
		target identity
		want   bool
	}{
		"the source":                        {identity{"7", at(1), true}, true},
		"the source, withholding its ID":    {identity{"", at(1), true}, true},
		"the source after a restart":        {identity{"7", at(11), true}, true},
		"another cluster":                   {identity{"8", at(11), true}, false},
		"a base backup":                     {identity{"7", at(11), false}, false},
		"a copy of the files that also ran": {identity{"7", at(5), true}, false},
	} {
		if got := c.target.is(source, alive); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
