package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/walpost/walpost/consumer"
	"github.com/walpost/walpost/envelope"
)

// change is an event whose offset is its place among the others.
type change struct {
	op      string
	table   string
	id, xid int
}

func linesOf(changes ...change) string {
	var text strings.Builder
	for offset, c := range changes {
		key := fmt.Sprintf(`{"id":%d}`, c.id)
		after := key
		switch c.op {
		case "t":
			key, after = "null", "null"
		case "d":
			after = "null"
		}
		fmt.Fprintf(&text, `{"topic":"shop.public.%s","offset":%d,"key":%s,"payload":{"op":%q,"after":%s,`+
			`"source":{"schema":"public","table":%[1]q,"txId":%[6]d,"sequence":"[\"%[6]d\",\"%[2]d\"]"}}}`+"\n", c.table, offset, key, c.op, after, c.xid)
	}
	return text.String()
}

func oneBatch(changes ...change) *consumer.Lines {
	return consumer.NewLines(strings.NewReader(linesOf(changes...)))
}

func batchEach(changes ...change) *consumer.Lines {
	return consumer.NewLines(iotest.OneByteReader(strings.NewReader(linesOf(changes...))))
}

func inserts(n int) (changes []change) {
	for id := range n {
		changes = append(changes, change{"c", "orders", id, id + 1})
	}
	return changes
}

// span is when an input was being processed, in the fake time of a bubble.
type span struct{ start, end time.Time }

// timeline processes inputs for uneven lengths of time.
type timeline struct {
	mu           sync.Mutex
	spans        map[int64]span
	active, most int
}

func (l *timeline) process(t *testing.T, offset int64) {
	l.mu.Lock()
	l.active++
	l.most = max(l.most, l.active)
	l.mu.Unlock()

	start := time.Now()
	time.Sleep(time.Duration(1+offset*7%13) * time.Second)

	l.mu.Lock()
	defer l.mu.Unlock()
	if _, again := l.spans[offset]; again {
		t.Errorf("offset %d came twice", offset)
	}
	l.active--
	l.spans[offset] = span{start, time.Now()}
}

func TestEachOrderIsKeptAndTheRestRunsAtOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var changes []change
	for i := range 400 {
		changes = append(changes, change{"u", fmt.Sprint("t", random.IntN(30)), random.IntN(4), 1 + i/5})
	}
	changes[150].op, changes[151].op = "t", "t"

	for name, c := range map[string]struct {
		order consumer.Order
		bound func(a, b change) bool
	}{
		"global":          {consumer.Global, func(_, _ change) bool { return true }},
		"per transaction": {consumer.PerTransaction, func(a, b change) bool { return a.xid == b.xid }},
		"per table":       {consumer.PerTable, func(a, b change) bool { return a.table == b.table }},
		"per key":         {consumer.PerKey, func(a, b change) bool { return a.table == b.table && a.id == b.id }},
		"none":            {consumer.Unordered, func(_, _ change) bool { return false }},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				line := timeline{spans: map[int64]span{}}
				runner := consumer.Runner{Source: oneBatch(changes...), Order: c.order, Workers: 4}
				err := runner.Events(t.Context(), func(_ context.Context, e *envelope.Event) error {
					line.process(t, e.Record.Offset)
					return nil
				})
				if err != nil || len(line.spans) != len(changes) {
					t.Fatalf("%d events were processed: %v", len(line.spans), err)
				}
				if serial := c.order == consumer.Global; line.most > 4 || serial != (line.most == 1) {
					t.Errorf("%d events were processed at once", line.most)
				}
				for j, later := range changes {
					for i, earlier := range changes[:j] {
						bound := c.bound(earlier, later) || earlier.op == "t" || later.op == "t"
						if bound && line.spans[int64(j)].start.Before(line.spans[int64(i)].end) {
							t.Fatalf("event %d, %v, began before event %d, %v, was done", j, later, i, earlier)
						}
					}
				}
			})
		})
	}
}

func TestTransactionsComeWholeAndOverlapOnlyIfAllowed(t *testing.T) {
	changes := []change{{"c", "orders", 1, 7}, {"c", "orders", 2, 8}, {"c", "items", 1, 7}, {"d", "items", 2, 9}, {"c", "items", 3, 8}}
	for order, atOnce := range map[consumer.Order]int{consumer.Global: 1, consumer.PerKey: 1, consumer.PerTransaction: 3} {
		synctest.Test(t, func(t *testing.T) {
			source, line := oneBatch(changes...), timeline{spans: map[int64]span{}}
			source.Transactions = true
			var offsets [3][]int64
			err := consumer.Runner{Source: source, Order: order}.Transactions(t.Context(), func(_ context.Context, tx *envelope.Transaction) error {
				for _, e := range tx.Events {
					offsets[tx.XID-7] = append(offsets[tx.XID-7], e.Record.Offset)
				}
				line.process(t, int64(tx.XID))
				return nil
			})
			if diff := cmp.Diff([3][]int64{{0, 2}, {1, 4}, {3}}, offsets); err != nil || diff != "" || line.most != atOnce {
				t.Errorf("order %d: %d at once, %v: %s", order, line.most, err, diff)
			}
		})
	}

	err := consumer.Runner{Source: oneBatch(changes...)}.Transactions(t.Context(), func(context.Context, *envelope.Transaction) error { return nil })
	if err == nil || !strings.Contains(err.Error(), "does not assemble transactions") {
		t.Errorf("a source of loose events gave %v", err)
	}
}

