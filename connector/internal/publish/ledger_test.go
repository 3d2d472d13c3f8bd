package publish

import (
	"math"
	"math/rand/v2"
	"reflect"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/internal/cluster"
	"github.com/walpost/walpost/offsets"
)

func TestLossIsToldFromGrowthAndRetention(t *testing.T) {
	known := offsets.TopicState{ID: "a", Starts: []int64{5, 0}, Ends: []int64{10, 7}, Compacted: true}
	extent := func(id string, starts, ends []int64) cluster.Extent {
		return cluster.Extent{ID: id, Starts: starts, Ends: ends}
	}
	for name, c := range map[string]struct {
		now  cluster.Extent
		want offsets.Loss
	}{
		"as it was":             {extent("a", []int64{5, 0}, []int64{10, 7}), ""},
		"more partitions":       {extent("a", []int64{5, 0, 0}, []int64{11, 9, 0}), ""},
		"a broker without IDs":  {extent("", []int64{5, 0}, []int64{10, 7}), ""},
		"needless records gone": {extent("a", []int64{3, 0}, []int64{10, 7}), ""},
		"missing":               {cluster.Extent{Missing: true}, offsets.LossDeleted},
		"another ID":            {extent("b", []int64{0, 0}, []int64{99, 99}), offsets.LossDeleted},
		"one lower end":         {extent("a", []int64{5, 0}, []int64{99, 6}), offsets.LossSetBack},
		"a partition gone":      {extent("a", []int64{5}, []int64{10}), offsets.LossSetBack},
		"one higher start":      {extent("a", []int64{5, 1}, []int64{10, 7}), offsets.LossTrimmed},
	} {
		if got := lossOf(known, &c.now); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
	known.Compacted = false
	if got := lossOf(known, new(extent("a", []int64{10, 7}, []int64{10, 7}))); got != "" {
		t.Errorf("retention on a topic that is not compacted: got %q", got)
	}
}

func ledgerOf(states ...offsets.TopicState) *Ledger {
	stored := map[string]offsets.TopicState{}
	for _, state := range states {
		stored[state.Name] = state
	}
	return newLedger(stored, nil, "offsets")
}

func TestRecordThatLandsBeforeAKnownEndIsALoss(t *testing.T) {
	l := ledgerOf(offsets.TopicState{Name: "t", Ends: []int64{10}})
	written := []kgo.Record{
		{Topic: "t", Offset: 12}, {Topic: "other"}, {Topic: "t", Partition: 2, Offset: 4}, {Topic: "t", Offset: -1},
	}
	if seen, err := l.advance(written, "other"); err != nil || !seen {
		t.Fatalf("got %t, %v", seen, err)
	}
	if got, want := l.State("t").Ends, []int64{13, 0, 5}; !reflect.DeepEqual(got, want) {
		t.Errorf("got the ends %v, want %v", got, want)
	}
	if _, err := l.advance(written[:1], ""); err == nil || l.State("t").Loss != offsets.LossSetBack {
		t.Errorf("got %v and %+v, want a loss", err, l.State("t"))
	}
}

func TestLedgerOfTheLastSessionOutlivesOffsetsThatWereSetBack(t *testing.T) {
	earlier := ledgerOf(
		offsets.TopicState{Name: "same", ID: "a", Ends: []int64{9, 3}},
		offsets.TopicState{Name: "replaced", ID: "b", Ends: []int64{9}, Loss: offsets.LossDeleted},
		offsets.TopicState{Name: "unstored", ID: "c", Ends: []int64{9}, KeyPartitions: 1})
	l := newLedger(map[string]offsets.TopicState{
		"same":     {Name: "same", ID: "a", Ends: []int64{4, 5}},
		"replaced": {Name: "replaced", ID: "repaired by a standby", Ends: []int64{2}},
	}, earlier, "offsets")
	for _, want := range []offsets.TopicState{
		{Name: "same", ID: "a", Ends: []int64{9, 5}},
		{Name: "replaced", ID: "repaired by a standby", Ends: []int64{2}},
		{Name: "unstored", ID: "c", Ends: []int64{9}, KeyPartitions: 1},
	} {
		if got := l.State(want.Name); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestCommitDoesNotGrowWithTheNumberOfTopics(t *testing.T) {
	states, written := make([]offsets.TopicState, 1000), []kgo.Record{{Topic: "offsets"}}
	for i := range states {
		states[i] = offsets.TopicState{Name: strconv.Itoa(i), Ends: []int64{0}}
		written = append(written, kgo.Record{Topic: states[i].Name})
	}
	l, state := ledgerOf(states...), offsets.New("c")
	if _, err := l.advance(written, ""); err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct{ maxEnds, want int }{{0, 0}, {32, 32}, {math.MaxInt, 968}, {math.MaxInt, 0}} {
		l.Store(state, step.maxEnds)
		stored := -1 // The offset is always stored.
		if err := state.Store(func(_, _ []byte) { stored++ }); err != nil || stored != step.want {
			t.Errorf("with room for %d: stored %d topics, want %d (%v)", step.maxEnds, stored, step.want, err)
		}
	}
}

func TestPlacementFindsTheCountThatKeysWereHashedOver(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	write := func(p *placement, keys, count int) (records []*kgo.Record) {
		for range keys {
			record := &kgo.Record{Key: strconv.AppendUint(nil, random.Uint64(), 10)}
			record.Partition = int32(place(record, count, int(p.total)))
			p.add(record)
			records = append(records, record)
		}
		return records
	}
	for range 300 {
		first := 1 + random.IntN(12)
		total := first + random.IntN(12)
		p := newPlacement(total)
		records := write(p, random.IntN(40), first)
		count, consistent := p.partitions()
		for _, record := range records {
			if !consistent || place(record, int(count), total) != int(record.Partition) {
				t.Fatalf("keys hashed over %d of %d partitions would move with %d", first, total, count)
			}
		}
		write(p, sampleKeys, first)
		write(p, sampleKeys, total)
		if _, consistent := p.partitions(); consistent != (first == total) {
			t.Fatalf("keys hashed over %d and then %d partitions: consistent is %t", first, total, consistent)
		}
	}
}
