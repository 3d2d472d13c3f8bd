package main

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/walpost/walpost/integration/stack"
)

// result is what one run took.
type result struct {
	work                    int   // changes or rows
	bytes                   int64 // of the keys and values published
	elapsed                 time.Duration
	cpu, postgres, kafkaCPU time.Duration // CPU time of the subject and of the servers
	memory                  int64         // the subject's peak resident bytes
	delays                  []time.Duration
}

// delay returns the one that a share of the delays does not exceed.
func (r result) delay(share float64) time.Duration {
	sorted := slices.Sorted(slices.Values(r.delays))
	return sorted[int(share*float64(len(sorted)-1))]
}

// meter reads the clock and the CPU time of a run's processes.
type meter struct {
	subject, postgres, kafka int // process ids
}

type reading struct {
	at                       time.Time
	subject, postgres, kafka time.Duration
}

func (m meter) read() reading {
	own, _ := cpuTime(m.subject)
	kafka, _ := cpuTime(m.kafka)
	return reading{at: time.Now(), subject: own, postgres: familyCPUTime(m.postgres), kafka: kafka}
}

func (r reading) since(start reading) result {
	return result{
		elapsed: r.at.Sub(start.at),
		cpu:     r.subject - start.subject, postgres: r.postgres - start.postgres, kafkaCPU: r.kafka - start.kafka,
	}
}

const (
	pollEvery = 20 * time.Millisecond
	// Offsets count transaction markers too, so they reach the number of records a little early. A run is over when
	// they have reached it and then stood still for this long; it is timed up to their last move.
	settle = time.Second
	// A subject that stands still is asked after its health this often, and given up after stallLimit.
	healthEvery, stallLimit = 5 * time.Second, 2 * time.Minute
)

// follow polls progress, a number that grows, and returns what the run took from began until it last grew.
func (m meter) follow(s *stack.Script, r *running, began reading, progress func() (n int64, enough bool)) result {
	var last int64
	moved, asked := began, time.Now()
	for {
		n, enough := progress()
		still := time.Since(moved.at)
		switch {
		case n != last:
			last, moved = n, m.read()
		case enough && still > settle:
			measured := moved.since(began)
			measured.memory = peakMemory(s, r.pid)
			return measured
		case still > stallLimit:
			s.Fatalf("no progress for %v", stallLimit)
		case min(still, time.Since(asked)) > healthEvery:
			r.checkHealth()
			asked = time.Now()
		}
		pause(s, pollEvery)
	}
}

func pause(s *stack.Script, d time.Duration) {
	select {
	case <-time.After(d):
	case <-s.Context().Done():
		s.Fatalf("%v", s.Context().Err())
	}
}

// cpuTime returns the user and system time of a process, and of the children that it has waited for.
// A process that is gone has none.
func cpuTime(pid int) (own, reaped time.Duration) {
	const tick = 10 * time.Millisecond // the unit in /proc on every Linux
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, 0
	}
	var ticks [4]time.Duration // utime, stime, cutime, cstime: the 12th to 15th field after the program's name
	for i, field := range bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])[11:15] {
		n, _ := strconv.Atoi(string(field))
		ticks[i] = time.Duration(n) * tick
	}
	return ticks[0] + ticks[1], ticks[2] + ticks[3]
}

// familyCPUTime includes all children, as PostgreSQL has a process for each connection.
func familyCPUTime(pid int) time.Duration {
	own, reaped := cpuTime(pid)
	for _, child := range stack.Children(pid) {
		own += familyCPUTime(child)
	}
	return own + reaped
}

func peakMemory(s *stack.Script, pid int) int64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	stack.Check(s, "reading peak memory", err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib int64
	_, err = fmt.Sscan(rest, &kib)
	stack.Check(s, "reading peak memory", err)
	return kib * 1024
}
