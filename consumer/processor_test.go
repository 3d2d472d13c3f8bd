package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/walpost/walpost/consumer"
	"github.com/walpost/walpost/envelope"
)

type eventProcessor = consumer.Processor[*envelope.Event]

func TestFiltersAndRoutesChooseTheProcessor(t *testing.T) {
	var calls []string
	note := func(name string) eventProcessor {
		return func(_ context.Context, e *envelope.Event) error {
			calls = append(calls, fmt.Sprint(name, e.Record.Offset))
			return nil
		}
	}
	skipped := 0
	runner := consumer.Runner{Source: oneBatch(
		change{"c", "orders", 1, 1}, change{"d", "orders", 1, 1}, change{"u", "orders", 1, 1},
		change{"c", "items", 1, 1}, change{"c", "items", 1, 2}, change{"c", "others", 1, 2},
	)}
	runner.Observer.Processed = func(result error, _ time.Duration) {
		if errors.Is(result, consumer.ErrSkipped) {
			skipped++
		}
	}
	err := runner.Events(t.Context(), consumer.ByTable(map[string]eventProcessor{
		"public.orders": consumer.ByOp(map[envelope.Op]eventProcessor{envelope.OpCreate: note("create"), envelope.OpDelete: note("delete")}),
		"public.items":  consumer.Filter(func(e *envelope.Event) bool { return e.Origin.XID == 2 }, note("item")),
	}))
	if want := []string{"create0", "delete1", "item4"}; err != nil || !slices.Equal(calls, want) || skipped != 3 {
		t.Errorf("got %v and %d skips, %v; want %v and 3", calls, skipped, err, want)
	}
}

func TestFanOutStopsAtAFailureAndSkipsOnlyIfAllDo(t *testing.T) {
	bad, skip := errors.New("bad"), consumer.ErrSkipped
	for _, c := range []struct {
		results []error
		calls   int
		want    error
	}{
		{[]error{nil, skip}, 2, nil},
		{[]error{skip, fmt.Errorf("not mine: %w", skip), errors.Join(skip, skip)}, 3, skip},
		{[]error{nil, bad, nil}, 2, bad},
		{[]error{errors.Join(skip, bad), nil}, 1, bad},
	} {
		calls := 0
		next := func(context.Context, int) error { calls++; return c.results[calls-1] }
		err := consumer.FanOut(slices.Repeat([]consumer.Processor[int]{next}, len(c.results))...)(t.Context(), 0)
		if !errors.Is(err, c.want) || calls != c.calls {
			t.Errorf("%q: got %v after %d calls", c.results, err, calls)
		}
	}
}

func TestASkipJoinedWithAFailureStopsTheRunner(t *testing.T) {
	bad := errors.New("bad")
	err := consumer.Runner{Source: oneBatch(inserts(1)...)}.Events(t.Context(), func(context.Context, *envelope.Event) error {
		return errors.Join(consumer.ErrSkipped, bad)
	})
	if !errors.Is(err, bad) {
		t.Errorf("got %v", err)
	}
}

func TestAChainFeedsEachStepAndNamesTheOneThatFails(t *testing.T) {
	var stored []int
	store := consumer.Named("store", func(_ context.Context, n int) error {
		if n < 0 {
			return consumer.Retry(errors.New("busy"))
		}
		stored = append(stored, n)
		return nil
	})
	parse := func(_ context.Context, text string) (int, error) { return strconv.Atoi(text) }
	double := func(_ context.Context, n int) (int, error) { return 2 * n, nil }
	chain := consumer.Named("chain", consumer.Chain(parse, consumer.Chain(double, store)))

	if err := chain(t.Context(), "21"); err != nil || !slices.Equal(stored, []int{42}) {
		t.Errorf("stored %v, %v", stored, err)
	}
	for input, want := range map[string]consumer.Failure{"x": {Processor: "chain"}, "-1": {Processor: "store", Retry: true}} {
		got, ok := errors.AsType[*consumer.Failure](chain(t.Context(), input))
		if !ok || got.Processor != want.Processor || got.Retry != want.Retry || got.Reason == nil || got.Time.IsZero() {
			t.Errorf("%s: got %+v", input, got)
		}
	}
}
