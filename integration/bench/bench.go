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

// These are what Kafka's start scripts give a broker and a Connect worker.
var (
	collector = []string{"-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35"}
	brokerJVM = append([]string{"-Xms1g", "-Xmx1g"}, collector...)
	workerJVM = append([]string{"-Xms256m", "-Xmx2g"}, collector...)
)

// subject is one way to do a scenario's work. A run fails unless its output is complete and correct.
type subject struct {
	name string
	role role
	// build is the name of the walpost binary, if it is one.
	build string
	run   func(*stack.Script) result
}

// role is what a target knows a subject as.
type role string

const (
	nobody      role = ""
	product     role = "product" // walpost, as the scenario has it
	baseline    role = "baseline"
	serverLimit role = "limit"
	reshaped    role = "reshaped"
)

// bench is the servers and the data that all scenarios share.
type bench struct {
	options
	// whole lasts as long as the run, and so owns the data.
	whole       *stack.Script
	postgres    *stack.Postgres
	kafka       *stack.Kafka
	registryURL string
	backlogs    map[workload]*source
	table       *source
	scenario    string // the one that is running
}

func run(s *stack.Script, o options) {
	b := &bench{options: o, whole: s, backlogs: map[workload]*source{}}
	b.step(s, "starting the servers", func(*stack.Script) { b.setUp(s) })
	fmt.Printf("PostgreSQL %d, Kafka %s and Debezium %s on %d cores; size %s; %s unless named; median of %d\n",
		b.postgres.Version(s), stack.KafkaVersion, stack.DebeziumVersion, runtime.NumCPU(), stack.Grouped(b.size), b.format.title, b.rounds)
	if len(b.sourceSettings)+len(b.sinkSettings) > 0 {
		fmt.Println("walpost does not have its default settings, for which the targets are meant.")
	}
	var verdicts []verdict
	for _, sc := range b.scenarios {
		s.Logf("%s", sc.name)
		stack.Check(s, sc.name, stack.Run(s.Context(), func(s *stack.Script) {
			verdicts = append(verdicts, report(os.Stdout, sc, b.measure(s, sc))...)
		}))
		if b.chart != "" { // each time, so that a run which is interrupted leaves one too
			stack.Check(s, "writing the chart", os.WriteFile(b.chart, drawChart(verdicts), 0o644))
		}
	}
	summarize(os.Stdout, verdicts)
}

func (b *bench) setUp(s *stack.Script) {
	var wg sync.WaitGroup
	wg.Go(func() { b.kafka = stack.StartKafka(s, stack.KafkaConfig{JVM: brokerJVM}) })
	wg.Go(func() {
		b.postgres = stack.StartPostgres(s, stack.PostgresConfig{Settings: stack.Properties{
			"fsync": "on", "shared_buffers": "1GB", "max_wal_size": "8GB", "checkpoint_timeout": "1h",
		}})
	})
	wg.Wait()
	stack.Check(s, "setting up", s.Context().Err())
	for i, build := range b.builds {
		switch {
		case build.path != "":
		case build.name == released:
			b.builds[i].path = stack.Released(s)
		default:
			b.builds[i].path = stack.Binary(s)
		}
	}
	// A schema is registered once in a run, so a real registry would change no figure.
	registry := srfake.New()
	s.Cleanup(registry.Close)
	b.registryURL = registry.URL()
}

// backlog returns the database in which a workload waits, and writes that when it is first asked for.
func (b *bench) backlog(load workload) *source {
	if b.backlogs[load] == nil {
		b.step(b.whole, "writing a backlog", func(*stack.Script) { b.backlogs[load] = writeBacklog(b.whole, b.postgres, load) })
	}
	return b.backlogs[load]
}

func (b *bench) fullTable() *source {
	if b.table == nil {
		b.step(b.whole, "filling a table", func(*stack.Script) { b.table = fillTable(b.whole, b.postgres, b.size) })
	}
	return b.table
}

// measure lets the subjects take turns, so that a slow spell of the machine falls on all of them.
func (b *bench) measure(s *stack.Script, sc scenario) []outcome {
	b.scenario = sc.name
	var outcomes []outcome
	for _, subject := range sc.subjects(s, b) {
		outcomes = append(outcomes, outcome{subject: subject})
	}
	for round := range b.rounds {
		for i, o := range outcomes {
			b.step(s, fmt.Sprintf("round %d of %d, %s", round+1, b.rounds, o.name), func(s *stack.Script) {
				r := o.run(s)
				s.Logf("          right output in %.2f s", r.elapsed.Seconds())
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

// span is how long the scenarios run that have no amount of work: 20 seconds at the default size.
func (b *bench) span() time.Duration {
	return max(time.Second, time.Duration(b.size)*20*time.Microsecond)
}