func TestAPositionIsCommittedOnlyWhenAllBeforeItIsDone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Three batches of ten events, of which the second has a slow one and the third a bad one.
		lines := slices.Collect(strings.Lines(linesOf(inserts(30)...)))
		var parts []io.Reader
		for part := range slices.Chunk(lines, 10) {
			parts = append(parts, strings.NewReader(strings.Join(part, "")))
		}
		var done [30]atomic.Bool
		var committed []int64
		runner := consumer.Runner{Source: consumer.NewLines(io.MultiReader(parts...)), Order: consumer.Unordered}
		runner.Observer.Committed = func(batch *consumer.Batch) {
			committed = append(committed, batch.Next[0].Offset)
			for offset := range batch.Next[0].Offset {
				if !done[offset].Load() {
					t.Errorf("%d was committed before %d was done", batch.Next[0].Offset, offset)
				}
			}
		}
		bad := errors.New("bad")
		err := runner.Events(t.Context(), func(_ context.Context, e *envelope.Event) error {
			switch e.Record.Offset {
			case 11:
				time.Sleep(time.Hour)
			case 21:
				return bad
			}
			done[e.Record.Offset].Store(true)
			return nil
		})
		if !errors.Is(err, bad) || !slices.Equal(committed, []int64{10, 20}) {
			t.Errorf("committed %v, and ended with %v", committed, err)
		}
	})
}

func TestOnlyFailuresThatAskForItAreRetried(t *testing.T) {
	down := errors.New("down")
	for name, c := range map[string]struct {
		result            error
		maxRetries, calls int
		fails             bool
	}{
		"until it passes": {result: consumer.Retry(down), calls: 21},
		"when wrapped":    {result: fmt.Errorf("cache: %w", consumer.Retry(down)), calls: 21},
		"up to the limit": {result: consumer.Retry(down), maxRetries: 2, calls: 3, fails: true},
		"not otherwise":   {result: down, calls: 1, fails: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				calls, start := 0, time.Now()
				runner := consumer.Runner{Source: oneBatch(inserts(1)...), MaxRetries: c.maxRetries}
				err := runner.Events(t.Context(), func(context.Context, *envelope.Event) error {
					if calls++; calls > 20 {
						return nil
					}
					return c.result
				})
				_, isFailure := errors.AsType[*consumer.Failure](err)
				if calls != c.calls || errors.Is(err, down) != c.fails || isFailure != c.fails {
					t.Errorf("%d calls ended with %v", calls, err)
				}
				if waited := time.Since(start); (waited > 0) != (calls > 1) {
					t.Errorf("%d calls took %v", calls, waited)
				}
			})
		})
	}
}

func TestStoppingCommitsNothingThatIsUnfinished(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		commits := 0
		runner := consumer.Runner{Source: batchEach(inserts(3)...), Observer: consumer.Observer{Committed: func(*consumer.Batch) { commits++ }}}
		err := runner.Batches(ctx, func(_ context.Context, batch *consumer.Batch) error {
			if batch.Events[0].Record.Offset == 1 {
				return consumer.Retry(errors.New("down"))
			}
			return nil
		})
		if err != nil || commits != 1 {
			t.Errorf("%d commits, and %v", commits, err)
		}
	})
}

func TestTheObserverHearsOfEachStep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var heard []string
		hear := func(words ...any) { heard = append(heard, strings.TrimSpace(fmt.Sprintln(words...))) }
		runner := consumer.Runner{Source: batchEach(inserts(3)...), Observer: consumer.Observer{
			Started:   func() { hear("started") },
			Processed: func(result error, took time.Duration) { hear("processed", result, took) },
			Committed: func(batch *consumer.Batch) { hear("committed", batch.Next[0].Offset) },
			Stopped:   func(err error) { hear("stopped", err) },
		}}
		err := runner.Events(t.Context(), consumer.Named("index", func(_ context.Context, e *envelope.Event) error {
			time.Sleep(time.Second)
			return []error{nil, consumer.ErrSkipped, errors.New("full")}[e.Record.Offset]
		}))
		want := []string{
			"started", "processed <nil> 1s", "committed 1", "processed skipped 1s", "committed 2", "processed index: full 1s", "stopped index: full",
		}
		if diff := cmp.Diff(want, heard); diff != "" {
			t.Error(diff)
		}
		if failure, ok := errors.AsType[*consumer.Failure](err); !ok || failure.Processor != "index" || failure.Retry || !failure.Time.Equal(time.Now()) {
			t.Errorf("got %#v", err)
		}
	})
}
