package pipeline

import (
	"fmt"
	"testing"

	"github.com/walpost/walpost/integration/audit"
)

func TestSnapshotAndChangesBecomeEnvelopes(t *testing.T) {
	r := audit.New(t, orders+"ALTER TABLE orders REPLICA IDENTITY FULL; INSERT INTO orders VALUES (1, 'old')")
	r.Start()
	r.Exec("INSERT INTO orders VALUES (2, 'new'); UPDATE orders SET status = 'paid' WHERE id = 2; DELETE FROM orders WHERE id = 1")
	events := r.Expect("orders", `r {"id":1,"status":"old"}`, `c {"id":2,"status":"new"}`, `u {"id":2,"status":"paid"}`, `d {"id":1}`, `- {"id":1}`)
	r.Equal("the old rows", audit.Map(events, func(e audit.Event) audit.Row { return e.Before }),
		[]audit.Row{"", "", `{"id":2,"status":"new"}`, `{"id":1,"status":"old"}`, ""})
	r.Equal("the tombstone's version", events[4].Header("__walpost.version"), events[3].Source.Sequence)
	for _, e := range events {
		r.Equal("the connector in the headers", e.Header("__debezium.context.connectorLogicalName"), r.DB.Name)
	}
}

func TestKeyChangeIsDeleteTombstoneCreate(t *testing.T) {
	r := audit.New(t, orders+"INSERT INTO orders VALUES (1, 'old')", properties{"snapshot.mode": "no_data"})
	r.Start()
	r.Exec("UPDATE orders SET id = 2")
	events := r.Expect("orders", `d {"id":1}`, `- {"id":1}`, `c {"id":2,"status":"old"}`)
	r.Equal("the key headers", audit.Map(events, func(e audit.Event) string {
		return e.Header("__debezium.oldkey") + ">" + e.Header("__debezium.newkey")
	}), []string{`>{"id":2}`, `>{"id":2}`, `{"id":1}>`})
}

func TestSkippedOperationsAndTombstonesAreLeftOut(t *testing.T) {
	t.Parallel()
	const insert, update, rekeyed = `c {"id":1,"status":"new"}`, `u {"id":1,"status":"paid"}`, `c {"id":2,"status":"paid"}`
	for name, test := range map[string]struct {
		properties
		want []string
	}{
		"updates":    {properties{"skipped.operations": "u"}, []string{insert, `d {"id":1}`, `- {"id":1}`, rekeyed, `d {"id":2}`, `- {"id":2}`}},
		"deletes":    {properties{"skipped.operations": "d"}, []string{insert, update, rekeyed}},
		"tombstones": {properties{"tombstones.on.delete": "false"}, []string{insert, update, `d {"id":1}`, rekeyed, `d {"id":2}`}},
	} {
		t.Run(name, func(t *testing.T) {
			r := audit.New(t, orders, test.properties)
			r.Start()
			r.Exec("INSERT INTO orders VALUES (1, 'new'); UPDATE orders SET status = 'paid'; UPDATE orders SET id = 2; DELETE FROM orders")
			r.Expect("orders", test.want...)
		})
	}
}

func TestUpdateThatChangesNoCapturedColumnIsSkippedWhenAsked(t *testing.T) {
	r := audit.New(t, orders+"ALTER TABLE orders ADD seen int, REPLICA IDENTITY FULL",
		properties{"skip.messages.without.change": "true", "column.exclude.list": "public.orders.seen"})
	r.Start()
	r.Exec(`INSERT INTO orders VALUES (1, NULL); UPDATE orders SET seen = 1; UPDATE orders SET status = '';
		UPDATE orders SET status = status; UPDATE orders SET status = NULL`)
	r.Expect("orders", `c {"id":1,"status":null}`, `u {"id":1,"status":""}`, `u {"id":1,"status":null}`)
}

func TestNullBecomesTheDefaultOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	for status, setting := range map[string]properties{"null": nil, `"new"`: {"value.converter.replace.null.with.default": "true"}} {
		t.Run(status, func(t *testing.T) {
			r := audit.New(t, orders+"ALTER TABLE orders ALTER status SET DEFAULT 'new'; INSERT INTO orders VALUES (1, NULL)", setting)
			r.Start()
			r.Exec("INSERT INTO orders VALUES (2, NULL)")
			r.Expect("orders", `r {"id":1,"status":`+status+`}`, `c {"id":2,"status":`+status+`}`)
		})
	}
}

