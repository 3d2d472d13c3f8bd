package offsets

import (
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/walpost/walpost/envelope"
)

func TestTopicsAndRequestsAreStoredUntilTheyAreRemoved(t *testing.T) {
	written, read := New("c"), New("c")
	written.Status = Running
	commit := func() {
		t.Helper()
		err := written.Store(func(key, value []byte) {
			if _, err := read.Apply(key, value); err != nil {
				t.Error(err)
			}
		})
		if err != nil || written.Touched() {
			t.Fatalf("got %v, or something is left to store", err)
		}
	}
	topic := TopicState{Name: "t", ID: "a", Ends: []int64{3}, KeyPartitions: 1, Loss: LossTrimmed}
	early, late := time.UnixMilli(1000), time.UnixMilli(3000)
	written.SetTopic(topic)
	written.SetTopic(TopicState{Name: "gone"})
	written.SetHandled("old", early)
	written.SetHandled("new", late)
	commit()
	written.RemoveTopic("gone")
	written.SetHandled("new", early)
	written.PruneHandled(late)
	commit()
	if got := read.Topics(); !reflect.DeepEqual(got, map[string]TopicState{"t": topic}) {
		t.Errorf("got the topics %+v", got)
	}
	if !read.Handled("old").IsZero() || !read.Handled("new").Equal(late) {
		t.Errorf("got the requests %v", read.requests)
	}
}

func TestBaseRisesOnlyForAVersionThatWasNotPublished(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		o := Offset{Base: random.Uint64N(5), Previous: LSN(random.Uint64N(5)), Horizon: LSN(random.Uint64N(3))}
		held := envelope.Version{Commit: random.Uint64N(12), Change: random.Uint64N(4)}
		before := o.Snapshot(0, 0)
		raised := o.RaiseAbove(held)
		after := o.Snapshot(0, 0)
		if raised != (held.Compare(before) > 0) || raised && after.Compare(held) <= 0 || !raised && after != before {
			t.Fatalf("above %v: %v became %v", held, before, after)
		}
	}
}
