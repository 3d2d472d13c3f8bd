// Package retry keeps long-running work going through faults that pass.
package retry

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"
)

const (
	firstWait      = 100 * time.Millisecond
	defaultMaxWait = 10 * time.Second
	// stableAfter is longer than any timeout by which an attempt finds out that it gets nowhere.
	stableAfter = 5 * time.Minute
)

// Policy says which faults are worth another attempt, how often, and how soon.
type Policy struct {
	Transient func(error) bool
	// Max is how many retries in a row may be made; negative is no limit.
	Max int
	// MaxWait caps the wait between attempts, which doubles from a tenth of a second. Zero means ten seconds.
	MaxWait time.Duration
	// Progress, if not nil, returns a count that rises whenever the work gets somewhere.
	Progress func() int64
}

// Run calls attempt until it returns nil or a fault that lasts. Once ctx has ended it returns nil.
//
// An attempt calls up, from any goroutine, once it has reached its servers. Until the first such call every error
// is final, since a server that was never there is more likely a mistake than an outage.
//
// Reaching the servers does not end a row of retries, since the attempt may fail at the same point as the last.
// Progress does, and so does staying up for five minutes, as a standby does without progress.
func (p Policy) Run(ctx context.Context, log *slog.Logger, attempt func(ctx context.Context, up func()) error) error {
	var (
		everUp  bool
		retries int
		backoff = Backoff{Max: p.MaxWait}
	)
	for {
		var upSince atomic.Pointer[time.Time]
		before := p.progress()
		err := attempt(ctx, func() { upSince.CompareAndSwap(nil, new(time.Now())) })
		if err == nil || ctx.Err() != nil {
			return nil //nolint:nilerr // What fails while stopping fails because of that.
		}
		if since := upSince.Load(); since != nil {
			everUp = true
			if p.progress() > before || time.Since(*since) > stableAfter {
				retries = 0
			}
			// Work that fails as soon as it is up keeps backing off.
			if time.Since(*since) > backoff.limit() {
				backoff.Reset()
			}
		}
		if !everUp || !p.Transient(err) {
			return err
		}
		if p.Max >= 0 && retries >= p.Max {
			return fmt.Errorf("giving up after %d retries: %w", retries, err)
		}
		retries++
		log.Warn("retrying", "attempt", retries, "error", err)
		if !backoff.Wait(ctx) {
			return nil
		}
	}
}

func (p Policy) progress() int64 {
	if p.Progress == nil {
		return 0
	}
	return p.Progress()
}

// Backoff is a wait that doubles each time. Its zero value is ready to use.
type Backoff struct {
	// Min is the first wait, and Max caps the wait. Zero means a tenth of a second, and ten seconds.
	Min, Max time.Duration
	last     time.Duration
}

// Wait sleeps, and reports false if ctx ended first.
func (b *Backoff) Wait(ctx context.Context) bool {
	b.last = min(max(2*b.last, cmp.Or(b.Min, firstWait)), b.limit())
	// Up to a quarter less, so that copies that failed together do not come back together.
	return Sleep(ctx, b.last-rand.N(b.last/4+1)) == nil
}

// Sleep waits for d, or returns the error of a ctx that ends before that.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Reset makes the next wait the shortest again.
func (b *Backoff) Reset() { b.last = 0 }

func (b *Backoff) limit() time.Duration {
	if b.Max > 0 {
		return b.Max
	}
	return defaultMaxWait
}
