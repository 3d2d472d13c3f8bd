//go:build recovery

package recovery

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/consumer"
	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func TestTargetBecomesRightAfterItsTopicLostChanges(t *testing.T) {
	t.Parallel()
	deleted := func(p *pipeline) { p.deleteTopic(p.Topic("items")) }
	trimmed := func(p *pipeline) { p.trim(p.Topic("items")) }
	whole := properties{"consistency": "transaction"}
	for name, c := range map[string]struct {
		source, sink properties
		harm         func(*pipeline)
	}{
		"deleted": {nil, hard, deleted},
		"made again with fewer partitions": {nil, nil, func(p *pipeline) {
			p.Stop()
			deleted(p)
			p.Properties["topic.creation.default.partitions"] = "1"
			p.Start()
		}},
		"trimmed": {uncompacted, nil, trimmed},
		"trimmed under snapshot.no_data": {uncompacted, hard, func(p *pipeline) {
			p.Stop()
			p.Properties["snapshot.mode"] = "no_data"
			p.Start()
			trimmed(p)
		}},
		"trimmed, for whole transactions": {stack.Merge(uncompacted, transactions), whole, trimmed},
		"without its transaction topic": {transactions, whole, func(p *pipeline) {
			p.deleteTopic(p.transactionTopic())
		}},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPipeline(t, c.source, c.sink)
			p.run()
			p.change("UPDATE items SET v = 'seen' WHERE id = 2")
			p.awaitEqual()
			p.stopSink()
			p.change(changes)
			c.harm(p)
			p.startSink()
			p.awaitRight()
			p.Exec("UPDATE items SET v = 'last' WHERE id = 2")
			p.awaitEqual()
		})
	}
}

func TestRunningSinkOutlastsTheLossOfItsTopic(t *testing.T) {
	t.Parallel()
	for name, harm := range map[string]func(*pipeline, string){
		"deleted": (*pipeline).deleteTopic,
		"trimmed": (*pipeline).trim,
	} {
		t.Run(name, func(t *testing.T) {
			p := newPipeline(t, uncompacted)
			p.run()
			// The sink reads a few batches ahead of the one that waits for the lock, and no further.
			lock := p.target.Conn(t)
			_, err := lock.Exec(t.Context(), "BEGIN; LOCK items")
			stack.Check(t, "locking the target", err)
			for i := range 12 {
				p.change(fmt.Sprintf("UPDATE items SET v = 'before %d' WHERE id IN (2, 3, 4, 5)", i))
			}
			p.change(changes)
			harm(p, p.Topic("items"))
			_, err = lock.Exec(t.Context(), "COMMIT")
			stack.Check(t, "unlocking the target", err)
			p.awaitRight()
			p.Exec("UPDATE items SET v = 'last' WHERE id = 2")
			p.awaitEqual()
		})
	}
}

func TestSinkIsNotReadyUntilItsOneRequestIsAnswered(t *testing.T) {
	p := newPipeline(t, uncompacted)
	p.run()
	p.stopSink()
	p.change(changes)
	p.Stop()
	p.trim(p.Topic("items"))
	p.Exits(p.Spawn("check", p.sinkFile()), 1, "retention has removed changes", "0 errors")

	p.startSink()
	p.awaitRebuilding("retention has removed changes")
	p.awaitRequest()
	p.Exits(p.Spawn("status", p.sinkFile()), 1, "to be read again", p.Topic("items"))

	t.Log("The rebuild outlasts its instance, and further instances share it.")
	p.sink.Kill(t)
	p.startSink()
	other := p.sink
	p.startSink()
	for _, instance := range []*stack.Monitored{other, p.sink} {
		instance.Await(t, "/readyz", 503, "rebuilding")
	}
	p.Equal("the number of requests", len(p.requests()), 1)

	t.Log("A request that is lost is sent again.")
	p.deleteTopic(p.requestTopic())
	p.Start()
	p.awaitRight()
	other.Await(t, "/readyz", 200)
	p.Exits(p.Spawn("status", p.sinkFile()), 0)
}

func TestNewSinkOnATopicWhoseStartIsGoneGetsEveryRow(t *testing.T) {
	p := newPipeline(t, uncompacted)
	p.Start()
	p.trim(p.Topic("items"))
	p.change(changes)
	p.startSink()
	p.awaitRight()
}

func TestFloorOfASnapshotThatTheSinkMissedDeletesNoRowThatIsRight(t *testing.T) {
	t.Parallel()
	for name, miss := range map[string]func(*pipeline){
		"through retention": func(p *pipeline) { p.trim(p.Topic("items")) },
		"by a command": func(p *pipeline) {
			args := []string{"offsets", p.sinkFile(), "set", "--sink", p.target.Name, "--yes"}
			p.ends(p.Topic("items")).Each(func(end kadm.Offset) {
				args = append(args, fmt.Sprintf("%s:%d=%d", end.Topic, end.Partition, end.At))
			})
			p.Exits(p.Spawn(args...), 0)
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPipeline(t, uncompacted)
			p.run()
			p.stopSink()
			p.change(changes)
			p.snapshotAgain()
			miss(p)
			p.forbidDeletes()
			p.startSink()
			p.awaitRight()
		})
	}
}

