// Package sweep deletes the keys that a table's topic has and the table lacks.
//
// A row can vanish without an event: in a gap, in a truncate, or with its partition. A cut is taken at the truncate, or
// before the table is read again. Once every row has been published after the cut, a key whose last record lies before
// the cut is stale. A sweep reads the topic beside the stream to find such keys. The topic is its only memory: a key
// that has got its delete is no longer stale, so a sweep can start over after a crash.
package sweep

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/connector/internal/backfill"
	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/connector/internal/emit"
	"github.com/walpost/walpost/connector/internal/fault"
	"github.com/walpost/walpost/connector/internal/publish"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/monitor"
	"github.com/walpost/walpost/internal/panics"
	"github.com/walpost/walpost/offsets"
)

const (
	// pollEvery is how often the state is searched for sweeps that have become due.
	pollEvery = time.Second
	// A sweep that failed is tried again after a wait that doubles up to longestWait.
	longestWait = time.Minute
	// maxTransient is how many transient errors in a row go unreported.
	maxTransient = 5
	// warningSubject is the subject of a table's warning about a sweep that fails.
	warningSubject = "sweep"
)

// Env is what sweeps work with.
type Env struct {
	Config   *config.Source
	Database config.Database
	Log      *slog.Logger
	Catalog  *catalog.Catalog

	// The rest belongs to the loop. Backfills is nil if there is no stream.
	State     *offsets.State
	Batch     *publish.Batch
	Emitter   *emit.Emitter
	Backfills *backfill.Runner
	// Rekeyed schedules a read of a table whose keys have got other bytes.
	Rekeyed func(context.Context, *offsets.Table) error
}

// Sweeper works through the sweeps in the state, one at a time. Only the loop calls its methods.
type Sweeper struct {
	Env

	// job is the sweep that is running. Cancel stops it, and done is closed once it has ended with err.
	job    *job
	cancel context.CancelFunc
	done   chan struct{}
	err    error
	// calls holds the work that the job is waiting for the loop to do.
	calls chan func(context.Context)
	wake  chan struct{}

	clients clients
	// observed is how many records of the open batch the job's window has been told of.
	observed int
	nextPoll time.Time
	failures map[*offsets.Table]failure
	// truncates holds the cut of the last truncate that was swept, so that a table which is truncated often does not
	// have all its topic read each time.
	truncates map[*offsets.Table]offsets.Cut
	// reported is the last failure that the user was told of.
	reported error
}

// failure is the consecutive failures of a table's sweep.
type failure struct {
	count   int
	retryAt time.Time
}

// New returns a sweeper that has not begun.
func New(env Env) *Sweeper {
	return &Sweeper{
		Env: env, calls: make(chan func(context.Context), 1), wake: make(chan struct{}, 1),
		failures: map[*offsets.Table]failure{}, truncates: map[*offsets.Table]offsets.Cut{},
	}
}

// Close stops the sweep that is running.
func (s *Sweeper) Close() {
	if s.job != nil {
		s.cancel()
		<-s.done
	}
	s.clients.close()
}

// Wake tells the loop that [Sweeper.Advance] has something to do.
func (s *Sweeper) Wake() <-chan struct{} { return s.wake }

func (s *Sweeper) wakeLoop() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Advance adds the deletes that are ready, and starts the next sweep. The stream must stand between two transactions.
func (s *Sweeper) Advance(ctx context.Context) error {
	if s.job != nil {
		select {
		case call := <-s.calls:
			call(ctx)
			return nil
		case <-s.done:
			s.conclude(ctx)
		default:
			return nil
		}
	}
	if !s.Emitter.TakeSweepScheduled() && time.Now().Before(s.nextPoll) {
		return nil
	}
	s.nextPoll = time.Now().Add(pollEvery)
	table, err := s.choose(ctx)
	if table == nil {
		s.clients.close()
		return err
	}
	s.start(ctx, table)
	return nil
}

