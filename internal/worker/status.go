package worker

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/walpost/walpost/internal/monitor"
)

// state is one of Kafka Connect's states. Its clients know no others.
type state string

const (
	unassigned state = "UNASSIGNED"
	running    state = "RUNNING"
	paused     state = "PAUSED"
	stopped    state = "STOPPED"
	failed     state = "FAILED"
	restarting state = "RESTARTING"
)

type connectorStatus struct {
	Name      string       `json:"name"`
	Connector partStatus   `json:"connector"`
	Tasks     []taskStatus `json:"tasks"`
	Type      string       `json:"type"`
}

type partStatus struct {
	State   state  `json:"state"`
	Trace   string `json:"trace,omitempty"`
	Worker  string `json:"worker_id"`
	Version string `json:"version"`
}

type taskStatus struct {
	ID int `json:"id"`
	partStatus
}

// witness is a worker that is alive, with its report on one connector. That is zero if it has no copy.
type witness struct {
	process, address string
	report
}

// census is who is alive at one moment, and what each reports.
type census struct {
	version string
	self    string
	wishes  map[string]*wish
	// witnesses has, for each connector, every worker in the order of their addresses.
	witnesses map[string][]witness
}

// census looks at the named connectors, or at all if none is named.
func (w *worker) census(names ...string) census {
	c := census{version: w.version, self: w.address, wishes: map[string]*wish{}, witnesses: map[string][]witness{}}
	own := w.copies.reports()
	w.store.read(func(v *view) {
		for name, wanted := range v.wishes {
			if names != nil && !slices.Contains(names, name) {
				continue
			}
			all := []witness{{w.process, w.address, own[name]}}
			for process, p := range v.pulses {
				if process != w.process && time.Since(p.heard) < silence {
					all = append(all, witness{process, p.Address, v.reports[key{Kind: reportKind, Connector: name, Process: process}]})
				}
			}
			slices.SortFunc(all, func(a, b witness) int {
				return cmp.Or(cmp.Compare(a.address, b.address), cmp.Compare(a.process, b.process))
			})
			c.wishes[name], c.witnesses[name] = wanted, all
		}
	})
	return c
}

// busy reports whether any worker still has a copy of a connector.
func (c census) busy(name string) bool {
	return slices.ContainsFunc(c.witnesses[name], func(w witness) bool { return w.State != "" })
}

// status has one task for a source, wherever its leader is, and one on each worker for a sink.
func (c census) status(name string) connectorStatus {
	wanted := c.wishes[name]
	status := connectorStatus{Name: name, Tasks: []taskStatus{}, Type: wanted.plugin().Type}
	var witnesses []witness
	for _, w := range c.witnesses[name] {
		if wanted.State == running && (w.Stopping || w.Run != wanted.Run || (w.inTrouble() && w.Retry != wanted.Retry)) {
			w.report = report{} // It speaks of a copy that is about to be replaced.
		}
		if wanted.State != stopped || w.State != "" {
			witnesses = append(witnesses, w)
		}
	}
	if !wanted.isSink() && witnesses != nil {
		witnesses = []witness{leader(witnesses)}
	}
	for id, w := range witnesses {
		status.Tasks = append(status.Tasks, taskStatus{id, partStatus{taskState(wanted, w.State), w.Trace, w.address, c.version}})
	}
	status.Connector = partStatus{State: wanted.State, Worker: c.self, Version: c.version}
	if witnesses != nil {
		status.Connector.Worker = witnesses[0].address
	}
	return status
}

// telling orders the states by how much they say about a source. A copy that delivers is the leader, whatever
// ails the others; and while none delivers, a standby's good health is no news.
var telling = []monitor.State{
	monitor.Streaming, monitor.Snapshotting, monitor.Stalled, monitor.Retrying, monitor.Stopped, monitor.Starting, monitor.Failed, monitor.Standby,
}

// leader returns the witness that speaks for a source. If that one is well, its trace names the standbys that are not.
func leader(witnesses []witness) witness {
	rank := func(w witness) int {
		if i := slices.Index(telling, w.State); i >= 0 {
			return i
		}
		return len(telling)
	}
	best := slices.MinFunc(witnesses, func(a, b witness) int { return rank(a) - rank(b) })
	for _, w := range witnesses {
		if w.inTrouble() && !best.inTrouble() {
			best.Trace = strings.TrimSpace(best.Trace + "\nThe copy on " + w.address + " cannot take over: " + w.Trace)
		}
	}
	return best
}

func taskState(wanted *wish, reported monitor.State) state {
	switch reported {
	case monitor.Streaming, monitor.Snapshotting, monitor.Stopped: // The last has done all its work, as under snapshot.mode=initial_only.
		return running
	case monitor.Rebuilding: // It applies changes, and a restart would not help.
		return running
	case monitor.Retrying:
		return restarting
	case monitor.Stalled, monitor.Failed:
		return failed
	case monitor.Standby:
		if wanted.isSink() { // The other copies have all the partitions.
			return running
		}
	default:
		if reported == "" && wanted.State == paused {
			return paused
		}
	}
	return unassigned
}
