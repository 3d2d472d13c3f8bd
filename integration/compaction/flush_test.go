//go:build compaction

package compaction

import (
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

// unflushedUpdate commits an update that queries see and that is not on disk, and returns where its commit ends. It
// stops the WAL writer, so only a session that flushes the log itself makes the update durable.
func unflushedUpdate(r *audit.Rig) (end string) {
	r.Helper()
	writer := stack.Value[int](r, r.DB, "SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'")
	// The writer must not be stopped with a lock in its hands.
	r.DB.Await(r, "SELECT wait_event = 'WalWriterMain' AND pg_current_wal_flush_lsn() = pg_current_wal_insert_lsn() "+
		"FROM pg_stat_activity WHERE pid = $1", writer)
	stack.Check(r, "stopping the WAL writer", syscall.Kill(writer, syscall.SIGSTOP))
	r.Cleanup(func() { _ = syscall.Kill(writer, syscall.SIGCONT) }) // The server may have ended.
	r.Session("SET synchronous_commit = off").Exec("UPDATE items SET v = 'unflushed'")
	return stack.Value[string](r, r.DB, "SELECT pg_current_wal_insert_lsn()::text")
}

func checkFlushed(r *audit.Rig, end string) {
	r.Helper()
	r.AwaitEvent("items", func(e audit.Event) bool { return e.After.Text("v") == "unflushed" })
	if !stack.Value[bool](r, r.DB, "SELECT pg_current_wal_flush_lsn() >= $1::text::pg_lsn", end) {
		r.Fatal("the topic has a commit that a crash of the server would lose")
	}
}

var quietServer = properties{"autovacuum": "off", "wal_writer_delay": "200ms"}

func TestBackfillWithoutWatermarksPublishesOnlyWhatIsOnDisk(t *testing.T) {
	r := audit.NewPrivate(t, quietServer, items(1),
		properties{"snapshot.mode": "no_data", "signal.enabled.channels": "kafka", "canary.interval.ms": "0"})
	topic := r.DB.Name + "-signal"
	r.Properties["signal.kafka.bootstrap.servers"] = r.Kafka.Addr
	r.Kafka.CreateTopic(t, topic, 1, nil)
	r.Start()
	end := unflushedUpdate(r)
	signal := `{"id": "fill", "type": "execute-snapshot", "data": {"data-collections": ["public.items"]}}`
	record := &kgo.Record{Topic: topic, Key: []byte(r.DB.Name), Value: []byte(signal)}
	stack.Check(t, "sending a signal", r.Kafka.Client(t).ProduceSync(t.Context(), record).FirstErr())
	checkFlushed(r, end)
}

func TestSnapshotWithoutASlotPublishesOnlyWhatIsOnDisk(t *testing.T) {
	r := audit.NewPrivate(t, quietServer, items(1), initialOnly)
	end := unflushedUpdate(r)
	r.Exits(r.Launch(), 0)
	checkFlushed(r, end)
}
