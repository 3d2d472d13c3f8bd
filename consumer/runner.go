package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/panics"
	"github.com/walpost/walpost/internal/retry"
)

// Order says which events must be processed one after another, in the order of their source.
// Kafka itself keeps only the order of each key; for more, see [KafkaConfig.TransactionTopic].
type Order int

// The orders, from the strictest to the freest.
const (
	Global Order = iota
	PerTransaction
	PerTable
	PerKey // but all events of a table without a key, and a truncate after all that came before it
	Unordered
)

const defaultWorkers = 8

// Runner feeds a processor from a source. Its methods return nil at the source's end or when their
// context ends, and otherwise the source's error or a [*Failure].
type Runner struct {
	Source Source
	Order  Order
	// Workers is how many inputs may be processed at once where Order allows it. Zero means 8.
	Workers int
	// MaxRetries is how often one input is tried again, with back-off, after failures that ask for it.
	// Zero means without limit.
	MaxRetries int
	Observer   Observer
}

// Observer is told what a [Runner] does. Any of its functions may be nil.
type Observer struct {
	Started func()
	// Processed follows each call of the processor, in its goroutine, with nil, [ErrSkipped] or a [*Failure].
	Processed func(result error, took time.Duration)
	Committed func(batch *Batch)
	Stopped   func(err error)
}

// Events gives p each event.
func (r Runner) Events(ctx context.Context, p Processor[*envelope.Event]) error {
	lane := r.eventLanes()
	return r.run(ctx, func(ctx context.Context, batch *Batch) error {
		events := batch.Events
		for len(events) > 0 {
			// A truncate concerns every key, so it is processed alone.
			n := 1
			for n < len(events) && events[0].Op != envelope.OpTruncate && events[n].Op != envelope.OpTruncate {
				n++
			}
			if err := spread(ctx, r, events[:n], lane, p); err != nil {
				return err
			}
			events = events[n:]
		}
		return nil
	})
}

// eventLanes returns a function that is equal for events that must keep their order, or nil if all must.
func (r Runner) eventLanes() func(*envelope.Event) uint64 {
	seed := maphash.MakeSeed()
	switch r.Order {
	case PerTransaction:
		return func(e *envelope.Event) uint64 { return e.Origin.XID }
	case PerTable:
		return func(e *envelope.Event) uint64 {
			return maphash.String(seed, e.Origin.Schema) + maphash.String(seed, e.Origin.Table)
		}
	case PerKey:
		return func(e *envelope.Event) uint64 {
			hash := maphash.String(seed, e.Record.Topic)
			for i := range e.Key.Len() {
				hash = 31*hash + maphash.Bytes(seed, e.Key.At(i).JSON())
			}
			return hash
		}
	case Unordered:
		return roundRobin[envelope.Event]()
	default:
		return nil
	}
}

func roundRobin[T any]() func(*T) uint64 {
	var turn uint64
	return func(*T) uint64 { turn++; return turn }
}

// Transactions gives p each transaction whole, however large. The source must assemble them.
// They are processed one after another, unless Order is PerTransaction or Unordered.
func (r Runner) Transactions(ctx context.Context, p Processor[*envelope.Transaction]) error {
	var lane func(*envelope.Transaction) uint64
	if r.Order == PerTransaction || r.Order == Unordered {
		lane = roundRobin[envelope.Transaction]()
	}
	var begun []envelope.Event
	return r.run(ctx, func(ctx context.Context, batch *Batch) error {
		whole := batch.Transactions
		if len(whole) == 0 {
			if len(batch.Events) > 0 {
				return errors.New("the source does not assemble transactions: set KafkaConfig.TransactionTopic or Lines.Transactions")
			}
			return nil
		}
		if begun != nil {
			whole[0].Events, begun = append(begun, whole[0].Events...), nil
		}
		if last := len(whole) - 1; batch.Partial {
			whole, begun = whole[:last], whole[last].Events
		}
		return spread(ctx, r, whole, lane, p)
	})
}

// Batches gives p each batch, one after another, the empty ones too.
func (r Runner) Batches(ctx context.Context, p Processor[*Batch]) error {
	return r.run(ctx, func(ctx context.Context, batch *Batch) error { return attempt(ctx, r, batch, p) })
}

// run reads the next batch while it processes one.
func (r Runner) run(ctx context.Context, process func(context.Context, *Batch) error) (err error) {
	if r.Observer.Started != nil {
		r.Observer.Started()
	}
	reading, stop := context.WithCancel(ctx)
	defer stop() // in case process panics
	batches := make(chan *Batch)
	var readErr error
	var reader sync.WaitGroup
	reader.Go(func() {
		defer close(batches)
		readErr = panics.Guard(func() error { return r.read(reading, batches) })()
	})
	err = r.drain(ctx, batches, process)
	stop()
	reader.Wait()

	if err = cmp.Or(err, readErr); ctx.Err() != nil {
		err = nil
	}
	if r.Observer.Stopped != nil {
		r.Observer.Stopped(err)
	}
	return err
}

func (r Runner) read(ctx context.Context, batches chan<- *Batch) error {
	for {
		batch, err := r.Source.Read(ctx)
		if err == io.EOF { //nolint:errorlint // A wrapped EOF is a broken connection.
			return nil
		} else if err != nil {
			return err
		}
		select {
		case batches <- batch:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (r Runner) drain(ctx context.Context, batches <-chan *Batch, process func(context.Context, *Batch) error) error {
	for batch := range batches {
		if err := process(ctx, batch); err != nil {
			return err
		}
		if err := r.Source.Commit(ctx, batch); err != nil {
			return fmt.Errorf("committing a position: %w", err)
		}
		if r.Observer.Committed != nil {
			r.Observer.Committed(batch)
		}
	}
	return nil
}

// spread processes the inputs of each lane in order, and the lanes at once.
func spread[T any](ctx context.Context, r Runner, inputs []T, lane func(*T) uint64, p Processor[*T]) error {
	lanes := make([][]*T, max(1, cmp.Or(r.Workers, defaultWorkers)))
	for i := range inputs {
		var n uint64
		if lane != nil {
			n = lane(&inputs[i]) % uint64(len(lanes))
		}
		lanes[n] = append(lanes[n], &inputs[i])
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, inputs := range lanes {
		group.Go(func() error {
			for _, in := range inputs {
				if err := attempt(ctx, r, in, p); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func attempt[T any](ctx context.Context, r Runner, in T, p Processor[T]) error {
	var backoff retry.Backoff
	for retries := 0; ctx.Err() == nil; retries++ {
		start := time.Now()
		result := p(ctx, in)
		failure := asFailure(result)
		if failure != nil {
			result = failure
		}
		if r.Observer.Processed != nil {
			r.Observer.Processed(result, time.Since(start))
		}
		if failure == nil {
			return nil
		}
		if !failure.Retry || r.MaxRetries > 0 && retries >= r.MaxRetries {
			return failure
		}
		backoff.Wait(ctx)
	}
	return ctx.Err()
}
