//go:build keys

package keys

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

// resend writes a copy of a record to the end of its partition.
func resend(r *audit.Rig, record *kgo.Record) {
	r.Helper()
	client := r.Kafka.Client(r, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	again := &kgo.Record{Topic: record.Topic, Partition: record.Partition, Key: record.Key, Value: record.Value}
	stack.Check(r, "sending a record again", client.ProduceSync(r.Context(), again).FirstErr())
}

func TestDeletedKeysArePrunedAndStayDeletedThroughReplays(t *testing.T) {
	r := audit.New(t, "CREATE TABLE t (id int PRIMARY KEY)")
	r.Start()
	sink := startSink(r, "", properties{"delete.mode": "hard"})
	restart := func(between func()) {
		t.Helper()
		sink.Process.Stop(t)
		between()
		sink.Launch("sink")
		drain(r, sink)
		checkCopy(r, sink, "t", "id")
	}
	r.Exec("INSERT INTO t SELECT generate_series(1, 12000)")
	r.Exec("DELETE FROM t WHERE id > 10")
	r.Exec("DELETE FROM t WHERE id = 10")
	drain(r, sink)
	restart(func() {
		sink.DB.Exec(t, "UPDATE walpost.absent_rows SET since = since - interval '25 hours' WHERE key <> '10'")
	})
	sink.DB.Await(t, "SELECT array_agg(key) = '{10}' FROM walpost.absent_rows")

	// These duplicates come without their deletes. A key may also be used again.
	inserts := r.Kafka.Read(t, r.Topic("t"), 12)
	for _, record := range inserts[9:12] {
		resend(r, record)
	}
	r.Exec("INSERT INTO t VALUES (13)")
	drain(r, sink)
	checkCopy(r, sink, "t", "id")

	// This rewind passes the duplicates, and none of their deletes.
	restart(func() { rewind(r, sink, r.Topic("t")+":0=35000") })

	// A replay of the whole topic restores rows that were removed from the target.
	restart(func() {
		sink.DB.Exec(t, "TRUNCATE t")
		rewind(r, sink, r.Topic("t")+"=beginning")
	})
}
