// Package monitor knows how the connectors and sinks of a process are doing, and serves that as metrics and health.
//
// Health means progress. Each part of a task says what it is waiting for, and since when. A task is stalled once
// any such wait has outlasted the monitor's patience, or once it has been failing and retrying for as long.
package monitor

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// DefaultPatience leaves time, within a minute, for the sample that finds a stall and for the probe that reads it.
const DefaultPatience = 30 * time.Second

// Monitor holds the tasks of a process. It is safe for concurrent use.
type Monitor struct {
	patience time.Duration
	version  string
	// served is set once anybody can ask for metrics.
	served atomic.Bool

	mu    sync.Mutex
	tasks []*Task
}

// New returns a monitor for which a task is stalled after patience without progress. Zero means [DefaultPatience].
func New(patience time.Duration, version string) *Monitor {
	return &Monitor{patience: cmp.Or(patience, DefaultPatience), version: version}
}

// Version returns that of walpost, as it was given to [New].
func (m *Monitor) Version() string { return m.version }

// Add returns a new task, which is [Starting]. It replaces any other of that kind and name.
func (m *Monitor) Add(kind Kind, name string) *Task {
	t := newTask(m, kind, name)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tasks = append(slices.DeleteFunc(m.tasks, func(other *Task) bool { return other.kind == kind && other.name == name }), t)
	return t
}

// Remove takes a task out of the metrics and the health checks.
func (m *Monitor) Remove(t *Task) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tasks = slices.DeleteFunc(m.tasks, func(other *Task) bool { return other == t })
}

func (m *Monitor) all() []*Task {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.tasks)
}