func TestRebuildSparesTheRowsThatAnIgnoredTruncateHasLeft(t *testing.T) {
	p := newPipeline(t, nil, hard, properties{"truncate.mode": "ignore"})
	p.run()
	p.Exec("TRUNCATE items; INSERT INTO items VALUES (101, 'new')")
	p.awaitRows("SELECT count(*) FROM items", "101")
	p.stopSink()
	// as a row that was written after the truncate, and whose delete is lost
	p.target.Exec(t, `INSERT INTO items SELECT 102, v, __version_commit, __version_change FROM items WHERE id = 101;
		DROP SCHEMA walpost CASCADE`)
	p.startSink()
	p.sink.AwaitLog(t, "table rebuilt")
	p.awaitRows("SELECT count(*), max(id) FROM items", "101|101")
}

// eager gives topics that are compacted as soon as a segment follows, and that keep no tombstones.
var eager = properties{
	"topic.creation.default.min.compaction.lag.ms": "0", "topic.creation.default.delete.retention.ms": "100",
	"topic.creation.default.min.cleanable.dirty.ratio": "0", "topic.creation.default.segment.ms": "100",
}

// compactUntil goes on changing the rows above 200 until the topic has no record that gone accepts.
func (p *pipeline) compactUntil(gone func(*kgo.Record) bool) {
	p.Helper()
	p.Await("compaction", func() bool {
		p.change(`INSERT INTO items SELECT i, 'filler' FROM generate_series(201, 220) i
			ON CONFLICT (id) DO UPDATE SET v = md5(items.v)`)
		return !slices.ContainsFunc(p.Records(p.Topic("items")), gone)
	})
}

func isTombstone(r *kgo.Record) bool { return r.Value == nil }

func TestSinkBehindExpiredTombstonesRemovesTheirRows(t *testing.T) {
	p := newPipeline(t, eager)
	p.Start()
	p.startSink()
	p.awaitRight()
	p.stopSink()
	p.change(changes)
	p.compactUntil(isTombstone)
	p.startSink()
	p.awaitRight()
}

func TestCompactionOfTheLastRecordReadRaisesNoAlarm(t *testing.T) {
	p := newPipeline(t, stack.Merge(eager, properties{"topic.creation.default.delete.retention.ms": "86400000"}))
	p.run()
	// Without a transaction's marker after it, the last record is one that compaction removes.
	records := p.Records(p.Topic("items"))
	last := records[slices.IndexFunc(records, func(r *kgo.Record) bool { return string(r.Key) == `{"id":1}` })]
	again := &kgo.Record{Topic: last.Topic, Key: last.Key, Value: last.Value}
	stack.Check(t, "producing", p.Kafka.Client(t).ProduceSync(t.Context(), again).FirstErr())
	p.target.Await(t, "SELECT next_offset > $1 FROM walpost.positions WHERE partition = $2",
		again.Offset, again.Partition)
	p.stopSink()
	p.change("UPDATE items SET v = 'new' WHERE id <= 50")
	p.compactUntil(func(r *kgo.Record) bool { return r.Partition == again.Partition && r.Offset == again.Offset })
	p.startSink()
	p.expectNoRebuild()

	t.Log("A record that is gone is contradicted only by younger records before it.")
	for age, want := range map[time.Duration]int{0: 0, time.Hour: 1} {
		gone := consumer.Witness{Time: again.Timestamp.Add(-age)}
		gone.Topic, gone.Partition, gone.Offset = again.Topic, again.Partition, again.Offset
		contradicted, err := consumer.Contradicted(t.Context(), p.Kafka.Client(t), []consumer.Witness{gone})
		stack.Check(t, "comparing", err)
		p.Equal(fmt.Sprint("the contradictions of a witness aged ", age), len(contradicted), want)
	}

	t.Log("A new sink does not take the compacted start for a loss.")
	p.stopSink()
	p.target = stack.NewDatabase(t)
	p.settings["connection.url"] = p.target.URL()
	p.startSink()
	p.expectNoRebuild()
}

func (p *pipeline) addPartitions(topic string, total int) {
	p.Helper()
	_, err := p.Kafka.Admin(p).UpdatePartitions(p.Context(), total, topic)
	stack.Check(p, "adding partitions", err)
	stack.Await(p, "the new partitions", func() bool {
		ends, _ := p.Kafka.Admin(p).ListEndOffsets(p.Context(), topic)
		return ends.Error() == nil && len(ends[topic]) == total
	})
}

func TestNewSinkIsRightAfterPartitionsWereAddedAndTombstonesExpired(t *testing.T) {
	t.Parallel()
	for _, released := range []bool{true, false} {
		t.Run(fmt.Sprint("under the released connector: ", released), func(t *testing.T) {
			p := newPipeline(t, stack.Merge(eager, audit.Partitions(1)))
			if released {
				p.Binary = stack.Released(t)
			}
			p.Start()
			p.Stop()
			p.addPartitions(p.Topic("items"), 3)
			p.Start()
			p.change("DELETE FROM items WHERE id > 50")
			p.compactUntil(isTombstone)
			p.Stop()
			p.Binary = ""
			p.Start()
			p.startSink()
			p.awaitRight()
			if !released {
				p.expectNoRebuild()
			}
		})
	}
}

