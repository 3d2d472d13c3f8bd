package main

import (
	"fmt"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/walpost/walpost/integration/stack"
)

// scenario is one kind of work, done in turn by each subject.
type scenario struct {
	name, title, unit string
	targets
	onBacklog bool // rather than on a full table
	subjects  func(*stack.Script, *bench, *source) []subject
}

var scenarios = []scenario{
	{
		name: "stream", title: "a backlog of %s changes, into Kafka", unit: "changes",
		targets: targets{speedUp: 2.5, cpuShare: 0.2, memory: 150}, onBacklog: true, subjects: streaming.subjects,
	},
	{
		name: "snapshot", title: "an initial snapshot of %s rows", unit: "rows",
		targets: targets{speedUp: 4, memory: 150}, subjects: initialSnapshot.subjects,
	},
	{
		name: "incremental", title: "an incremental snapshot of %s rows", unit: "rows",
		targets: targets{speedUp: 5, memory: 150}, subjects: incrementalSnapshot.subjects,
	},
	{
		name: "sink", title: "a backlog of %s changes, into PostgreSQL", unit: "changes",
		targets: targets{speedUp: 2.5, memory: 200}, onBacklog: true, subjects: sinkSubjects,
	},
}

// subject is one way to do a scenario's work. A run fails unless its output is complete and correct.
type subject struct {
	name     string
	baseline bool
	run      func(*stack.Script) result
}

// bench is the servers and the data that all scenarios share.
type bench struct {
	options
	postgres       *stack.Postgres
	kafka          *stack.Kafka
	registryURL    string
	backlog, table *source
	scenario       string // the one that is running
}

func run(s *stack.Script, o options) {
	b := &bench{options: o}
	b.step(s, "starting the servers and writing the data", func(*stack.Script) { b.setUp(s) })
	fmt.Printf("PostgreSQL %d, Kafka %s and Debezium %s on %d cores; %s; median of %d\n",
		b.postgres.Version(s), stack.KafkaVersion, stack.DebeziumVersion, runtime.NumCPU(), b.format.title, b.rounds)
	if len(b.sourceSettings)+len(b.sinkSettings) > 0 {
		fmt.Println("walpost does not have its default settings, for which the targets are meant.")
	}
	var missed int
	for _, sc := range b.scenarios {
		s.Logf("%s", sc.name)
		stack.Check(s, sc.name, stack.Run(s.Context(), func(s *stack.Script) {
			missed += report(os.Stdout, sc, b.size, b.measure(s, sc))
		}))
	}
	switch {
	case missed > 0:
		fmt.Printf("\nTARGETS MISSED: %d\n", missed)
	case b.withBaseline && len(b.builds) > 0:
		fmt.Println("\nAll targets are met.")
	}
}

func (b *bench) setUp(s *stack.Script) {
	var wg sync.WaitGroup
	wg.Go(func() { b.kafka = stack.StartKafka(s, stack.KafkaConfig{JVM: serverJVM}) })
	wg.Go(func() {
		b.postgres = stack.StartPostgres(s, stack.PostgresConfig{Settings: stack.Properties{
			"fsync": "on", "shared_buffers": "1GB", "max_wal_size": "8GB", "checkpoint_timeout": "1h",
		}})
		// The table comes first, so that its log is not part of the backlog.
		if b.needs(func(sc scenario) bool { return !sc.onBacklog }) {
			b.table = fillTable(s, b.postgres, b.size)
		}
		if b.needs(func(sc scenario) bool { return sc.onBacklog }) {
			b.backlog = writeBacklog(s, b.postgres, b.size)
		}
	})
	wg.Wait()
	stack.Check(s, "setting up", s.Context().Err())
	for i, build := range b.builds {
		if build.path == "" {
			b.builds[i].path = stack.Binary(s)
		}
	}
	if b.format.registered {
		// A schema is registered once in a run, so a real registry would change no figure.
		registry := srfake.New()
		s.Cleanup(registry.Close)
		b.registryURL = registry.URL()
	}
}

// measure lets the subjects take turns, so that a slow spell of the machine falls on all of them.
func (b *bench) measure(s *stack.Script, sc scenario) []outcome {
	b.scenario = sc.name
	src := b.table
	if sc.onBacklog {
		src = b.backlog
	}
	var outcomes []outcome
	for _, subject := range sc.subjects(s, b, src) {
		outcomes = append(outcomes, outcome{subject: subject})
	}
	for round := range b.rounds {
		for i, o := range outcomes {
			b.step(s, fmt.Sprintf("round %d of %d, %s", round+1, b.rounds, o.name), func(s *stack.Script) {
				r := o.run(s)
				s.Logf("          right output in %.2f s, the first of it after %.2f s", r.elapsed.Seconds(), r.startUp.Seconds())
				outcomes[i].results = append(outcomes[i].results, r)
			})
		}
	}
	return outcomes
}

var started = time.Now()

// step announces f and runs it with clean-ups of its own.
func (*bench) step(s *stack.Script, what string, f func(*stack.Script)) {
	s.Logf("  [%3.0f s] %s", time.Since(started).Seconds(), what)
	stack.Check(s, what, stack.Run(s.Context(), f))
}

func (b *bench) meter(s *stack.Script, subject int) meter {
	return meter{subject: subject, postgres: b.postgres.Process(s).Pid(), kafka: b.kafka.Process(s).Pid()}
}
