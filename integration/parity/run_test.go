package parity

import (
	"cmp"
	"errors"
	"flag"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/integration/stack"
)

var update = flag.Bool("update", false, "write the files in testdata/debezium and testdata/differences")

func TestMain(m *testing.M) { stack.Main(m) }

// scenario is what both connectors are given.
type scenario struct {
	name       string
	properties stack.Properties
	database   []string // options of CREATE DATABASE
	// before runs before the connectors start. Each of changes is a transaction while they stream.
	before  string
	changes []string
}

// record is a Kafka record, with "prefix" in place of its connector's topic prefix.
type record struct {
	Topic      string
	Partition  int32
	Key, Value *string
	Headers    [][2]string
	// Time is set if the timestamp is no recent one, and so has come from a column.
	Time int64 `json:",omitempty"`
}

const (
	jsonConverter = "org.apache.kafka.connect.json.JsonConverter"
	// lastTable gets a scenario's last change.
	lastTable = "zz_last"
)

// run plays a scenario to walpost, and to Debezium too if live is set.
func (s scenario) run(t *testing.T, server *stack.Postgres, live bool) (debezium, walpost []record) {
	t.Helper()
	kafka, db := stack.SharedKafka(t), server.NewDatabase(t, s.database...)
	db.Exec(t, s.before+"; CREATE TABLE "+lastTable+" (id int PRIMARY KEY)")
	if !strings.Contains(s.before, "CREATE PUBLICATION") {
		db.Exec(t, "CREATE PUBLICATION pub FOR ALL TABLES")
	}
	properties := func(name string) stack.Properties { return stack.Merge(common(db, name), s.properties) }

	ours, theirs := db.Name+"w", db.Name+"d"
	process := stack.StartWalpost(t, "connect", stack.ConnectorFile(t, ours, properties(ours), kafka.Properties()))
	var connector *stack.Connector
	if live {
		connector = stack.SharedConnect(t).Create(t, theirs, properties(theirs))
		process.Eventually(t, func() error {
			connector.AwaitRunning(t)
			return streaming(t, db, theirs)
		})
	}
	process.AwaitLog(t, "streaming")
	if s.properties["snapshot.mode"] != "no_data" {
		process.AwaitLog(t, "snapshot finished")
	}
	if sendsEmptyTransactions(t) { // One may have come between the making of the two slots. This is the last for both.
		db.Exec(t, "COMMENT ON TABLE "+lastTable+" IS 'the last'")
	}
	for _, change := range s.changes {
		db.Exec(t, change)
	}
	// Both an insert and an update, since either may be skipped.
	db.Exec(t, "INSERT INTO "+lastTable+" VALUES (1); UPDATE "+lastTable+" SET id = id")

	process.Eventually(t, func() error { return finished(t, kafka, ours) })
	process.Stop(t)
	if live {
		stack.Eventually(t, func() error {
			connector.AwaitRunning(t)
			return finished(t, kafka, theirs)
		})
		connector.Stop(t)
		debezium = readRecords(t, kafka, theirs, db.Name)
	}
	return debezium, readRecords(t, kafka, ours, db.Name)
}

// common returns the properties that every connector has.
func common(db *stack.Database, name string) stack.Properties {
	return stack.Merge(db.Connector(), stack.Properties{
		"slot.name": name, "topic.prefix": name, "publication.name": "pub",
		"key.converter": jsonConverter, "value.converter": jsonConverter,
		"topic.creation.default.partitions": "1", "topic.creation.default.replication.factor": "1",
		"notification.sink.topic.name": name + ".notifications",
	})
}

func streaming(t *testing.T, db *stack.Database, slot string) error {
	t.Helper()
	if !stack.Value[bool](t, db, `SELECT count(*) > 0 FROM pg_replication_slots JOIN pg_stat_replication ON pid = active_pid
		WHERE slot_name = $1 AND state <> 'startup'`, slot) {
		return errors.New("the slot is not being streamed")
	}
	return nil
}

func finished(t *testing.T, kafka *stack.Kafka, prefix string) error {
	t.Helper()
	if topics := kafka.Topics(t, prefix+".public."+lastTable); len(topics) == 0 || len(kafka.ReadAll(t, topics...)) == 0 {
		return errors.New("the last change has not arrived")
	}
	return nil
}

// readRecords returns a connector's records by topic, partition and offset. Of its heartbeats and notifications, whose
// number is not fixed, it returns the first.
func readRecords(t *testing.T, kafka *stack.Kafka, prefix, database string) []record {
	t.Helper()
	topics := slices.DeleteFunc(kafka.Topics(t, prefix), func(topic string) bool {
		return strings.HasPrefix(topic, "__walpost") || strings.HasSuffix(topic, lastTable)
	})
	read := kafka.ReadAll(t, topics...)
	slices.SortStableFunc(read, func(a, b *kgo.Record) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	read = slices.CompactFunc(read, func(a, b *kgo.Record) bool {
		return a.Topic == b.Topic && (strings.HasPrefix(a.Topic, "__debezium-heartbeat") || strings.HasSuffix(a.Topic, ".notifications"))
	})
	neutral := strings.NewReplacer(prefix, "prefix", database, "database").Replace
	text := func(data []byte) *string {
		if data == nil {
			return nil
		}
		return new(neutral(string(data)))
	}
	var records []record
	for _, r := range read {
		kept := record{Topic: neutral(r.Topic), Partition: r.Partition, Key: text(r.Key), Value: text(r.Value)}
		for _, header := range r.Headers {
			kept.Headers = append(kept.Headers, [2]string{header.Key, orNull(text(header.Value))})
		}
		if time.Since(r.Timestamp) > 24*time.Hour {
			kept.Time = r.Timestamp.UnixMilli()
		}
		records = append(records, kept)
	}
	if sendsEmptyTransactions(t) {
		records = withoutEmptyTransactions(records)
	}
	return withoutLastTransaction(records)
}

// sendsEmptyTransactions reports whether the server streams those without a published change, such as autovacuum's.
func sendsEmptyTransactions(t *testing.T) bool {
	t.Helper()
	return stack.SharedPostgres(t).Version(t) < 15
}

func withoutEmptyTransactions(records []record) (kept []record) {
	for _, r := range records {
		if r.Topic == "prefix.transaction" && strings.Contains(*r.Value, `"event_count":0`) {
			kept = kept[:len(kept)-1] // its BEGIN
		} else {
			kept = append(kept, r)
		}
	}
	return kept
}

// withoutLastTransaction drops the BEGIN and, if it came before the connector stopped, the END of the last change.
func withoutLastTransaction(records []record) []record {
	isBoundary := func(r record) bool { return r.Topic == "prefix.transaction" }
	for i, r := range slices.Backward(records) {
		if isBoundary(r) && strings.Contains(*r.Value, `"BEGIN"`) {
			return append(records[:i:i], slices.DeleteFunc(records[i:], isBoundary)...)
		}
	}
	return records
}
