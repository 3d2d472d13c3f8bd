package consumer

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/walpost/walpost/envelope"
)

// transactionLog is what a connector wrote: events in three partitions of one table's topic, and the ENDs.
type transactionLog struct {
	partitions [3][]envelope.Event
	ends       []envelope.Boundary
	order      [][2]int64 // the XID and order of every event
	// unfenced is for Debezium, whose events may be written after their END. Every table is then read.
	unfenced bool
}

var large = make([]byte, batchBytes/3)

func drawLog(t *rapid.T) (log transactionLog) {
	log.unfenced = rapid.Bool().Draw(t, "unfenced")
	for xid := range uint64(rapid.IntRange(1, 8).Draw(t, "transactions")) {
		end := envelope.Boundary{End: true, XID: xid + 1, LSN: 10 * (xid + 2), Events: map[string]int64{}}
		for order := range int64(rapid.IntRange(0, 6).Draw(t, "events")) {
			number := rapid.IntRange(-1, 2).Draw(t, "partition")
			if log.unfenced {
				number = max(number, 0)
			} else if number < 0 {
				end.Events["public.unread"]++
				continue
			}
			e := envelope.Event{Op: envelope.OpCreate, Order: order + 1, Origin: envelope.Origin{XID: end.XID}, Version: envelope.Version{Commit: end.LSN - 10}}
			e.Record.Position = partitionID{"p.public.t", int32(number)}.at(int64(len(log.partitions[number])))
			if rapid.Bool().Draw(t, "large") {
				e.Record.Value = large
			}
			end.Events["public.t"]++
			log.partitions[number], log.order = append(log.partitions[number], e), append(log.order, [2]int64{int64(end.XID), e.Order})
		}
		log.ends = append(log.ends, end)
	}
	return log
}

func (log transactionLog) fetchOne(t *rapid.T, a *assembler, ends map[partitionID]int64) bool {
	ids := []partitionID{{"p.transaction", 0}, {"p.public.t", 0}, {"p.public.t", 1}, {"p.public.t", 2}}
	behind := slices.DeleteFunc(ids, func(id partitionID) bool { return a.partitions[id].next == ends[id] })
	if len(behind) == 0 {
		return false
	}
	p := a.partitions[rapid.SampledFrom(behind).Draw(t, "fetch")]
	if p.id.topic == a.topic {
		a.add(log.ends[p.next], p.next)
	} else {
		p.queue = append(p.queue, log.partitions[p.id.number][p.next])
	}
	p.next++
	return true
}

// assemble fetches the log in a random order from the given positions, which it updates, and stops after some commits.
func (log transactionLog) assemble(t *rapid.T, positions map[partitionID]int64, commits int) (committed [][2]int64) {
	partitions, ends := map[partitionID]*partition{}, map[partitionID]int64{{"p.transaction", 0}: int64(len(log.ends))}
	for number, events := range log.partitions {
		ends[partitionID{"p.public.t", int32(number)}] = int64(len(events))
	}
	for id := range ends {
		partitions[id] = &partition{id: id, next: positions[id], reported: positions[id]}
	}
	a := newAssembler("p.transaction", partitions, func(topic string) (bool, error) { return topic == "p.public.t", nil })
	var open [][2]int64
	for commits > 0 && !maps.Equal(positions, ends) {
		fetched := log.fetchOne(t, a, ends)
		if log.unfenced {
			a.fence(map[partitionID]int64{})
		} else {
			a.fence(ends)
		}
		batch := &Batch{}
		if err := a.release(batch, time.Time{}); err != nil || !fetched && len(batch.Events)+len(batch.Next) == 0 && !a.ready {
			t.Fatalf("stuck at %v: %v", positions, err)
		}
		for _, transaction := range batch.Transactions {
			for _, e := range transaction.Events {
				open = append(open, [2]int64{int64(transaction.XID), e.Order})
			}
		}
		if !batch.Partial && len(open)+len(batch.Next) > 0 {
			committed, open, commits = append(committed, open...), nil, commits-1
			for _, next := range batch.Next {
				positions[idOf(next)] = next.Offset
			}
		}
	}
	return committed
}

func TestTransactionsComeWholeAndInOrderAcrossARestart(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		log := drawLog(t)
		positions := map[partitionID]int64{{"p.transaction", 0}: 0, {"p.public.t", 0}: 0, {"p.public.t", 1}: 0, {"p.public.t", 2}: 0}
		got := log.assemble(t, positions, rapid.IntRange(0, 5).Draw(t, "commits before the restart"))
		if n := len(got); n > 0 && n < len(log.order) && log.order[n][0] == got[n-1][0] {
			t.Fatalf("a commit ended inside transaction %d", got[n-1][0])
		}
		if got = append(got, log.assemble(t, positions, 1000)...); !slices.Equal(got, log.order) {
			t.Fatalf("got %v, want %v", got, log.order)
		}
	})
}

func TestVersionsWithABaseKeepTheirPlaceAmongTransactions(t *testing.T) {
	const first, second = 1 << 40, 1 << 41 // bases
	id := partitionID{"p.public.t", 0}
	p := &partition{id: id, next: 3}
	a := newAssembler("p.transaction", map[partitionID]*partition{id: p}, func(string) (bool, error) { return true, nil })
	// The END of transaction 1 has been passed, 3 only truncates, and the base rises before 4.
	for _, e := range []struct{ xid, commit uint64 }{{1, first + 10}, {2, first + 20}, {4, second + 5}} {
		p.queue = append(p.queue, envelope.Event{
			Op: envelope.OpCreate, Order: 1, Origin: envelope.Origin{XID: e.xid}, Version: envelope.Version{Commit: e.commit},
		})
	}
	one := map[string]int64{"public.t": 1}
	a.add(envelope.Boundary{End: true, XID: 2, LSN: 30, Base: first, Events: one}, 0)
	a.add(envelope.Boundary{End: true, XID: 3, LSN: 40, Base: first}, 1)
	a.add(envelope.Boundary{End: true, XID: 4, LSN: 8, Base: second, Events: one}, 2)
	batch := &Batch{Floors: []envelope.Floor{{Cause: envelope.FloorTruncate, Version: envelope.Version{Commit: first + 30}}}}
	a.learn(batch)
	a.fence(map[partitionID]int64{id: 3})
	if err := a.release(batch, time.Time{}); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, transaction := range batch.Transactions {
		for _, e := range transaction.Events {
			got = append(got, fmt.Sprintf("%d %c", transaction.XID, e.Op))
		}
	}
	if want := []string{"2 c", "2 c", "3 t", "4 c"}; !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}
