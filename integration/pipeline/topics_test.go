package pipeline

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func shape(r *audit.Rig, topic string) string {
	r.Helper()
	partitions, settings := r.TopicSettings(topic)
	return fmt.Sprint(partitions, " ", settings["cleanup.policy"])
}

func TestOnlyTopicsWithAUniqueKeyAreCompacted(t *testing.T) {
	r := audit.New(t, orders+`
		CREATE TABLE log (line text); ALTER TABLE log REPLICA IDENTITY FULL;
		CREATE TABLE items (id int PRIMARY KEY, order_id int); ALTER TABLE items REPLICA IDENTITY FULL`,
		audit.Partitions(3), properties{"message.key.columns": "public.items:order_id"})
	r.Start()
	r.Exec("INSERT INTO orders VALUES (1); INSERT INTO log VALUES ('a'), ('a'); INSERT INTO items VALUES (1, 7); DELETE FROM log")
	r.Equal("the key that the user chose", r.Expect("items", `c {"id":1,"order_id":7}`)[0].Key, audit.Row(`{"order_id":7}`))
	r.Expect("log", `c {"line":"a"}`, `c {"line":"a"}`, "d ", "- ", "d ", "- ")
	for topic, want := range map[string]string{
		r.Topic("orders"): "3 compact", r.Topic("log"): "3 delete", r.Topic("items"): "3 delete",
		"__walpost-offsets." + r.DB.Name: "1 compact", "__walpost-control." + r.DB.Name: "1 compact",
	} {
		r.Equal(topic, shape(r, topic), want)
	}
	_, settings := r.TopicSettings(r.Topic("orders"))
	r.Equal("how long tombstones are kept", settings["delete.retention.ms"], strconv.FormatInt((7*24*time.Hour).Milliseconds(), 10))
	if settings["min.compaction.lag.ms"] == "0" {
		t.Error("there is no compaction lag")
	}
}

func TestFirstMatchingGroupShapesATopic(t *testing.T) {
	r := audit.New(t, orders+"CREATE TABLE order_log (id int PRIMARY KEY); CREATE TABLE order_items (id int PRIMARY KEY)",
		audit.Partitions(2), properties{
			"topic.creation.groups":              "logs,wide",
			"topic.creation.logs.include":        `.*_log`,
			"topic.creation.logs.cleanup.policy": "delete",
			"topic.creation.wide.include":        `.*\.order.*`,
			"topic.creation.wide.exclude":        `.*\.orders`,
			"topic.creation.wide.partitions":     "5",
		})
	r.Start()
	r.Exec("INSERT INTO orders VALUES (1); INSERT INTO order_log VALUES (1); INSERT INTO order_items VALUES (1)")
	r.Flush()
	for table, want := range map[string]string{"orders": "2 compact", "order_log": "2 delete", "order_items": "5 compact"} {
		r.Equal(table, shape(r, r.Topic(table)), want)
	}
}

func TestExistingTopicIsUsedAsItIs(t *testing.T) {
	r := audit.New(t, audit.Accounts(100))
	r.Kafka.CreateTopic(t, r.Topic("accounts"), 7, nil)
	r.Start()
	r.Ledger().Check()
	r.Equal("the topic", shape(r, r.Topic("accounts")), "7 delete")
}

func TestKeylessTableOnACompactedTopicIsRefusedByName(t *testing.T) {
	r := audit.New(t, "CREATE TABLE log (line text); ALTER TABLE log REPLICA IDENTITY FULL; INSERT INTO log VALUES ('a')")
	r.Kafka.CreateTopic(t, r.Topic("log"), 1, properties{"cleanup.policy": "compact"})
	r.Launch()
	r.Fails("public.log", "cleanup.policy")
}

func TestOversizedRowStopsTheStreamUntilItsTopicAllowsIt(t *testing.T) {
	stack.NeedJava(t)
	r := audit.New(t, orders, smallLimit)
	r.Start()
	r.Exec("INSERT INTO orders VALUES (1, 'small')")
	r.Flush()
	r.Exec("UPDATE orders SET id = 2, status = " + huge)
	r.Exec("INSERT INTO orders VALUES (3, 'small')")
	r.Fails("public.orders", `id`, "2", "max.message.bytes")
	ops := func(e audit.Event) string { return fmt.Sprint(e.Op, e.ID(), " ", len(e.After.Text("status"))) }
	r.Equal("the events, of which a change of key has all or none", audit.Map(r.Events("orders"), ops), []string{"c1 5"})

	r.SetTopic(r.Topic("orders"), "max.message.bytes", "3000000")
	r.Start()
	r.Equal("the events", audit.Map(r.Settled("orders"), ops), []string{"c1 5", "d1 0", "-1 0", "c2 2097152", "c3 5"})
}

func TestOversizedRowIsSkippedOnlyWhenAsked(t *testing.T) {
	r := audit.New(t, orders, smallLimit, properties{"errors.tolerance": "all"})
	r.Start()
	r.Exec("INSERT INTO orders VALUES (1, 'a'), (2, " + huge + "), (3, 'b')")
	r.Expect("orders", `c {"id":1,"status":"a"}`, `c {"id":3,"status":"b"}`)
	r.AwaitLine("level=WARN", "public.orders", "max.message.bytes")
}

func TestOddNamesReachTheirTopic(t *testing.T) {
	r := audit.New(t, `CREATE SCHEMA "Sales-EU"; CREATE TABLE "Sales-EU"."Order.Items €" ("Id" int PRIMARY KEY); INSERT INTO "Sales-EU"."Order.Items €" VALUES (1)`,
		properties{"table.include.list": ".*", "publication.name": `Pub "A", it's`})
	r.Start()
	r.Exec(`INSERT INTO "Sales-EU"."Order.Items €" VALUES (2)`)
	r.Flush()
	r.Equal("the events", audit.Strings(r.Decode(r.Records(r.DB.Name+".Sales-EU.Order.Items__"))), []string{`r {"Id":1}`, `c {"Id":2}`})
}

func TestTablesThatWouldShareATopicAreRefused(t *testing.T) {
	r := audit.New(t, `CREATE TABLE "a b" (id int PRIMARY KEY); CREATE TABLE a_b (id int PRIMARY KEY)`)
	r.Launch()
	r.Fails("public.a b", "public.a_b")
}
