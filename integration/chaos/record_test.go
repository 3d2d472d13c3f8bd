//go:build chaos

package chaos

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

const clock = "15:04:05.000"

// record is the faults so far.
type record struct {
	begun, ended time.Time

	mu      sync.Mutex
	entries []entry
}

type entry struct {
	name    string
	version int // transaction.version
	at      time.Time
	// took is the time until a later change had come through, and zero until one has.
	took time.Duration
}

// add notes the start of a fault, and returns the function that notes the recovery.
func (r *record) add(name string, version int) (recovered func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := len(r.entries)
	r.entries = append(r.entries, entry{name: name, version: version, at: time.Now()})
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.entries[i].took = time.Since(r.entries[i].at)
		if testing.Verbose() {
			fmt.Println(r.line(i))
		}
	}
}

func (r *record) count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.entries)
}

// latest lists the last n faults, after any earlier ones from which there was no recovery.
func (r *record) latest(n int) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var lines []string
	for i, e := range r.entries {
		if i >= len(r.entries)-n || e.took == 0 {
			lines = append(lines, r.line(i))
		}
	}
	return strings.Join(lines, "\n")
}

func (r *record) line(i int) string {
	e, outcome := r.entries[i], "not over"
	if e.took > 0 {
		outcome = e.took.Round(time.Millisecond).String()
	}
	return fmt.Sprintf("%4d %s %s (transaction.version %d; %s)", i+1, e.at.Format(clock), e.name, e.version, outcome)
}

// table gives the count of each kind of fault, and its median and longest time.
func (r *record) table() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	times, versions := map[string][]time.Duration{}, map[int]int{}
	for _, e := range r.entries {
		times[e.name] = append(times[e.name], e.took)
		versions[e.version]++
	}
	var table strings.Builder
	for _, name := range slices.Sorted(maps.Keys(times)) {
		took := slices.Sorted(slices.Values(times[name]))
		fmt.Fprintf(&table, "%5d  %-62s median %5.1f s, longest %5.1f s\n", len(took), name, took[len(took)/2].Seconds(), took[len(took)-1].Seconds())
	}
	fmt.Fprintf(&table, "%5d  faults of %d kinds in %s: %d under transaction.version 1, and %d under 2",
		len(r.entries), len(times), r.ended.Sub(r.begun).Round(time.Second), versions[1], versions[2])
	return table.String()
}