// Finish runs every sweep to its end, or returns the error of a sweep that keeps failing. It stands in for the loop
// when no stream follows a snapshot.
func (s *Sweeper) Finish(ctx context.Context) error {
	for {
		if err := s.Advance(ctx); err != nil {
			return err
		}
		if s.reported != nil || s.job == nil && len(s.failures) == 0 {
			return s.reported
		}
		select {
		case <-s.wake:
		case <-time.After(pollEvery):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Sending must be called before the batch is handed to the publisher.
func (s *Sweeper) Sending() {
	s.observe()
	s.observed = 0
}

func (s *Sweeper) records() []kgo.Record { return s.Batch.Since(publish.Mark{}) }

// observe tells the running sweep of the keys that the stream has added to the batch.
func (s *Sweeper) observe() {
	if s.job == nil {
		return
	}
	records := s.records()
	for i := s.observed; i < len(records); i++ {
		if records[i].Topic == s.job.sweep.Topic {
			s.job.window.publish(records[i].Key)
		}
	}
	s.observed = len(records)
}

// choose returns the table with the oldest sweep that is due, or nil.
func (s *Sweeper) choose(ctx context.Context) (*offsets.Table, error) {
	var chosen *offsets.Table
	for table := range s.State.All() {
		if err := s.schedule(ctx, table); err != nil {
			return nil, err
		}
		if table.Sweep == nil {
			s.forgetFailures(table)
			continue
		}
		// A read that ends in a floor brings a later sweep, and may be there because the topic has lost records.
		superseded := slices.ContainsFunc(table.Readings(), func(r *offsets.Reading) bool { return r.Floor })
		if superseded || time.Now().Before(s.failures[table].retryAt) {
			continue
		}
		if chosen == nil || table.Sweep.Below.Compare(chosen.Sweep.Below) < 0 {
			chosen = table
		}
	}
	return chosen, nil
}

// schedule acts on what has happened to a table and leads to a sweep.
func (s *Sweeper) schedule(ctx context.Context, table *offsets.Table) error {
	switch {
	case table.Dropped != 0 && table.Dropped <= s.State.Position.Commit:
		return s.Emitter.Dropped(ctx, table)
	case table.Rekeyed:
		return s.Rekeyed(ctx, table)
	default:
		return nil
	}
}

func (s *Sweeper) start(ctx context.Context, table *offsets.Table) {
	j := &job{
		sweeper: s, cfg: s.Config, log: s.Log, clients: &s.clients, window: newWindow(maxKeys),
		stored: table, progress: table.Sweep, sweep: *table.Sweep, systemID: s.State.SystemID,
		table: offsets.Table{
			Schema: table.Schema, Name: table.Name, OID: table.OID, Parent: table.Parent, Truncated: table.Truncated,
		},
	}
	last := s.truncates[table]
	if j.sweep.Cause == envelope.MissedTruncate && last.Topic == j.sweep.Topic && last.TopicID == j.sweep.TopicID {
		j.clean = last.Ends
	}
	ctx, s.cancel = context.WithCancel(ctx)
	s.job, s.done = j, make(chan struct{})
	run := panics.Guard(func() error { return j.run(ctx) })
	go func() {
		defer s.wakeLoop()
		defer close(s.done)
		s.err = run()
	}()
}

// onLoop has the loop call f, and waits for that. The job's goroutine calls it.
func (s *Sweeper) onLoop(ctx context.Context, f func(context.Context) error) error {
	result := make(chan error, 1)
	s.calls <- func(ctx context.Context) { result <- f(ctx) }
	s.wakeLoop()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// commit returns once all that the loop has added so far is committed. The job's goroutine calls it.
func (s *Sweeper) commit(ctx context.Context) error {
	committed := make(chan struct{})
	err := s.onLoop(ctx, func(ctx context.Context) error {
		s.Batch.OnCommit(func() { close(committed) })
		if s.Backfills == nil { // Without a stream, nothing else ships the batch.
			return s.Emitter.Ship(ctx)
		}
		return nil
	})
	if err != nil {
		return err
	}
	select {
	case <-committed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// conclude acts on the end of the job. A sweep that fails never stops the stream.
func (s *Sweeper) conclude(ctx context.Context) {
	j, err := s.job, s.err
	s.cancel()
	s.job, s.nextPoll = nil, time.Time{}
	table, name := j.stored, j.table.String()
	switch gone := errors.Is(err, kerr.UnknownTopicOrPartition) && s.failures[table].count >= maxTransient; {
	case ctx.Err() != nil:
		return
	case gone || errors.Is(err, errVoid):
		s.Emitter.Log(slog.LevelInfo, "sweep given up", "table", name, "cause", err)
	case err != nil:
		s.fail(ctx, table, err)
		return
	default:
		s.Emitter.Log(slog.LevelInfo, "sweep finished", "table", name, "deleted", j.progress.Deleted)
		if j.sweep.Cause == envelope.MissedTruncate {
			s.truncates[table] = j.sweep.Cut
		}
	}
	if j.unreadable > 0 {
		s.Log.Warn("a topic keeps stale keys that key.converter cannot read; delete the topic to have it filled anew",
			"topic", j.sweep.Topic, "keys", j.unreadable)
	}
	s.forgetFailures(table)
	if table.Sweep == j.progress { // Otherwise a later sweep was scheduled meanwhile.
		table.Sweep = nil
		if table.Dropped == 0 {
			table.Parent = 0
		}
		s.State.Touch(table)
	}
}

func (s *Sweeper) fail(ctx context.Context, table *offsets.Table, err error) {
	s.clients.close()
	count := s.failures[table].count + 1
	s.failures[table] = failure{count, time.Now().Add(min(time.Second<<min(count-1, 10), longestWait))}
	if fault.Transient(err) && count <= maxTransient {
		s.Log.Info("a sweep will be tried again", "table", table.String(), "error", err)
		return
	}
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		err = fmt.Errorf("%w. Allow this principal Read on that topic", err)
	}
	s.reported = fmt.Errorf("deleting the stale keys of table %s: %w", table, err)
	text := fmt.Sprintf("its topic may hold rows that the table lacks, and cannot be searched for them: %.500s", err)
	if s.State.Warn(table, warningSubject, offsets.Warning{Text: text, Problem: true}) {
		monitor.From(ctx).CountError(monitor.SnapshotFailed)
		s.Log.Error("cannot delete a topic's stale keys, and will try again", "table", table.String(), "error", err)
	}
}

func (s *Sweeper) forgetFailures(table *offsets.Table) {
	delete(s.failures, table)
	s.State.Warn(table, warningSubject, offsets.Warning{})
}
