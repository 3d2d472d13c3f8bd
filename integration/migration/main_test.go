//go:build migration

// Package migration tests take-over from, and hand-back to, Debezium on a real Kafka Connect worker.
package migration

import (
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func TestMain(m *testing.M) { audit.Main(m) }

type properties = stack.Properties

// worker is a Kafka Connect worker and the topic in which it keeps offsets.
type worker struct {
	*stack.Connect
	offsets string
}

func atLeastOnce(t *testing.T) worker { return worker{stack.SharedConnect(t), "connect-offsets"} }

var sharedExactlyOnce stack.Shared[worker]

func exactlyOnce(t *testing.T) worker {
	stack.NeedJava(t)
	return sharedExactlyOnce.Get(t, func(t stack.T) worker {
		kafka, name := stack.SharedKafka(t), stack.UniqueName()
		t.Cleanup(func() { kafka.DeleteTopics(t, name) })
		return worker{stack.StartConnect(t, kafka, stack.ConnectConfig{Properties: properties{
			"exactly.once.source.support": "enabled",
			"group.id":                    name,
			"offset.storage.topic":        name + "-offsets",
			"config.storage.topic":        name + "-configs",
			"status.storage.topic":        name + "-status",
		}}), name + "-offsets"}
	})
}

// rig is an [audit.Rig] whose connector Debezium can run too.
type rig struct {
	*audit.Rig
	worker   worker
	debezium *stack.Connector
}

func newRig(t *testing.T, on func(*testing.T) worker, schema string, all ...properties) *rig {
	t.Helper()
	r := audit.New(t, schema, audit.Partitions(3), properties{"poll.interval.ms": "20"}, stack.Merge(all...))
	w := on(t)
	r.Properties["offset.storage.topic"] = w.offsets
	return &rig{Rig: r, worker: w}
}

// onEachWorker runs a test against an at-least-once worker and an exactly-once one.
func onEachWorker(t *testing.T, schema string, settings properties, test func(*rig)) {
	t.Helper()
	t.Parallel()
	for name, on := range map[string]func(*testing.T) worker{"at least once": atLeastOnce, "exactly once": exactlyOnce} {
		t.Run(name, func(t *testing.T) { test(newRig(t, on, schema, settings)) })
	}
}

func (r *rig) startDebezium() {
	r.Helper()
	r.Walpost = nil
	if r.debezium == nil {
		r.debezium = r.worker.Create(r, r.DB.Name, r.Properties)
	} else {
		r.debezium.Resume(r)
	}
}

// streamWithDebezium returns once Debezium is past any snapshot, and has caught up.
func (r *rig) streamWithDebezium() {
	r.Helper()
	r.startDebezium()
	r.DB.Await(r, `SELECT state IN ('catchup', 'streaming') FROM pg_stat_replication JOIN pg_replication_slots ON pid = active_pid
		WHERE slot_name = $1`, r.DB.Name)
	r.Flush()
}

func (r *rig) release() {
	r.Helper()
	r.Exits(r.Command("offsets", "release", "--yes"), 0)
}

// check returns how many rows snapshots have read, after checking the ledger. A running Debezium is replaced first:
// without transactions, a record that has arrived says nothing of earlier ones on other partitions, until it stops.
func (r *rig) check(ledger *audit.Ledger) int {
	r.Helper()
	if r.Walpost == nil {
		r.Flush()
		r.debezium.Stop(r)
		r.Start()
	}
	return audit.Count(ledger.CheckHistory(), "r")
}
