package monitor

import (
	"sync"
	"time"
)

// Wait is something that a task may be held up by.
type Wait struct {
	Stage Stage
	// What reads on from "stalled at kafka for 35s: ".
	What string
	// Grace is how much longer than the monitor's patience it may rightly take.
	Grace time.Duration
	// Timeout is set if the wait gives up by itself. One that is still there long after has hung inside this process.
	Timeout time.Duration
}

// Lane holds what one part of a task is waiting for. It takes a lock and reads the clock, so it is for batches
// and not for single changes.
type Lane struct {
	mu    sync.Mutex
	wait  Wait // has no stage while there is none
	since time.Time
}

// Begin starts a wait, in place of any other.
func (l *Lane) Begin(wait Wait) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.wait, l.since = wait, time.Now()
}

// Continue is like [Lane.Begin], but keeps the clock running if there is a wait already.
func (l *Lane) Continue(wait Wait) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.wait.Stage == "" {
		l.since = time.Now()
	}
	l.wait = wait
}

// End says that the lane waits for nothing.
func (l *Lane) End() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.wait = Wait{}
}

func (l *Lane) read() (Wait, time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.wait, l.since
}

// Lanes are the parts of a task. One that is stuck soon holds up those below it here, and so takes the blame first.
type Lanes struct {
	// Output is writing: to Kafka for a connector, and to the target for a sink.
	Output Lane
	// Main is the task's own goroutine.
	Main Lane
	// Input is what should be arriving, and is not.
	Input Lane
	// Aside is work beside the stream, or a part of it that has stopped while the rest goes on.
	Aside Lane
}

func (l *Lanes) all() [4]*Lane { return [...]*Lane{&l.Output, &l.Main, &l.Input, &l.Aside} }

// holdup is the wait that is to blame.
type holdup struct {
	Wait
	since time.Time
	hung  bool
}

// stalled returns what is to blame if any wait has outlasted patience. The waits that one cause brings about do not
// begin at the same moment, so half of patience is enough to take the blame.
func (l *Lanes) stalled(now time.Time, patience time.Duration) (blamed holdup, stalled bool) {
	const hungAfter = 2 // patiences beyond its timeout
	for _, lane := range l.all() {
		wait, since := lane.read()
		if wait.Stage == "" {
			continue
		}
		waited := now.Sub(since) - wait.Grace
		if blamed.Stage == "" && waited >= patience/2 {
			blamed.Wait, blamed.since = wait, since
		}
		stalled = stalled || waited >= patience
		blamed.hung = blamed.hung || (wait.Timeout > 0 && waited >= wait.Timeout+hungAfter*patience)
	}
	return blamed, stalled
}

// clear ends every wait, and returns when the oldest began, or now if there is none.
func (l *Lanes) clear(now time.Time) time.Time {
	for _, lane := range l.all() {
		if wait, since := lane.read(); wait.Stage != "" && since.Add(wait.Grace).Before(now) {
			now = since.Add(wait.Grace)
		}
		lane.End()
	}
	return now
}
