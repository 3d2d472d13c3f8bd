//go:build topics

package topics

import (
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func TestOffsetsTopicIsRestoredFromAnOlderCopy(t *testing.T) {
	r := audit.New(t, table("t", 10))
	r.Start()
	r.Stop()
	older := r.Kafka.ReadAll(r, offsetsTopic(r))
	r.Start()
	changeAndConfirm(r)
	r.Stop()

	deleteTopics(r, offsetsTopic(r))
	r.Kafka.CreateTopic(t, offsetsTopic(r), 1, properties{"cleanup.policy": "compact"})
	for _, record := range older {
		produce(r, record.Topic, string(record.Key), string(record.Value), record.Timestamp)
	}
	r.Exec("UPDATE t SET v = 'newest' WHERE id = 1")
	r.Start()
	r.AwaitLine("level=WARN", "Kafka has lost committed offsets")
	awaitMirror(r, "t")
	expectRising(r, r.Events("t"))
}

// changeAndConfirm changes the table, and waits until the slot is past that change.
func changeAndConfirm(r *audit.Rig) {
	r.Helper()
	r.Exec("DELETE FROM t WHERE id > 7; UPDATE t SET v = 'new' WHERE id <= 5")
	lsn := stack.Value[string](r, r.DB, "SELECT pg_current_wal_lsn()::text")
	r.Flush()
	r.Flush()
	r.DB.Await(r, "SELECT confirmed_flush_lsn >= $2::pg_lsn FROM pg_replication_slots WHERE slot_name = $1",
		r.DB.Name, lsn)
}

// One restore serves several pipelines, since a broker is slow to start.
func TestKafkaIsRestoredFromAnOlderCopy(t *testing.T) {
	t.Parallel()
	stack.NeedJava(t)
	kafka := stack.StartKafka(t, stack.KafkaConfig{})
	newRig := func(settings properties) *audit.Rig {
		r := audit.Between(t, stack.NewDatabase(t), kafka, table("t", 20), settings)
		r.Start()
		return r
	}
	running, stopped, killed, withSink, withoutData := newRig(nil), newRig(nil), newRig(nil), newRig(nil), newRig(noData)
	withSink.Stop()
	sink := withSink.NewSink()
	sink.Launch("run")
	withSink.Walpost = sink.Process
	sink.AwaitEqual("t", "id, v")

	restore := kafka.Backup(t)
	for _, r := range []*audit.Rig{running, stopped, killed, withSink, withoutData} {
		changeAndConfirm(r)
	}
	sink.AwaitEqual("t", "id, v")
	stopped.Stop()
	killed.Kill()
	withSink.Kill()
	restore(t)

	t.Log("A connector that runs knows what it had committed.")
	awaitMirror(running, "t")

	t.Log("A sink knows later versions than the offset has.")
	withSink.Exec("UPDATE t SET v = 'newest' WHERE id = 1")
	sink.Launch("run")
	withSink.Walpost = sink.Process
	awaitMirror(withSink, "t")
	sink.AwaitEqual("t", "id, v")

	t.Log("Without evidence the error names both causes.")
	for _, r := range []*audit.Rig{stopped, killed} {
		r.Launch()
		r.Fails("advanced", "Kafka was restored", "walpost offsets FILE reset")
		r.Exits(r.Command("offsets", "reset", "--yes"), 0)
		r.Start()
		awaitMirror(r, "t")
	}

	t.Log("Under no_data the connector may not read the tables.")
	withoutData.Fails("Kafka has lost committed offsets", "snapshot.mode=when_needed")
	withoutData.Properties["snapshot.mode"] = "when_needed"
	withoutData.Start()
	awaitMirror(withoutData, "t")
}
