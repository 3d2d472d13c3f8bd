package session

import (
	"slices"
	"time"

	"github.com/walpost/walpost/internal/monitor"
	"github.com/walpost/walpost/offsets"
)

const (
	// canaryPrefix marks the logical messages of every walpost. None of them is published.
	canaryPrefix = "__walpost.canary"
	// maxStamps bounds those that wait for a stream that is far behind.
	maxStamps    = 256
	stampTimeout = time.Minute
)

var stamping = monitor.Wait{Stage: monitor.StageSource, What: "asking where the log ends", Timeout: stampTimeout}

// stamp is where the log ended at some time. Once the stream has come there, it has brought all that was committed before.
type stamp struct {
	lsn  offsets.LSN
	time time.Time
	// canary is set if consumers are to hear of it.
	canary bool
}

// canary ties the stream to the clock. It gives the source lag, shows a walsender that is stuck, and tells sinks
// how fresh they are. All its times are by this machine's clock.
type canary struct {
	// stamps are those that the stream has yet to reach, oldest first.
	stamps []stamp
	// due is when the next canary is.
	due time.Time
	// message is where the last logical message ends, and refused is set once the server has refused one.
	message offsets.LSN
	refused bool

	// asOf is the latest time before which all commits are in a batch.
	asOf time.Time
	// skew is how far this machine's clock is ahead of the server's.
	skew time.Duration
}

// reach moves asOf up to a time, and returns it.
func (c *canary) reach(t time.Time) time.Time {
	if t.After(c.asOf) {
		c.asOf = t
	}
	return c.asOf
}

// overdue reports whether the stream has yet to reach a stamp that is older than age.
func (c *canary) overdue(age time.Duration) bool {
	return len(c.stamps) > 0 && time.Since(c.stamps[0].time) > age
}

func (c *canary) add(next stamp) {
	if n := len(c.stamps); n == maxStamps {
		next.canary = next.canary || c.stamps[n-1].canary
		c.stamps = c.stamps[:n-1]
	}
	c.stamps = append(c.stamps, next)
}

// take removes the stamps up to lsn, and returns the last, as a canary if any was.
func (c *canary) take(lsn offsets.LSN) (last stamp, ok bool) {
	n := 0
	for ; n < len(c.stamps) && c.stamps[n].lsn <= lsn; n++ {
		last = stamp{c.stamps[n].lsn, c.stamps[n].time, last.canary || c.stamps[n].canary}
	}
	c.stamps = slices.Delete(c.stamps, 0, n)
	return last, n > 0
}
