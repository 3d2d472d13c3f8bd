package worker

import (
	"context"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/walpost/walpost/connector"
	"github.com/walpost/walpost/consumer/pgsink"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/internal/monitor"
	"github.com/walpost/walpost/internal/panics"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/internal/registry"
	"github.com/walpost/walpost/internal/retry"
)

// stopPatience is how long a copy may take to stop. After that it is left to itself, which is safe: its successor
// contends with it as any standby would.
const stopPatience = 40 * time.Second

// copies is this worker's copy of each connector that is wanted.
type copies struct {
	cfg   *config.Worker
	tasks *monitor.Monitor
	log   *slog.Logger
	// ended gets a token when a copy has stopped.
	ended chan struct{}

	mu     sync.Mutex
	byName map[string]*runningCopy
}

type runningCopy struct {
	// wish is the latest that the copy has been brought in line with.
	wish   *wish
	task   *monitor.Task
	cancel context.CancelCauseFunc
	done   chan struct{}
	// stopping is set once it has been told to stop.
	stopping bool
}

func newCopies(cfg *config.Worker, tasks *monitor.Monitor, log *slog.Logger) *copies {
	return &copies{cfg: cfg, tasks: tasks, log: log, ended: make(chan struct{}, 1), byName: map[string]*runningCopy{}}
}

// run starts and stops copies as the wishes change. Once ctx has ended it stops all, and then returns.
func (c *copies) run(ctx context.Context, s *store) {
	var stoppers sync.WaitGroup
	defer stoppers.Wait()
	for ctx.Err() == nil {
		var wishes map[string]*wish
		moved := s.read(func(v *view) { wishes = maps.Clone(v.wishes) })
		c.reconcile(ctx, wishes, &stoppers)
		select {
		case <-moved:
		case <-c.ended:
		case <-ctx.Done():
		}
	}
	c.reconcile(ctx, nil, &stoppers)
}

func (c *copies) reconcile(ctx context.Context, wishes map[string]*wish, stoppers *sync.WaitGroup) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, own := range c.byName {
		var cause error
		switch wanted := wishes[name]; {
		case own.stopping:
			continue
		case wanted == nil || wanted.State == stopped:
		case wanted.State != running, wanted.Run != own.wish.Run, wanted.Retry != own.wish.Retry && own.report().inTrouble():
			cause = monitor.ErrInterlude
		default:
			if wanted.Tracking != own.wish.Tracking {
				own.task.ForgetTopics()
			}
			own.wish = wanted
			continue
		}
		own.stopping = true
		own.cancel(cause)
		stoppers.Go(func() { c.awaitEnd(name, own) })
	}
	for name, wanted := range wishes {
		if wanted.State == running && c.byName[name] == nil {
			c.byName[name] = c.start(ctx, name, wanted)
		}
	}
}

func (c *copies) awaitEnd(name string, own *runningCopy) {
	select {
	case <-own.done:
	case <-time.After(stopPatience):
		c.log.Error("a connector does not stop; going on without it", "connector", name, "waited", stopPatience)
	}
	c.tasks.Remove(own.task)
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.byName, name)
	select {
	case c.ended <- struct{}{}:
	default:
	}
}

func (c *copies) start(ctx context.Context, name string, wanted *wish) *runningCopy {
	kind, log := monitor.Connector, c.log.With("connector", name)
	if wanted.isSink() {
		kind = monitor.Sink
	}
	own := &runningCopy{wish: wanted, task: c.tasks.Add(kind, name), done: make(chan struct{})}
	ctx, own.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	go func() {
		defer close(own.done)
		err := own.task.Run(ctx, c.log, func(ctx context.Context, log *slog.Logger) error {
			return kafka.WithGrant(panics.Guard(func() error { return c.work(ctx, name, wanted, log) })())
		})
		if err != nil {
			log.Error("connector failed", "error", err)
		}
	}()
	return own
}

// work reads the configuration anew, since its placeholders may stand for other values by now, and runs it.
func (c *copies) work(ctx context.Context, name string, wanted *wish, log *slog.Logger) error {
	pipeline, err := c.cfg.Load(wanted.Config)
	if err != nil {
		return err
	}
	named := log.With("connector", name)
	pipeline.Log(named)
	var run func(context.Context) error
	var policy config.Retry
	if source := pipeline.Source; source != nil {
		run, policy = func(ctx context.Context) error { return connector.Run(ctx, source, named) }, source.Retry
	} else {
		sink := pipeline.Sinks[0]
		run, policy = func(ctx context.Context) error { return pgsink.Run(ctx, sink, log) }, sink.Retry
	}
	if policy.Max >= 0 {
		return run(ctx)
	}
	// By itself a connector takes a server that it has never reached for a mistake. This one's were reached when it was posted.
	return retry.Policy{Transient: transient, Max: -1, MaxWait: policy.MaxWait}.Run(ctx, named, func(ctx context.Context, up func()) error {
		up()
		err := run(ctx)
		if err != nil && transient(err) {
			monitor.From(ctx).Retry(monitor.StageStart, err)
		}
		return err
	})
}

func transient(err error) bool {
	return postgres.Transient(err) || kafka.Transient(err) || registry.Transient(err)
}

func (r *runningCopy) report() report {
	const longest = 16 << 10
	status := r.task.Status()
	trace := status.Detail
	if status.Stage != "" { // How long it has lasted is left out, which would make every report a new one.
		trace = string(status.State) + " at " + string(status.Stage) + ": " + trace
	}
	trace = strings.ToValidUTF8(trace[:min(len(trace), longest)], "?")
	if status.State == monitor.Streaming || status.State == monitor.Snapshotting {
		trace = ""
	}
	return report{Run: r.wish.Run, Retry: r.wish.Retry, State: status.State, Trace: trace, Stopping: r.stopping}
}

// reports returns the report of each copy, by its connector's name.
func (c *copies) reports() map[string]report {
	c.mu.Lock()
	defer c.mu.Unlock()
	reports := make(map[string]report, len(c.byName))
	for name, own := range c.byName {
		reports[name] = own.report()
	}
	return reports
}

// topics returns a key for each topic that a copy has used.
func (c *copies) topics() []key {
	c.mu.Lock()
	defer c.mu.Unlock()
	var keys []key
	for name, own := range c.byName {
		for _, topic := range own.task.Topics() {
			keys = append(keys, key{Kind: topicKind, Connector: name, Tracking: own.wish.Tracking, Topic: topic})
		}
	}
	return keys
}
