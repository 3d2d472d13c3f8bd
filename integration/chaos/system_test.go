//go:build chaos

package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
	"github.com/walpost/walpost/internal/failpoint"
)

// The sinks. Replica shares its partitions between two copies, deletes softly, and keeps a history of the balances.
// Whole applies whole transactions, and deletes for good.
const (
	replica = "replica"
	whole   = "whole"
)

// patience is how long the pipeline may stand still. Only a failing run waits for so long.
const patience = 3 * time.Minute

// layout is what a system is made of.
type layout struct {
	binary     string
	brokers    []*stack.Kafka
	sinks      []string
	properties stack.Properties
	// operator is set if an operator's mistakes are among the faults. They lose changes from Kafka for good, so
	// there is no history and no check of the slot.
	operator bool
}

// system is a source, Kafka, a target, and two copies of the connector and of each sink between them.
//
// It is also the [stack.T] of the goroutines that work on it: any of them may call Fatalf, which ends them all.
type system struct {
	layout
	t    *testing.T
	ctx  context.Context
	fail context.CancelCauseFunc

	rig        *audit.Rig
	source     *session
	target     *stack.Postgres
	connectors *service
	services   map[string]*service // the sinks

	ledger  *audit.Ledger
	writers *audit.Writers
	topics  *watcher
	record  record

	// maintenance is held by the operator while all instances are stopped, and shared by each other fault.
	maintenance sync.RWMutex

	pulses, bulkRows atomic.Int64
	background       sync.WaitGroup
}

func newSystem(t *testing.T, l layout) *system {
	s := &system{layout: l, t: t, services: map[string]*service{}}
	s.ctx, s.fail = context.WithCancelCause(t.Context())
	// Frequent checkpoints keep recovery short, and the timeout is how long a frozen leader keeps the slot.
	server := stack.PostgresConfig{Settings: stack.Properties{"checkpoint_timeout": "30s", "wal_sender_timeout": "4s", "shared_buffers": "32MB"}}
	db := stack.StartPostgres(t, server).NewDatabase(t)
	s.rig = audit.Between(t, db, l.brokers[0], schema+stockSchema, audit.Partitions(3), stack.Properties{
		"topic.creation.default.replication.factor": strconv.Itoa(len(l.brokers)),
		"provide.transaction.metadata":              "true",
		"skipped.operations":                        "none",
		"snapshot.max.threads":                      "2",
		"signal.data.collection":                    "public.signals",
		"read.only":                                 strconv.FormatBool(*seed%3 == 0),
		"incremental.snapshot.chunk.size":           "200",
		"notification.enabled.channels":             "sink",
		"notification.sink.topic.name":              db.Name + ".notifications",
		"retriable.restart.connector.wait.ms":       "300",
	}, l.properties)
	t.Cleanup(func() { s.rig.Kafka.DeleteTopics(t, db.Name) })
	s.source = newSession(t, db)

	s.connectors = s.newService("connector", "connect", db, func(postgres, kafka string) string {
		return stack.ConnectorFile(t, db.Name, s.rig.Properties, stack.Properties{"database.port": port(postgres), "bootstrap.servers": kafka})
	})
	for _, name := range l.sinks {
		if s.target == nil {
			s.target = stack.StartPostgres(t, server)
		}
		s.addSink(name)
	}
	s.topics = &watcher{completed: map[string]int{}}
	s.watch()
	t.Cleanup(s.close)
	return s
}

func port(addr string) string { return (&stack.Server{Addr: addr}).Port() }

func (s *system) addSink(name string) {
	db, prefix := s.target.NewDatabase(s.t), s.rig.DB.Name
	db.Exec(s.t, targetSchema+";"+stockTargetSchema)
	sink := map[string]any{
		"name": db.Name, "topics.regex": prefix + `\.public\.(accounts|balances|bulk|shapes|pulse|stock|spare)`, "truncate.mode": "apply",
		"consumer.override.session.timeout.ms": "3000",
	}
	if name == whole {
		db.Exec(s.t, wholeSchema)
		sink["consistency"], sink["transaction.topic"], sink["delete.mode"] = "transaction", prefix+".transaction", "hard"
	} else if !s.operator {
		sink["tables"] = map[string]stack.Properties{"public.balances": {"write.mode": "append"}}
	}
	if len(s.brokers) == 1 {
		sink["consumer.override.session.timeout.ms"] = "6000" // the least that a broker allows by default
	}
	s.services[name] = s.newService(name, "sink", db, func(postgres, kafka string) string {
		sink["connection.url"] = "postgres://postgres@" + postgres + "/" + db.Name + "?sslmode=disable"
		pipeline, err := json.Marshal(map[string]any{"kafka": stack.Properties{"bootstrap.servers": kafka}, "sinks": []any{sink}})
		stack.Check(s.t, "encoding a sink", err)
		return stack.WriteFile(s.t, name+".yaml", string(pipeline)) // JSON is YAML
	})
}

