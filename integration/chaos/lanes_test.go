//go:build chaos

package chaos

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"time"
)

// fault does its harm, and undoes what will not pass by itself.
type fault struct {
	name    string
	inflict func(*rand.Rand)
}

// lane deals the faults of one part of the system from a shuffled deck, one at a time, each once that part has
// delivered a change since the last. Lanes run side by side, so their faults overlap.
type lane struct {
	name   string
	faults []fault
	// always is dealt first under each transaction.version, and is shuffled in with the rest from the second deck on.
	always    []fault
	recovered func()
	// rest is the pause between faults once each has been dealt. It is for those that stop the whole pipeline.
	rest time.Duration
	// stopsAll is set for a lane whose faults may stop every instance, and take the maintenance lock for that.
	stopsAll bool

	random *rand.Rand
	deck   []fault
	dealt  int
}

// lanes returns the lanes with the faults whose names match.
func (s *system) lanes(only *regexp.Regexp) []*lane {
	lanes := []*lane{
		{name: "connector", faults: s.connectors.connectorFaults(), always: s.connectors.commitFaults(), recovered: s.connectors.awaitProgress},
		{name: "link", faults: s.linkFaults(), recovered: func() {}}, // Each waits for the service that it struck.
		{name: "postgres", faults: s.postgresFaults(), recovered: s.connectors.awaitProgress, rest: 30 * time.Second},
		{name: "kafka", faults: s.brokerFaults(), recovered: s.connectors.awaitProgress, rest: 2 * time.Minute},
	}
	for _, name := range s.sinks {
		lanes = append(lanes, &lane{name: name, faults: s.services[name].sinkFaults(), recovered: s.services[name].awaitProgress})
	}
	return s.choose(lanes, only)
}

// choose seeds the lanes, and keeps the faults whose names match.
func (s *system) choose(lanes []*lane, only *regexp.Regexp) []*lane {
	for i, l := range lanes {
		unwanted := func(f fault) bool { return !only.MatchString(l.name + ": " + f.name) }
		l.faults, l.always = slices.DeleteFunc(l.faults, unwanted), slices.DeleteFunc(l.always, unwanted)
		l.random = rand.New(rand.NewPCG(*seed, uint64(100+i)))
	}
	if lanes = slices.DeleteFunc(lanes, func(l *lane) bool { return len(l.faults)+len(l.always) == 0 }); len(lanes) == 0 {
		s.t.Fatalf("no fault matches %s", only)
	}
	return lanes
}

// inflict runs the lanes until the system has had a number of faults in all, or has run for some time. It always goes on
// until each lane has dealt half of its deck under transaction.version 1, and the whole under 2.
func (s *system) inflict(lanes []*lane, version, faults int, until time.Duration) {
	s.t.Helper()
	wanted := func() bool {
		return s.record.count() < faults && (until == 0 || time.Since(s.record.begun) < until)
	}
	var work []func()
	for _, l := range lanes {
		work = append(work, func() {
			for _, i := range l.random.Perm(len(l.always)) {
				s.apply(l, l.always[i], version)
			}
			for l.dealt < len(l.faults)*version/2 {
				s.apply(l, l.deal(), version)
			}
			for next := time.Now().Add(l.rest); wanted(); s.sleep(20 * time.Millisecond) {
				if time.Now().After(next) {
					s.apply(l, l.deal(), version)
					next = time.Now().Add(l.rest)
				}
			}
		})
	}
	s.together(work...)
}

func (l *lane) deal() fault {
	if len(l.deck) == 0 {
		if l.deck = slices.Clone(l.faults); l.dealt >= len(l.faults) {
			l.deck = append(l.deck, l.always...)
		}
		l.random.Shuffle(len(l.deck), func(i, j int) { l.deck[i], l.deck[j] = l.deck[j], l.deck[i] })
	}
	f := l.deck[0]
	l.deck, l.dealt = l.deck[1:], l.dealt+1
	return f
}

func (s *system) apply(l *lane, f fault, version int) {
	// A source of its own keeps the lane's later faults the same, however much this one draws.
	random := rand.New(rand.NewPCG(l.random.Uint64(), 0))
	done := s.record.add(l.name+": "+f.name, version)
	func() {
		if !l.stopsAll {
			s.maintenance.RLock()
			defer s.maintenance.RUnlock()
		}
		f.inflict(random)
	}()
	l.recovered()
	done()
}

// dwell lets the rest of a process, and the other lanes, move on for a moment.
func dwell(random *rand.Rand) { time.Sleep(between(random, 0, 200*time.Millisecond)) }

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)))
}
