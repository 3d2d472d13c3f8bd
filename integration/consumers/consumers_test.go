//go:build consumers

// Package consumers tests that other people's consumers end with the source table's rows.
package consumers

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/integration/stack"
)

func TestMain(m *testing.M) { stack.Main(m) }

const schema = `
	CREATE TABLE orders (id int PRIMARY KEY, customer text, total numeric(12,2) NOT NULL, paid bool NOT NULL);
	CREATE TABLE signals (id text PRIMARY KEY, type text NOT NULL, data text);
	INSERT INTO orders SELECT n, 'Zoë "' || n || '"', n * 1.25, false FROM generate_series(1, 500) n`

// lastID is a row that no other change touches. A change to it shows when those before it have arrived.
const lastID = 1_000_000

type shop struct {
	db    *stack.Database
	kafka *stack.Kafka
	topic string
}

func TestConsumersEndWithTheRowsOfTheTable(t *testing.T) {
	stack.NeedJava(t)
	db := stack.NewDatabase(t)
	s := shop{db, stack.SharedKafka(t), db.Name + ".public.orders"}
	db.Exec(t, schema)
	db.Exec(t, fromManual(t, "ALTER TABLE"))
	file := stack.ConnectorFile(t, db.Name, db.Connector(), s.kafka.Properties(), manualProperties(t), stack.Properties{
		"signal.data.collection":                    "public.signals",
		"incremental.snapshot.chunk.size":           "100",
		"topic.creation.default.partitions":         "3",
		"topic.creation.default.replication.factor": "1",
	})
	walpost := stack.StartWalpost(t, "connect", file)
	walpost.AwaitLog(t, "msg=streaming")

	db.Exec(t, "INSERT INTO orders SELECT n, NULL, 9999999999.99 - n, true FROM generate_series(501, 8000) n")
	s.kafka.Read(t, s.topic, 501)
	walpost.Kill(t)
	db.Exec(t, `
		UPDATE orders SET total = total - 0.01, paid = NOT paid WHERE id % 3 = 0;
		UPDATE orders SET id = -id WHERE id % 50 = 1;
		DELETE FROM orders WHERE id % 7 = 0`)
	walpost = stack.StartWalpost(t, "connect", file)
	s.check(t, "after changes and a kill")

	db.Exec(t, `INSERT INTO signals VALUES ('1', 'execute-snapshot', '{"data-collections": ["public.orders"]}')`)
	db.Exec(t, "UPDATE orders SET customer = 'moved' WHERE id % 11 = 0; DELETE FROM orders WHERE id % 13 = 0")
	walpost.AwaitLog(t, "backfill finished")
	// Compaction will leave these rows nothing but an update.
	db.Exec(t, "UPDATE orders SET total = 0 WHERE id % 5 = 0")
	s.check(t, "after a backfill")

	s.compact(t)
	s.check(t, "after compaction")
}

// check waits until the topic has caught up, and then lets each consumer read it from the start.
func (s shop) check(t *testing.T, stage string) {
	s.touch(t, stage)
	s.kafka.Reader(t, s.topic).Until(t, func(r *kgo.Record) bool { return strings.Contains(string(r.Value), stage) })
	rows := s.db.Rows(t, "SELECT id, customer, total, paid::text FROM orders")
	slices.Sort(rows)

	t.Run("Flink "+stage, func(t *testing.T) {
		// Flink works out the totals from the changes, so they are wrong if it has counted one too many.
		const totals = "SELECT CAST(count(*) AS int), 'in all', sum(total), %s FROM orders"
		want := slices.Concat(rows, s.db.Rows(t, fmt.Sprintf(totals, "'true'")))
		slices.Sort(want)
		if diff := cmp.Diff(want, s.flink(t, "SELECT * FROM orders UNION ALL "+fmt.Sprintf(totals, "true"))); diff != "" {
			t.Errorf("%.2000s", diff)
		}
	})
	t.Run("librdkafka "+stage, func(t *testing.T) {
		if diff := cmp.Diff(rows, s.kcat(t)); diff != "" {
			t.Errorf("%.2000s", diff)
		}
	})
}

func (s shop) touch(t *testing.T, customer string) {
	s.db.Exec(t, `INSERT INTO orders SELECT $1::int + n, CASE n WHEN 20 THEN $2 END, 0, false FROM generate_series(1, 20) n
		ON CONFLICT (id) DO UPDATE SET customer = excluded.customer`, lastID, customer)
}

