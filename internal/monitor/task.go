package monitor

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"
)

// Task is one connector or sink. Whoever starts it calls [Task.Run] and [Task.Status]. The other methods are for
// the work itself, which finds its task with [From].
type Task struct {
	Lanes

	monitor *Monitor
	kind    Kind
	name    string

	mu     sync.Mutex
	state  State // never Retrying or Stalled, which are worked out when asked for
	detail string
	// unfollowed is [Status.Unfollowed].
	unfollowed string
	// wasReady is set once the task has got beyond Starting.
	wasReady bool
	// fault is the last of the passing faults that have come since there was progress.
	fault *fault
	// gaveUp is set if the task has failed of such a fault.
	gaveUp  bool
	warning warning
	figures figures
}

type fault struct {
	stage Stage
	err   error
	since time.Time
}

func newTask(m *Monitor, kind Kind, name string) *Task {
	return &Task{monitor: m, kind: kind, name: name, state: Starting, figures: newFigures(kind, name)}
}

type taskKey struct{}

// From returns the task that ctx is the work of. If there is none it returns one that nobody looks at.
func From(ctx context.Context) *Task {
	if t, ok := ctx.Value(taskKey{}).(*Task); ok {
		return t
	}
	return newTask(New(0, ""), "", "")
}

// ErrInterlude is the cause with which a task's context ends if the task is to be run again, as after a pause.
// That is not the stop that slot.drop.on.stop speaks of.
var ErrInterlude = errors.New("the task is paused, or being restarted")

// Run calls work and returns its error, after which the task is [Stopped] or [Failed]. Work must use the context
// and the log that it is given. A task may be run again, and keeps its counters.
func (t *Task) Run(ctx context.Context, log *slog.Logger, work func(context.Context, *slog.Logger) error) error {
	t.mu.Lock()
	t.state, t.detail, t.wasReady, t.fault, t.gaveUp = Starting, "", false, nil, false
	t.mu.Unlock()

	reporting, stop := context.WithCancel(ctx)
	var reporter sync.WaitGroup
	reporter.Go(func() { t.logStalls(reporting, log.With(string(t.kind), t.name)) })
	err := work(context.WithValue(ctx, taskKey{}, t), slog.New(warningHandler{log.Handler(), t}))
	stop()
	reporter.Wait()

	t.clear(time.Now())
	t.mu.Lock()
	defer t.mu.Unlock()
	t.state, t.detail = Stopped, ""
	if err != nil {
		t.state, t.detail, t.gaveUp = Failed, err.Error(), t.fault != nil && errors.Is(err, t.fault.err)
		t.figures.errors[Fatal]++
	}
	t.fault, t.unfollowed, t.figures.gauges = nil, "", gauges{}
	return err
}

// logStalls says when a stall begins, moves to another stage, and ends.
func (t *Task) logStalls(ctx context.Context, log *slog.Logger) {
	var stalledAt Stage
	for tick := time.Tick(t.SampleEvery()); ; {
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
		switch status := t.Status(); {
		case status.State == Stalled && status.Stage != stalledAt:
			stalledAt = status.Stage
			log.Warn("stalled", "stage", status.Stage, "for", status.For.Round(time.Second).String(), "cause", status.Detail)
		case status.State != Stalled && stalledAt != "":
			stalledAt = ""
			log.Info("no longer stalled")
		}
	}
}

// SampleEvery is how often work should look at its servers, so that a stall is found in time.
func (t *Task) SampleEvery() time.Duration { return t.monitor.patience / 6 }

// Served reports whether the task's metrics can be asked for. If not, those that cost a connection may be left out.
func (t *Task) Served() bool { return t.monitor.served.Load() }

// Enter says that the task is [Starting], [Standby], [Snapshotting] or [Streaming].
func (t *Task) Enter(state State, detail string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.state, t.detail, t.wasReady = state, detail, t.wasReady || state != Starting
	if state == Standby {
		t.fault, t.unfollowed, t.figures.gauges = nil, "", gauges{slot: t.figures.slot}
	}
}

// SetUnfollowed names the captured tables whose changes do not arrive. The task is not ready while there are any.
func (t *Task) SetUnfollowed(tables string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unfollowed = tables
}

// standingBy is asked again several times a second.
var standingBy = Wait{Stage: StageSource, What: "asking whether the slot is free"}

// StandBy says that a connector has just found the slot taken.
func (t *Task) StandBy(detail string) {
	t.Main.Begin(standingBy)
	t.Enter(Standby, detail)
}

// Retry says that an attempt has ended with a fault that may pass. Its waits end with it, but their time counts on.
func (t *Task) Retry(stage Stage, err error) {
	since := t.clear(time.Now())
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.fault != nil && t.fault.since.Before(since) {
		since = t.fault.since
	}
	t.fault, t.figures.queued = &fault{stage, err, since}, 0
	t.figures.retries[stage]++
}

// CountRetry counts a passing fault that has ended no attempt.
func (t *Task) CountRetry(stage Stage) { t.update(func(f *figures) { f.retries[stage]++ }) }

// Progress says that the task has delivered something, or has found that there is nothing to deliver.
// Merely connecting again is not that: the next attempt may fail at the same record.
func (t *Task) Progress() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.fault = nil
	t.figures.progress++
}

// Status returns how the task is doing now.
func (t *Task) Status() Status {
	now, patience := time.Now(), t.monitor.patience
	held, stalled := t.stalled(now, patience)
	t.mu.Lock()
	defer t.mu.Unlock()
	s := Status{Kind: t.kind, Name: t.name, State: t.state, Detail: t.detail, Unfollowed: t.unfollowed, NeedsRestart: t.gaveUp || held.hung}
	switch {
	case t.fault != nil && (!stalled || held.Stage == StageStart):
		s.State, s.Stage, s.For, s.Detail = Retrying, t.fault.stage, now.Sub(t.fault.since), t.fault.err.Error()
		if stalled || s.For >= patience {
			s.State = Stalled
		} else if !t.wasReady {
			s.State = Starting
		}
	case stalled:
		s.State, s.Stage, s.For, s.Detail = Stalled, held.Stage, now.Sub(held.since), held.What
		// What began the wait may have been logged just before it. The wait for a table says all that its warning does.
		if t.warning.at.After(held.since.Add(-time.Second)) && held.Stage != StageTable {
			s.Detail += "; last warning: " + t.warning.text
		}
	}
	return s
}
