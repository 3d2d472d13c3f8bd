//go:build topics

package topics

import (
	"maps"
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

// mistakes are the ways in which an operator empties a topic.
var mistakes = map[string]func(*audit.Rig, string){
	"deleted": func(r *audit.Rig, topic string) { deleteTopics(r, topic) },
	"created again by the broker": func(r *audit.Rig, topic string) {
		deleteTopics(r, topic)
		autoCreate(r, topic)
	},
	"purged": purge,
}

// eachMistake runs a test with each mistake, made while the connector runs and while it is dead.
func eachMistake(t *testing.T, test func(t *testing.T, mistake func(*audit.Rig, string))) {
	t.Parallel()
	for name, mistake := range mistakes {
		t.Run(name+" while running", func(t *testing.T) { test(t, mistake) })
		t.Run(name+" while dead", func(t *testing.T) {
			test(t, func(r *audit.Rig, topic string) {
				r.Kill()
				mistake(r, topic)
				r.Start()
			})
		})
	}
}

func TestQuietTableIsSentAgainToATopicThatLostIt(t *testing.T) {
	eachMistake(t, func(t *testing.T, mistake func(*audit.Rig, string)) {
		r := audit.New(t, table("t", 30)+table("other", 5), audit.Partitions(2))
		r.Start()
		mistake(r, r.Topic("t"))
		floor := awaitFloor(r, "t", "")
		awaitMirror(r, "t")
		r.Equal("the floor's topic ID", floor.TopicID, topicID(r, r.Kafka.Admin(r), r.Topic("t")))
		r.Equal("the topic", policyOf(r, r.Topic("t")), "2 compact")
		r.Equal("the events of another table", len(r.Settled("other")), 5)
	})
}

func TestControlTopicGetsItsSchemasAndFloorsBackWithoutARead(t *testing.T) {
	eachMistake(t, func(t *testing.T, mistake func(*audit.Rig, string)) {
		r := audit.New(t, table("t", 3)+table("emptied", 3))
		r.Start()
		r.Exec("ALTER TABLE t ADD n int; UPDATE t SET n = 1 WHERE id = 1; TRUNCATE emptied")
		events := len(r.Settled("t"))
		awaitFloor(r, "emptied", "")
		before := schemasAndFloors(r)
		mistake(r, controlTopic(r))
		r.Await("the schemas and floors", func() bool { return maps.Equal(schemasAndFloors(r), before) })
		r.Equal("the topic", policyOf(r, controlTopic(r)), "1 compact")
		r.Equal("the events", len(r.Settled("t")), events)
	})
}

func TestVersionsKeepRisingWhenTheOffsetsTopicIsLost(t *testing.T) {
	eachMistake(t, func(t *testing.T, mistake func(*audit.Rig, string)) {
		r := audit.New(t, table("t", 5), properties{"canary.interval.ms": "200"})
		r.Start()
		raiseBase(r)
		mistake(r, offsetsTopic(r))
		r.Exec("DELETE FROM t WHERE id = 1; UPDATE t SET v = 'new' WHERE id = 2")
		awaitMirror(r, "t")
		r.Kill()
		r.Start()
		r.Exec("UPDATE t SET v = 'newest'")
		expectRising(r, r.Mirrors("t"))
		r.Equal("the topic", policyOf(r, offsetsTopic(r)), "1 compact")
	})
}

func TestTransactionsStayOnOnePartitionOfTheirTopic(t *testing.T) {
	r := audit.New(t, table("t", 1), properties{"provide.transaction.metadata": "true"})
	topic := r.DB.Name + ".transaction"
	for _, partitions := range []int32{3, 4} { // before the first start, and after the topic was deleted
		r.Kafka.CreateTopic(t, topic, partitions, nil)
		r.Start()
		for range 8 {
			r.Exec("UPDATE t SET v = v || '.'")
		}
		r.Flush()
		boundaries := r.Kafka.ReadAll(r, topic)
		r.Equal("the boundaries", len(boundaries), 18)
		for _, record := range boundaries {
			r.Equal("the partition of a boundary", record.Partition, int32(0))
		}
		r.Stop()
		deleteTopics(r, topic)
	}
}

func TestReadWhoseRowsWereLostStartsOver(t *testing.T) {
	r := audit.New(t, table("t", 100), noData, properties{"incremental.snapshot.chunk.size": "10"})
	midway := r.Valve().HoldAt("row 65.")
	r.Start()
	command := r.Command("snapshot", "public.t")
	midway.Await()
	r.AwaitAny("t")
	deleteTopics(r, r.Topic("t"))
	midway.Release()
	r.Exits(command, 0)
	r.Mirrors("t")
	r.Equal("the floors", len(floors(r, "t", "")), 1)
}

func TestRetentionOfATopicThatIsNotCompactedCausesNoRead(t *testing.T) {
	r := audit.New(t, table("t", 5), properties{"topic.creation.default.cleanup.policy": "delete"})
	r.Start()
	r.Stop()
	purge(r, r.Topic("t"))
	r.Start()
	r.Exec("INSERT INTO t VALUES (6)")
	r.Expect("t", `c {"id":6,"v":null}`)
	r.Equal("a read in the log", r.Logged("reading a table again"), false)
}

func TestCompactionCausesNoRead(t *testing.T) {
	stack.NeedJava(t)
	r := audit.New(t, table("t", 20), properties{
		"topic.creation.default.segment.ms": "100", "topic.creation.default.min.compaction.lag.ms": "0",
		"topic.creation.default.delete.retention.ms": "0", "topic.creation.default.min.cleanable.dirty.ratio": "0",
	})
	r.Start()
	r.Await("compaction to remove the first records", func() bool {
		r.Exec("UPDATE t SET v = md5(v)")
		return audit.Count(r.Events("t"), "r") == 0
	})
	r.Stop()
	r.Start()
	r.Equal("the rows that were read again", audit.Count(r.Mirrors("t"), "r"), 0)
	r.Equal("a read in the log", r.Logged("reading a table again"), false)
}

func TestOffsetsTopicThatIsTrimmedWhileRunningCausesNoRead(t *testing.T) {
	r := audit.New(t, table("t", 5))
	r.Start()
	purge(r, offsetsTopic(r))
	r.AwaitLine("storing the whole state again")
	r.Stop()
	r.Start()
	r.Equal("the events", len(r.Mirrors("t")), 5)
	r.Equal("a read in the log", r.Logged("table=public.t", "existing_rows"), false)
}

func TestTopicThatTheReleaseLostIsSentAgain(t *testing.T) {
	r := audit.New(t, table("t", 5)+table("quiet", 5))
	r.Binary = stack.Released(t)
	r.Start()
	r.Stop()
	before := schemasAndFloors(r)
	deleteTopics(r, r.Topic("t"))
	r.Binary = ""
	r.Start()
	awaitMirror(r, "t")
	awaitFloor(r, "t", "")

	deleteTopics(r, controlTopic(r), r.Topic("quiet"))
	awaitMirror(r, "quiet")
	after := schemasAndFloors(r)
	for key, value := range before {
		r.Equal("the control record "+key, after[key], value)
	}
}

func TestLossThatSettingsForbidToRepairStopsWithAdviceThatWorks(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		forbids, allows properties
		advice          string
	}{
		"no data": {noData, properties{"snapshot.mode": "initial"}, "run with snapshot.mode=initial"},
		"list of tables": {
			properties{"snapshot.include.collection.list": "public.fence"},
			properties{"snapshot.include.collection.list": "public.fence,public.t"},
			"add the tables to that list",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := audit.New(t, table("t", 5)+table("other", 5), c.forbids)
			r.Start()
			r.Exec("INSERT INTO t VALUES (6)")
			r.Flush()
			deleteTopics(r, r.Topic("t"))
			r.Fails("topic "+r.Topic("t")+" was deleted", c.advice)
			r.Launch()
			r.Fails(c.advice)
			r.Exits(r.Command("status"), 1, c.advice)
			r.Exits(r.Command("check"), 1, c.advice)

			r.Exec("INSERT INTO t VALUES (7)")
			maps.Copy(r.Properties, c.allows)
			r.Start()
			awaitMirror(r, "t")
			r.Expect("other")
			r.Exits(r.Command("status"), 0)
		})
	}
}

func TestResetAcceptsALossUnderNoData(t *testing.T) {
	r := audit.New(t, table("t", 5), noData)
	r.Start()
	r.Exec("INSERT INTO t VALUES (6)")
	r.Flush()
	r.Stop()
	deleteTopics(r, r.Topic("t"))
	r.Exec("INSERT INTO t VALUES (7)")
	r.Launch()
	r.Fails("walpost offsets FILE reset")
	r.Exits(r.Command("offsets", "reset", "--yes"), 0)
	r.Start()
	r.Expect("t", `c {"id":7,"v":null}`)
}