// begin starts the workload, and then the pipeline. The first start has crash windows that no later one has.
func (s *system) begin() {
	s.record.begun = time.Now()
	s.writers = s.rig.Write(audit.Workload{Keys: accounts, Large: true, TwoPhase: true, Seed: *seed, Pause: 200 * time.Millisecond})
	c, random := s.connectors, rand.New(rand.NewPCG(*seed, 0))
	s.together(func() {
		c.arm(failpoint.SlotCreated)
		c.copies[0].start()
		first := c.awaitHeld(failpoint.SlotCreated, nil)
		c.arm(failpoint.RangeCopied)
		if *seed%2 == 1 {
			defer s.record.add("connector: kill at "+string(failpoint.SlotCreated), 1)()
			first.crash()
		} else {
			defer s.record.add("connector: freeze at "+string(failpoint.SlotCreated), 1)()
			defer first.suspend()()
			first.postgres.Strand()
		}
		c.copies[1].start()
		second := c.awaitHeld(failpoint.RangeCopied, nil)
		dwell(random)
		defer s.record.add("connector: kill in the first snapshot", 1)()
		second.crash()
		c.awaitProgress()
	})
	s.ledger = s.rig.Ledger()
	if !s.operator {
		s.background.Go(s.watchSlot)
	}
	s.together(func() {
		for _, sink := range s.services {
			sink.copies[0].start()
			sink.copies[1].start()
		}
		for _, sink := range s.services {
			sink.awaitProgress()
		}
	})
	s.addWriters() // Money may move now that the snapshot, which belongs to no transaction, is applied.
}

// together runs functions side by side, and ends the test if anything has failed meanwhile.
func (s *system) together(functions ...func()) {
	s.t.Helper()
	var running sync.WaitGroup
	for _, f := range functions {
		running.Go(f)
	}
	running.Wait()
	if err := context.Cause(s.ctx); err != nil {
		s.t.Fatal(err)
	}
}

// await waits until done returns true; what names the thing awaited.
func (s *system) await(what string, done func() bool) {
	for begun := time.Now(); !done(); s.sleep(20 * time.Millisecond) {
		if time.Since(begun) > patience {
			s.Fatalf("no sign of %s for %s", what, patience)
		}
	}
}

func (s *system) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-s.ctx.Done():
		runtime.Goexit()
	}
}

// pulse commits a change to every partition of a topic. When its number comes out somewhere, so has all before it.
func (s *system) pulse() int64 {
	n := s.pulses.Add(1)
	s.await("the source", func() bool { return s.source.exec(s.ctx, "UPDATE pulse SET n = greatest(n, $1)", n) == nil })
	return n
}

func (s *system) close() {
	s.fail(errors.New("the test has ended"))
	s.background.Wait()
	if s.t.Failed() {
		s.t.Logf("the latest faults:\n%s", s.record.latest(12))
		for _, c := range s.copies() {
			s.t.Logf("--- the end of the log of %s ---\n%s", c.name, lastLines(c.log(), 12))
		}
		s.t.Logf("to replay: make chaos ARGS='-run %s -seed=%d -faults=%d -only=%q -logs=/tmp/chaos'", s.t.Name(), *seed, *atLeast, *only)
	}
	if *logs != "" {
		folder := *logs + "/" + strings.ReplaceAll(s.t.Name(), "/", "-")
		stack.Check(s.t, "making a folder for the logs", os.MkdirAll(folder, 0o755))
		files := map[string]string{"faults": s.record.latest(s.record.count())}
		for _, c := range s.copies() {
			files[c.name] = c.log()
		}
		for name, text := range files {
			stack.Check(s.t, "writing a log", os.WriteFile(folder+"/"+name+".log", []byte(text+"\n"), 0o600))
		}
	}
}

func (s *system) everyService() []*service {
	return append([]*service{s.connectors}, audit.Map(s.sinks, func(name string) *service { return s.services[name] })...)
}

func (s *system) copies() (copies []*instance) {
	for _, v := range s.everyService() {
		copies = append(copies, v.copies[:]...)
	}
	return copies
}

func (*system) Helper() {}

func (s *system) Logf(format string, args ...any) { s.t.Logf(format, args...) }

func (s *system) Fatalf(format string, args ...any) {
	s.fail(fmt.Errorf(format, args...))
	runtime.Goexit()
}

// Failed is false, or each of a thousand dead processes would print its log.
func (*system) Failed() bool { return false }

// Cleanup does nothing: it is asked for by each start of a copy, and a copy's last process ends with the system.
func (*system) Cleanup(func()) {}