func TestSnapshotAndStreamEncodeAValueAlikeWhateverTheDatabasesDefaults(t *testing.T) {
	r := audit.New(t, `
		CREATE TYPE mood AS ENUM ('fine');
		CREATE DOMAIN price AS numeric(30, 4);
		CREATE TABLE sample (
			id int PRIMARY KEY, big bigint, f4 real, f8 float8, n numeric, p price, b bool, t text, u uuid, j jsonb, raw bytea,
			d date, at time, ts timestamp, tz timestamptz, span interval, m mood, ts_list timestamptz[], words text[]);
		INSERT INTO sample VALUES (1, 9007199254740995, 0.1, 0.1 + 0.2::float8, 1.500, 12345678901234567890.1234, true,
			E'tab\t line\n back\\ \\N é 😀', gen_random_uuid(), '{"a": [9007199254740995]}', '\x005c0aff', '0001-02-03', '24:00',
			'2024-01-02 03:04:05.678901', '2024-01-02 03:04:05+05:30', '1 year 2 days 3.000001 seconds', 'fine',
			'{2024-01-02 03:04:05+00,NULL}', E'{"a\\\\b",NULL,"NULL",""}')`)
	for _, setting := range []string{"bytea_output = escape", "DateStyle = German", "IntervalStyle = sql_standard", "TimeZone = 'Asia/Kathmandu'", "extra_float_digits = -3"} {
		r.Exec("ALTER DATABASE " + r.DB.Name + " SET " + setting)
	}
	r.Start()
	r.Exec("UPDATE sample SET id = id")
	events := r.Settled("sample")
	r.Equal("the number of events", len(events), 2)
	r.Equal("the streamed row", events[1].After, events[0].After)
	r.Equal("the text", events[0].After.Text("t"), "tab\t line\n back\\ \\N é 😀")
	r.Equal("the bigint", events[0].After.Int("big"), 9007199254740995)
}

func TestLogicalMessagesArriveOnceAndAreFiltered(t *testing.T) {
	r := audit.New(t, orders, properties{"message.prefix.exclude.list": "private.*", "lsn.flush.mode": "manual"})
	r.Start()
	r.Exec("SELECT pg_logical_emit_message(true, 'outbox', 'one'), pg_logical_emit_message(true, 'private', 'never')")
	r.Session("BEGIN; SELECT pg_logical_emit_message(true, 'outbox', 'never'), pg_logical_emit_message(false, 'trace', 'two'); ROLLBACK")
	r.Exec("CHECKPOINT") // only what is flushed is sent
	topic := r.DB.Name + ".message"
	r.Await("two messages", func() bool { return len(r.Records(topic)) >= 2 })
	r.Kill()
	r.Exec("SELECT pg_logical_emit_message(false, 'trace', 'three')")
	r.Start()
	r.Flush()
	r.Equal("the messages", audit.Map(r.Decode(r.Kafka.ReadAll(t, topic)), func(e audit.Event) string {
		return fmt.Sprintf("%s %s %s", e, e.Message.Prefix, e.Message.Content)
	}), []string{`m {"prefix":"outbox"} outbox one`, `m {"prefix":"trace"} trace two`, `m {"prefix":"trace"} trace three`})
	_, settings := r.TopicSettings(topic)
	r.Equal("the policy of a topic whose keys repeat", settings["cleanup.policy"], "delete")
}

func TestTruncateIsAnEventWhereTheTopicCanHoldItAndDeletesElsewhere(t *testing.T) {
	r := audit.New(t, orders+"CREATE TABLE log (line text); ALTER TABLE log REPLICA IDENTITY FULL", properties{"skipped.operations": "none"})
	r.Start()
	r.Exec("INSERT INTO orders VALUES (1, 'a'); INSERT INTO log VALUES ('a'); TRUNCATE orders, log; INSERT INTO log VALUES ('b')")
	r.Expect("log", `c {"line":"a"}`, "t ", `c {"line":"b"}`)
	r.AwaitLine("sweep finished", "orders")
	r.Expect("orders", `c {"id":1,"status":"a"}`, `d {"id":1}`, `- {"id":1}`)
}

func TestSkippedTruncateStillLeavesAFloorForTheSink(t *testing.T) {
	r := audit.New(t, orders, properties{"topic.creation.default.cleanup.policy": "delete"})
	r.Start()
	r.Exec("INSERT INTO orders VALUES (1, 'a'); TRUNCATE orders; INSERT INTO orders VALUES (2, 'b')")
	events := r.Expect("orders", `c {"id":1,"status":"a"}`, `c {"id":2,"status":"b"}`)
	floors := r.Floors()
	if len(floors) != 1 || floors[0].Cause != "truncate" || floors[0].Topic != r.Topic("orders") {
		t.Fatalf("got floors %+v, want one of the truncate", floors)
	}
	if floor := floors[0]; !floor.Voids(events[0]) || floor.Voids(events[1]) || floor.Ends[0] <= events[0].Record.Offset {
		t.Errorf("floor %+v does not lie between %s and %s", floor, events[0].Source.Sequence, events[1].Source.Sequence)
	}
}
