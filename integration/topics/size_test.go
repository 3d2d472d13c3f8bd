//go:build topics

package topics

import (
	"maps"
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

var smallLimit = properties{"topic.creation.default.max.message.bytes": "1048588"}

func TestLargeRowArrivesThroughTheSink(t *testing.T) {
	r := audit.New(t, table("t", 2)+"INSERT INTO t VALUES (3, "+randomText(3)+")")
	r.Start()
	sink := r.NewSink()
	sink.Launch("sink")
	r.Exec("UPDATE t SET v = " + randomText(7) + " WHERE id = 1")
	r.Flush()
	sink.AwaitEqual("t", "id, md5(v)")
}

func TestLargeRowArrivesOnATopicOfTheRelease(t *testing.T) {
	r := audit.New(t, table("t", 1), properties{"errors.tolerance": "all"})
	r.Binary = stack.Released(t)
	r.Start()
	r.Stop()
	r.Binary = ""
	r.Start()
	r.Exec("INSERT INTO t VALUES (2, 'before'), (3, " + randomText(3) + "), (4, 'after')")
	r.Equal("the events", len(r.Mirrors("t")), 4)
	sink := r.NewSink()
	sink.Launch("sink")
	sink.AwaitEqual("t", "id, md5(v)")
}

func TestLargeRowThatTheTargetRefusesIsDeadLettered(t *testing.T) {
	r := audit.New(t, table("t", 1))
	r.Start()
	sink, dead := r.NewSink(), r.DB.Name+"-dead"
	sink.Properties = properties{"errors.tolerance": "all", "errors.deadletterqueue.topic.name": dead}
	sink.Launch("sink")
	sink.AwaitEqual("t", "id, v")
	sink.DB.Exec(t, "ALTER TABLE t ADD CHECK (length(v) < 100)")
	r.Exec("INSERT INTO t VALUES (2, " + randomText(3) + ")")
	r.Equal("the size of the dead letter's row", len(r.Decode(r.Kafka.Read(t, dead, 1))[0].After.Text("v")), 3<<20)
}

func TestLimitThatSomebodyChoseStaysUntilTheAdviceIsFollowed(t *testing.T) {
	t.Parallel()
	for _, setting := range []string{"max.message.bytes", "segment.bytes"} {
		t.Run(setting, func(t *testing.T) {
			r := audit.New(t, table("t", 0))
			r.Kafka.CreateTopic(t, r.Topic("t"), 1,
				stack.Merge(properties{"max.message.bytes": "8000000"}, properties{setting: "2000000"}))
			r.Start()
			r.Exec("INSERT INTO t SELECT i, repeat(md5(i::text), 100) FROM generate_series(1, 1500) i")
			r.Exec("INSERT INTO t VALUES (0, " + randomText(3) + ")")
			r.Fails("the "+setting+" of topic "+r.Topic("t")+" allows 2000000", "Raise that")
			r.SetTopic(r.Topic("t"), setting, "8000000")
			r.Start()
			r.Mirrors("t")
		})
	}
}

func TestOversizedSignalIsRefusedAndTheStreamGoesOn(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]properties{"within the limit": nil, "beyond the limit": smallLimit} {
		t.Run(name, func(t *testing.T) {
			r := audit.New(t, "CREATE TABLE signals (id text PRIMARY KEY, type text, data text)",
				properties{"signal.data.collection": "public.signals"}, limit)
			r.Start()
			r.Exec("INSERT INTO signals VALUES ('large', 'log', " + randomText(2) + "); UPDATE signals SET data = data || '.'")
			r.Flush()
			r.AwaitLine("level=ERROR", "cannot act on a signal", "signal=large")
		})
	}
}

func TestOversizedMessageFollowsTheTolerance(t *testing.T) {
	r := audit.New(t, table("t", 0), smallLimit, properties{"provide.transaction.metadata": "true"})
	r.Start()
	r.Exec("INSERT INTO t VALUES (1); SELECT pg_logical_emit_message(true, 'large', " + randomText(2) + ");" +
		"INSERT INTO t VALUES (2)")
	r.Exec("SELECT pg_logical_emit_message(false, 'large', " + randomText(2) + ")")
	r.Fails("max.message.bytes", "errors.tolerance=all")

	maps.Copy(r.Properties, properties{"errors.tolerance": "all"})
	r.Start()
	r.Mirrors("t")
	r.Equal("the warnings", strings.Count(r.Walpost.Log(), "dropped a change"), 2)
	r.CheckTransactions("t", "fence")
}