func TestSinkWaitsForAControlTopicThatLostItsRecords(t *testing.T) {
	t.Parallel()
	for name, harm := range map[string]func(*pipeline, string){
		"deleted": (*pipeline).deleteTopic,
		"emptied": func(p *pipeline, topic string) {
			retention := []kadm.AlterConfig{{Name: "cleanup.policy", Value: new("compact,delete")}}
			_, err := p.Kafka.Admin(p).AlterTopicConfigs(p.Context(), retention, topic)
			stack.Check(p, "allowing retention", err)
			stack.Eventually(p, func() error {
				deleted, err := p.Kafka.Admin(p).DeleteRecords(p.Context(), p.ends(topic))
				return cmp.Or(err, deleted.Error())
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPipeline(t, nil, properties{"truncate.mode": "apply"})
			p.run()
			p.stopSink()
			p.change(`TRUNCATE items; ALTER TABLE items ADD price numeric(6,2);
				INSERT INTO items VALUES (200, 'new', 1.25)`)
			p.Stop()
			harm(p, p.controlTopic())
			p.startSink()
			p.sink.AwaitLog(t, "waiting for the connector to fill its control topic")
			p.Start()
			p.awaitRight()
			p.awaitRows("SELECT price FROM items WHERE id = 200", "1.25")
		})
	}
}

func TestTransactionTopicMayHavePartitionsThatStayEmpty(t *testing.T) {
	p := newPipeline(t, transactions, properties{"consistency": "transaction"})
	p.run()
	p.change("UPDATE items SET v = 'seen' WHERE id = 2")
	p.Stop()
	p.addPartitions(p.transactionTopic(), 3)
	p.Start()
	p.Exec(changes)
	p.awaitRight()

	stray := &kgo.Record{Topic: p.transactionTopic(), Partition: 2, Value: []byte("{}")}
	producer := p.Kafka.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	stack.Check(t, "producing", producer.ProduceSync(t.Context(), stray).FirstErr())
	p.Exits(p.sink.Process, 1, "several partitions", "create it again with one partition")

	p.change("UPDATE items SET v = 'last' WHERE id = 2")
	p.Stop()
	p.deleteTopic(p.transactionTopic())
	p.Start()
	p.startSink()
	p.awaitRight()
}

func TestRowThatLacksALargeValueIsAskedFor(t *testing.T) {
	p := newPipeline(t, properties{"snapshot.mode": "no_data", "unavailable.value.handling.mode": "placeholder"})
	p.Exec(`ALTER TABLE items ADD n int; DELETE FROM items WHERE id > 1;
		UPDATE items SET v = (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 1000) i)`)
	p.Start()
	p.change("UPDATE items SET n = 1")
	p.startSink()
	p.awaitRight()
}

func TestHistoryKeepsTheChangesOfATopicThatUsesItsOffsetsAgain(t *testing.T) {
	p := newPipeline(t, audit.Partitions(1), properties{"write.mode": "append-idempotent"})
	p.Start()
	p.startSink()
	p.awaitRows("SELECT count(*) FROM items", "100")
	p.stopSink()
	p.change("UPDATE items SET v = 'missed' WHERE id = 1")
	p.deleteTopic(p.Topic("items"))
	p.startSink()
	p.awaitRows("SELECT DISTINCT ON (id) id, v FROM items ORDER BY id, __version_commit DESC",
		p.DB.Rows(t, "SELECT id, v FROM items ORDER BY id")...)
	p.awaitReady()
	p.awaitRows("SELECT count(*) FROM items WHERE __topic LIKE '% until %'", "100")
}

func TestCommandsRefuseWhatANewerReleaseHasStored(t *testing.T) {
	p := newPipeline(t, nil)
	p.run()
	p.stopSink()
	p.Stop()
	sink := p.NewSink()
	sink.DB = p.target
	refuse := func(commands ...string) {
		t.Helper()
		for _, command := range commands {
			name, rest, _ := strings.Cut(command, " ")
			p.Exits(p.Spawn(append([]string{name, sink.File()}, strings.Fields(rest)...)...), 1, "format 99", "upgrade")
		}
	}
	own := " --sink " + p.target.Name
	p.target.Exec(t, "UPDATE walpost.format SET version = 99")
	refuse("offsets set "+p.Topic("items")+"=beginning --yes"+own, "offsets reset --yes"+own, "offsets show"+own,
		"status", "check", "sink")
	p.Equal("the positions that were moved",
		len(p.target.Rows(t, "SELECT FROM walpost.positions WHERE next_offset < 0")), 0)

	p.target.Exec(t, "UPDATE walpost.format SET version = 2")
	newer := &kgo.Record{Topic: p.controlTopic(), Key: []byte("news"), Value: []byte(`{"format":99,"table":7}`)}
	stack.Check(t, "producing", p.Kafka.Client(t).ProduceSync(t.Context(), newer).FirstErr())
	refuse("status", "check", "sink", "teardown --topics --yes")
}
