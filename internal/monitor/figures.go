package monitor

import (
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/walpost/walpost/envelope"
)

// figures is what a task has reported. The task's mutex guards it.
type figures struct {
	gauges

	events                       map[tableOp]int64
	transactions, bytes, commits int64
	progress                     int64 // calls of Task.Progress
	retries                      map[Stage]int64
	errors                       map[Cause]int64
	commitTime                   prometheus.Histogram
	topics                       map[string]bool
}

// gauges are the figures that mean nothing once a task has ended. One that is not known has no series.
type gauges struct {
	slot      *Slot
	source    sourceLag
	tables    *Tables
	queued    int
	lag       map[string]int64
	freshness map[string]time.Time
}

type tableOp struct {
	table string
	op    envelope.Op
}

// sourceLag says that at one time Kafka had all that was committed as of another.
type sourceLag struct{ at, asOf time.Time }

func newFigures(kind Kind, name string) figures {
	return figures{
		events: map[tableOp]int64{}, retries: map[Stage]int64{}, errors: map[Cause]int64{}, topics: map[string]bool{},
		commitTime: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "walpost_commit_duration_seconds", Help: "How long Kafka took over a connector's transaction, or the target over a sink's.",
			ConstLabels: prometheus.Labels{"kind": string(kind), "name": label(name)},
			Buckets:     []float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10, 30},
		}),
	}
}

func (t *Task) update(change func(*figures)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.figures)
}

// Commit is a batch that Kafka, or a sink's target, has taken.
type Commit struct {
	Events []Count
	// Transactions is how many of the source's a connector has finished with it.
	Transactions int64
	Bytes        int
	Took         time.Duration
}

// Count is how many events of one kind a table had.
type Count struct {
	Table  string
	Op     envelope.Op
	Events int64
}

// Committed counts a batch.
func (t *Task) Committed(c Commit) {
	t.update(func(f *figures) {
		for _, count := range c.Events {
			f.events[tableOp{label(count.Table), count.Op}] += count.Events
		}
		f.commits, f.transactions, f.bytes = f.commits+1, f.transactions+c.Transactions, f.bytes+int64(c.Bytes)
		f.commitTime.Observe(c.Took.Seconds())
	})
}

// ProgressCount returns how often the task has reported [Task.Progress].
func (t *Task) ProgressCount() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.figures.progress
}

// Cause is a kind of error that is not retried.
type Cause string

// The causes.
const (
	// Fatal ended the task.
	Fatal Cause = "fatal"
	// Dropped is a change that a connector left out, and DeadLetter a record that was set aside; both by opt-in.
	Dropped    Cause = "dropped"
	DeadLetter Cause = "dead_letter"
	// SnapshotFailed is a table whose snapshot or backfill was given up.
	SnapshotFailed Cause = "snapshot"
)

var causes = map[Kind][]Cause{Connector: {Fatal, Dropped, DeadLetter, SnapshotFailed}, Sink: {Fatal, DeadLetter}}

// CountError counts an error.
func (t *Task) CountError(cause Cause) { t.update(func(f *figures) { f.errors[cause]++ }) }

// SetQueued gives the size of the records that are in memory, on their way.
func (t *Task) SetQueued(bytes int) { t.update(func(f *figures) { f.queued = bytes }) }

// Slot is how a connector's slot stands, in bytes of the log.
type Slot struct {
	Name string
	// Lag is what it has yet to confirm, and Retained what the server keeps for it.
	Lag, Retained int64
	// Room is how much more may be written before it is invalidated. It is nil if there is no limit.
	Room *int64
}

// SetSlot takes nil if the slot is missing or cannot be looked at.
func (t *Task) SetSlot(slot *Slot) { t.update(func(f *figures) { f.slot = slot }) }

// Published says that Kafka now has all that was committed at the source up to asOf, by this machine's clock.
func (t *Task) Published(asOf time.Time) {
	t.update(func(f *figures) { f.source = sourceLag{time.Now(), asOf} })
}

// Leading says that there is a source lag from now on. Until more is known it counts from now.
func (t *Task) Leading() {
	t.update(func(f *figures) {
		if now := time.Now(); f.source.at.IsZero() {
			f.source = sourceLag{now, now}
		}
	})
}

// Tables is how a connector's tables stand.
type Tables struct {
	Captured             int
	Snapshots, Backfills []Reading
	Paused               bool
}

// Reading is a table whose snapshot or backfill is running or waiting. Total is an estimate, and zero until it runs.
type Reading struct {
	Table       string
	Rows, Total int64
}

// SetTables keeps tables, which must not be changed afterwards.
func (t *Task) SetTables(tables *Tables) { t.update(func(f *figures) { f.tables = tables }) }

// SetLag keeps a sink's lag in each topic, which must not be changed afterwards.
func (t *Task) SetLag(records map[string]int64) { t.update(func(f *figures) { f.lag = records }) }

// SetFreshness keeps, for each connector, the time up to which a sink has applied its changes.
// The map must not be changed afterwards.
func (t *Task) SetFreshness(asOf map[string]time.Time) {
	t.update(func(f *figures) { f.freshness = asOf })
}

// UseTopic notes a topic that a connector writes to, or that a sink reads.
func (t *Task) UseTopic(topic string) { t.update(func(f *figures) { f.topics[topic] = true }) }

// Topics returns, in order, those that the task has used.
func (t *Task) Topics() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Sorted(maps.Keys(t.figures.topics))
}

// ForgetTopics empties that list. Those that are still in use come back within a sample.
func (t *Task) ForgetTopics() { t.update(func(f *figures) { clear(f.topics) }) }
