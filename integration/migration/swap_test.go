//go:build migration

package migration

import (
	"testing"

	"github.com/walpost/walpost/integration/audit"
)

func swapBackAndForth(r *rig) {
	r.streamWithDebezium()
	ledger, writers := r.Ledger(), r.Write(audit.Workload{Keys: 200})
	for range 2 {
		writers.Advance(100)
		r.debezium.Stop(r)
		r.Start()
		writers.Advance(100)
		r.Stop()
		r.release()
		r.streamWithDebezium()
	}
	writers.Stop()
	r.Equal("the rows read by snapshots", r.check(ledger), 200)
}

func TestSwappingUnderWritersLosesAndRepeatsNothing(t *testing.T) {
	onEachWorker(t, audit.Accounts(200), nil, swapBackAndForth)
}

// These put other kinds of record last, and so other kinds of offset.
func TestSwappingWithSchemasHeartbeatsAndTransactionRecords(t *testing.T) {
	onEachWorker(t, audit.Accounts(200), properties{
		"key.converter.schemas.enable": "true", "value.converter.schemas.enable": "true",
		"heartbeat.interval.ms": "50", "provide.transaction.metadata": "true",
	}, swapBackAndForth)
}

func TestSwappingWhileNothingIsWritten(t *testing.T) {
	onEachWorker(t, audit.Accounts(3), nil, func(r *rig) {
		change := func() { r.Exec("UPDATE accounts SET stamp = nextval('audit.stamps')") }
		r.startDebezium()
		r.Kafka.Read(r, r.Topic("accounts"), 3) // its offset is that of the snapshot's last row
		ledger := r.Ledger()
		r.debezium.Stop(r)
		change()
		r.Start()
		r.Flush()
		r.Stop()
		r.release()
		change()
		r.streamWithDebezium()
		r.Equal("the rows read by snapshots", r.check(ledger), 3)
	})
}

func TestDebeziumThatStillRunsIsWaitedFor(t *testing.T) {
	onEachWorker(t, audit.Accounts(200), nil, func(r *rig) {
		r.streamWithDebezium()
		ledger, writers := r.Ledger(), r.Write(audit.Workload{Keys: 200})
		r.Launch()
		r.AwaitLine("waiting", "Debezium")
		writers.Advance(100)
		r.debezium.Stop(r)
		r.AwaitLine("msg=streaming")
		writers.Advance(50)
		writers.Stop()
		r.Equal("the rows read by snapshots", r.check(ledger), 200)
	})
}