// compact has the broker compact the topic, until each key but those that touch changes has one record.
func (s shop) compact(t *testing.T) {
	var eager []kadm.AlterConfig
	for name, value := range (stack.Properties{"min.compaction.lag.ms": "0", "min.cleanable.dirty.ratio": "0", "segment.ms": "100"}) {
		eager = append(eager, kadm.AlterConfig{Name: name, Value: &value})
	}
	altered, err := s.kafka.Admin(t).AlterTopicConfigs(t.Context(), eager, s.topic)
	stack.Check(t, "altering the topic", err)
	stack.Check(t, "altering the topic", altered[0].Err)

	stack.Eventually(t, func() error {
		// The broker closes a partition's segment, and so makes it fit for compaction, only on a write.
		s.touch(t, "")
		seen := map[int]bool{}
		for _, record := range s.kafka.ReadAll(t, s.topic) {
			var key struct{ Payload struct{ ID int } }
			stack.Check(t, "reading a key", json.Unmarshal(record.Key, &key))
			if id := key.Payload.ID; seen[id] && id < lastID {
				return fmt.Errorf("order %d has several records", id)
			}
			seen[key.Payload.ID] = true
		}
		return nil
	})
}

// flink returns the sorted rows with which a query ends, over the table as the manual declares it.
func (s shop) flink(t *testing.T, query string) []string {
	artifacts := []string{"org.apache.flink:flink-sql-connector-kafka:5.0.0-2.2"}
	for _, name := range []string{"clients", "table-api-java-bridge", "table-planner-loader", "table-runtime", "json", "connector-base"} {
		artifacts = append(artifacts, "org.apache.flink:flink-"+name+":2.2.1")
	}
	script := strings.NewReplacer(
		"shop.public.orders", s.topic,
		"localhost:9092", s.kafka.Addr,
		"'format'", "'scan.bounded.mode' = 'latest-offset', 'format'",
	).Replace(fromManual(t, "CREATE TABLE")) + query
	output := stack.RunCommand(t, "Flink", exec.Command("java", "-Xmx1g", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dfile.encoding=UTF-8",
		"-Dstdout.encoding=UTF-8", "-Djava.net.preferIPv4Stack=true", "-Djava.io.tmpdir="+stack.TempDir(t),
		"-cp", filepath.Join(stack.Jars(t, "flink", artifacts...), "*"),
		"testdata/FlinkSQL.java", stack.WriteFile(t, "script.sql", script)))
	return slices.Sorted(strings.SplitSeq(strings.TrimSpace(output), "\n"))
}

// kcat reads the topic with librdkafka's defaults, and returns the sorted rows that the manual's rules leave.
func (s shop) kcat(t *testing.T) []string {
	rows := map[string]string{}
	for line := range strings.Lines(s.kafka.Kcat(t, s.topic)) {
		record := struct{ Key, Payload string }{Payload: "null"}
		stack.Check(t, "reading kcat's output", json.Unmarshal([]byte(line), &record))
		var event struct {
			After *struct {
				ID       int
				Customer *string
				Total    string
				Paid     bool
			}
		}
		stack.Check(t, "reading an event", json.Unmarshal([]byte(record.Payload), &event))
		if event.After == nil {
			delete(rows, record.Key)
			continue
		}
		customer := "NULL"
		if event.After.Customer != nil {
			customer = *event.After.Customer
		}
		rows[record.Key] = fmt.Sprintf("%d|%s|%s|%t", event.After.ID, customer, event.After.Total, event.After.Paid)
	}
	return slices.Sorted(maps.Values(rows))
}

// fromManual returns the block of code in the manual that has this text in it.
func fromManual(t *testing.T, text string) string {
	page, err := os.ReadFile("../../docs/consumers.md")
	stack.Check(t, "reading the manual", err)
	for i, block := range strings.Split(string(page), "```") {
		if _, code, _ := strings.Cut(block, "\n"); i%2 == 1 && strings.Contains(code, text) {
			return code
		}
	}
	t.Fatalf("the manual has no example with %q", text)
	return ""
}

func manualProperties(t *testing.T) stack.Properties {
	properties := stack.Properties{}
	for line := range strings.FieldsSeq(fromManual(t, "decimal.handling.mode")) {
		name, value, _ := strings.Cut(line, "=")
		properties[name] = value
	}
	return properties
}
