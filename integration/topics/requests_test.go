//go:build topics

package topics

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

// ask sends a request with further fields of JSON, as a sink would.
func ask(r *audit.Rig, id, fields string, sent time.Time) {
	r.Helper()
	produce(r, requestTopic(r), id, fmt.Sprintf(`{"format":1,"id":%q,%s}`, id, fields), sent)
}

// produce writes to a topic's first partition, once the topic exists.
func produce(r *audit.Rig, topic, key, value string, sent time.Time) {
	r.Helper()
	stack.Await(r, "topic "+topic, func() bool { return len(r.Kafka.Topics(r, topic)) > 0 })
	client := r.Kafka.Client(r, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(100))
	record := &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(value), Timestamp: sent}
	stack.Check(r, "writing to "+topic, client.ProduceSync(r.Context(), record).FirstErr())
}

func topicsField(r *audit.Rig, table string) string {
	return fmt.Sprintf(`"topics":[%q]`, r.Topic(table))
}

func TestSnapshotCommandNeedsNoSetUp(t *testing.T) {
	r := audit.New(t, table("t", 20)+"CREATE TABLE log (line text); ALTER TABLE log REPLICA IDENTITY FULL;"+
		"INSERT INTO log VALUES ('a')", noData)
	r.Start()
	r.Exits(r.Command("snapshot", "public.t", "public.log"), 0, "public.t", "public.log")
	r.Mirrors("t")
	r.Expect("log", `r {"line":"a"}`)
	r.Exits(r.Command("snapshot", "public.t", "--blocking"), 0)
	r.Exits(r.Command("snapshot", "public.t", "--surrogate-key=id"), 0)
	r.Equal("the rows of three reads", len(r.Settled("t")), 60)
	r.Exits(r.Command("snapshot", "public.nothing"), 1, "no captured table")
}

func TestRequestTakesSQLOnlyOnceSignalsAreEnabled(t *testing.T) {
	r := audit.New(t, table("t", 5), noData)
	r.Start()
	r.Exits(r.Command("snapshot", "public.t", "--filter", "id = 1"), 1, "signal.enabled.channels")
	ask(r, "sql", `"tables":["public.t"],"filter":"id = 2"`, time.Now())
	r.AwaitLine("level=ERROR", "signal=sql", "signals are enabled")
	r.Expect("t")

	r.Stop()
	r.Properties["signal.enabled.channels"], r.Properties["signal.kafka.topic"] = "kafka", r.DB.Name+"-signals"
	r.Start()
	r.Exits(r.Command("snapshot", "public.t", "--filter", "id = 1"), 0)
	ask(r, "allowed", `"tables":["public.t"],"filter":"id = 3"`, time.Now())
	r.AwaitLine("backfill finished", "signal=allowed")
	r.Expect("t", `r {"id":1,"v":"row 1."}`, `r {"id":3,"v":"row 3."}`)
}

func TestRequestIsActedOnOnceThroughKillsAndANewRequestTopic(t *testing.T) {
	r := audit.New(t, table("t", 100)+table("other", 1), noData, properties{"incremental.snapshot.chunk.size": "10"})
	midway := r.Valve().HoldAt("row 45.")
	r.Start()
	sent := time.Now()
	ask(r, "bad", `"tables":7`, sent)
	ask(r, "first", topicsField(r, "t"), sent)
	midway.Await()
	r.Kill()
	midway.Release()
	r.Start()
	r.Equal("the floor's topic ID", awaitFloor(r, "t", "first").TopicID, topicID(r, r.Kafka.Admin(r), r.Topic("t")))
	r.Kill()
	r.Start()

	deleteTopics(r, requestTopic(r))
	ask(r, "first", topicsField(r, "t"), sent) // as in a copy of the topic
	ask(r, "second", topicsField(r, "other"), time.Now())
	awaitFloor(r, "other", "second")
	r.Equal("the rows of one read", len(r.Mirrors("t")), 100)

	ask(r, "first", topicsField(r, "t"), time.Now()) // as from a sink that missed the floor
	r.Await("a second floor", func() bool { return len(floors(r, "t", "first")) == 2 })
}

func TestRequestRaisesVersionsOnlyInTheConnectorThatHasTheTable(t *testing.T) {
	r := audit.New(t, table("t", 3)+table("other", 3), properties{"table.exclude.list": "public.other"})
	delete(r.Properties, "table.include.list")
	r.Start()
	name := r.DB.Name + "_2"
	second := stack.Merge(r.Properties,
		properties{"slot.name": name, "publication.name": name, "table.include.list": "public.other"})
	delete(second, "table.exclude.list")
	neighbour := stack.StartWalpost(t, "connect", stack.ConnectorFile(t, name, second))
	neighbour.AwaitLog(t, "msg=streaming")

	const above = 1 << 50
	ask(r, "overflow", topicsField(r, "t")+`,"above":"[\"18446744073709551615\",\"0\"]"`, time.Now())
	ask(r, "high", topicsField(r, "t")+fmt.Sprintf(`,"above":"[\"%d\",\"0\"]"`, above), time.Now())
	if floor := awaitFloor(r, "t", "high"); commitOf(r, floor.Version) <= above {
		t.Errorf("the floor has version %s", floor.Version)
	}
	neighbour.AwaitLog(t, "request=high")
	r.Kill()
	r.Start()
	r.Exec("INSERT INTO t VALUES (4); INSERT INTO other VALUES (4)")
	r.AwaitEvent("other", func(e audit.Event) bool { return e.ID() == 4 })
	raised := func(e audit.Event) bool { return commitOf(r, e.Source.Sequence) > above }
	r.Equal("the raised events", audit.Map(r.Settled("t"), raised), []bool{false, false, false, true, true, true, true})
	r.Equal("the neighbour's events", len(r.Events("other")), 4)
	r.Equal("a raised event of the neighbour's", slices.ContainsFunc(r.Events("other"), raised), false)
}
