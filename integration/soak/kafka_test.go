//go:build soak

package soak

import (
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func TestStreamGoesOnAfterKafkaRestartsOrCrashes(t *testing.T) {
	r := audit.New(t, audit.Accounts(100), audit.Partitions(3))
	r.Kafka = stack.StartKafka(t, stack.KafkaConfig{})
	r.Properties["bootstrap.servers"] = r.Kafka.Addr
	r.Start()
	ledger, writers := r.Ledger(), r.Write(audit.Workload{Keys: 100, Large: true})
	for _, end := range []func(stack.T){r.Kafka.Stop, r.Kafka.Kill} {
		writers.Advance(100)
		end(t)
		r.Kafka.Start(t)
		r.Flush()
	}
	writers.Stop()
	ledger.Check()
}

func TestCompactedTopicReplaysToWholeRows(t *testing.T) {
	r := audit.New(t, audit.Accounts(50), stack.Properties{
		"topic.creation.default.min.compaction.lag.ms":     "0",
		"topic.creation.default.min.cleanable.dirty.ratio": "0",
		"topic.creation.default.segment.ms":                "100",
	})
	r.Start()
	writers := r.Write(audit.Workload{Keys: 50, Large: true})
	writers.Advance(500)
	writers.Stop()
	r.Await("compaction", func() bool {
		r.Exec("UPDATE accounts SET stamp = nextval('audit.stamps') WHERE id = (SELECT min(id) FROM accounts)") // rolls the segment
		return len(r.Settled("accounts")) < 100
	})
	r.Mirrors("accounts")
}
