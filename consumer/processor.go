package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/walpost/walpost/envelope"
)

// Processor handles an event, a transaction, a batch, or what an earlier step of a [Chain] made of one.
// Its result is nil for success, [ErrSkipped], or any other error for a failure.
type Processor[T any] func(ctx context.Context, in T) error

// ErrSkipped is the result for an input that was none of a processor's business. It counts as done.
var ErrSkipped = errors.New("skipped")

// Failure is the result of a processor that failed. A [Runner] makes one of any other error.
type Failure struct { //nolint:errname // It is one of the three results, beside success and a skip.
	// Processor is the name given by the innermost [Named], if any.
	Processor string
	Reason    error
	Time      time.Time
	// Retry is set if the same input may succeed later.
	Retry bool
}

func (f *Failure) Error() string {
	if f.Processor == "" {
		return f.Reason.Error()
	}
	return fmt.Sprintf("%s: %v", f.Processor, f.Reason)
}

// Unwrap returns the reason.
func (f *Failure) Unwrap() error { return f.Reason }

// Retry marks an error as one that may pass, so that the runner tries the input again. It returns nil for nil.
func Retry(err error) error {
	if err == nil {
		return nil
	}
	return &Failure{Reason: err, Time: time.Now(), Retry: true}
}

// isSkip is like errors.Is for [ErrSkipped], except that a skip joined with a failure is a failure.
func isSkip(err error) bool {
	switch wrapper := err.(type) { //nolint:errorlint // This is the unwrapping.
	case interface{ Unwrap() error }:
		return isSkip(wrapper.Unwrap())
	case interface{ Unwrap() []error }:
		parts := wrapper.Unwrap()
		return len(parts) > 0 && !slices.ContainsFunc(parts, func(part error) bool { return !isSkip(part) })
	default:
		return errors.Is(err, ErrSkipped)
	}
}

// asFailure returns a failure of its own for err, or nil if err is success or a skip.
func asFailure(err error) *Failure {
	if err == nil || isSkip(err) {
		return nil
	}
	failure := Failure{Reason: err, Time: time.Now()}
	if inner, ok := errors.AsType[*Failure](err); ok {
		if failure = *inner; error(inner) != err { //nolint:errorlint // What has been wrapped around it must stay.
			failure.Reason = err
		}
	}
	return &failure
}

// Named puts a name on a processor's failures.
func Named[T any](name string, p Processor[T]) Processor[T] {
	return func(ctx context.Context, in T) error {
		err := p(ctx, in)
		failure := asFailure(err)
		if failure == nil || failure.Processor != "" {
			return err
		}
		failure.Processor = name
		return failure
	}
}

// Filter skips what keep does not accept.
func Filter[T any](keep func(T) bool, p Processor[T]) Processor[T] {
	return func(ctx context.Context, in T) error {
		if !keep(in) {
			return ErrSkipped
		}
		return p(ctx, in)
	}
}

// ByTable gives each event to the processor for its schema.table, and skips those of other tables.
func ByTable(routes map[string]Processor[*envelope.Event]) Processor[*envelope.Event] {
	return route((*envelope.Event).Table, routes)
}

// ByOp gives each event to the processor for its operation, and skips the others.
func ByOp(routes map[envelope.Op]Processor[*envelope.Event]) Processor[*envelope.Event] {
	return route(func(e *envelope.Event) envelope.Op { return e.Op }, routes)
}

func route[T any, K comparable](key func(T) K, routes map[K]Processor[T]) Processor[T] {
	return func(ctx context.Context, in T) error {
		if p, ok := routes[key(in)]; ok {
			return p(ctx, in)
		}
		return ErrSkipped
	}
}

// FanOut gives each input to all the processors in turn, up to the first that fails; a retry begins
// again with the first of all. The input is skipped if each of them skips it.
func FanOut[T any](processors ...Processor[T]) Processor[T] {
	return func(ctx context.Context, in T) error {
		result := ErrSkipped
		for _, p := range processors {
			if err := p(ctx, in); err == nil {
				result = nil
			} else if !isSkip(err) {
				return err
			}
		}
		return result
	}
}

// Chain feeds what step makes of each input to next, which may be another chain.
// An error from step, or [ErrSkipped], is the chain's result.
func Chain[T, U any](step func(context.Context, T) (U, error), next Processor[U]) Processor[T] {
	return func(ctx context.Context, in T) error {
		out, err := step(ctx, in)
		if err != nil {
			return err
		}
		return next(ctx, out)
	}
}
