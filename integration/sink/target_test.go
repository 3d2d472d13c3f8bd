package sink

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/integration/stack"
)

func TestTablesThatTheUserMadeAreWritten(t *testing.T) {
	r := newRig(t)
	r.target.Exec(t, `
		CREATE TABLE odd (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, serial int GENERATED ALWAYS AS IDENTITY,
			n int NOT NULL, twice int GENERATED ALWAYS AS (n * 2) STORED, note text DEFAULT 'mine');
		CREATE SCHEMA "Sales-EU";
		CREATE TABLE "Sales-EU"."Order.Items" (id bigint PRIMARY KEY) PARTITION BY HASH (id);
		CREATE TABLE part PARTITION OF "Sales-EU"."Order.Items" FOR VALUES WITH (MODULUS 1, REMAINDER 0)`)
	r.describe("odd", 1, 1, "id integer", "serial integer", "n integer", "twice integer")
	r.describe("bare", 1, 1, "id integer")
	r.describe("empty", 1, 1, "id integer", "mood public.mood", "tags public.mood[]", "evil text); DROP TABLE odd; --")
	var many []event // enough for COPY
	for id := range 100 {
		many = append(many, event{op: 'c', id: id, at: 10, row: `"serial":7,"n":1,"twice":2`})
	}
	r.send("odd", many...)
	r.send("bare", event{op: 'c', id: 1, at: 10}, event{op: 'u', id: 1, at: 11}, event{op: 'c', id: 2, at: 12}, event{op: 'd', id: 2, at: 13})
	sink := r.start(`tables.public.bare.target="Sales-EU"."Order.Items"`, "tables.public.bare.delete.mode=hard")
	r.expect(sink, "bare", `SELECT id FROM "Sales-EU"."Order.Items"`, "1")
	r.drain(sink, "odd")

	r.send("odd", event{op: 'u', id: 1, at: 20, row: `"serial":7,"n":5,"twice":10`}, event{op: 'c', id: 200, at: 21, row: `"serial":8,"n":3,"twice":6`},
		event{op: 'd', id: 300, at: 22})
	r.expect(sink, "odd", "SELECT id, serial, n, twice, note FROM odd WHERE id < 2 OR id > 99 ORDER BY id", "0|7|1|2|mine", "1|7|5|10|mine", "200|8|3|6|mine")
	checkRows(t, r.target, columnsOf("empty"), "id integer", "mood text", "tags text[]", "evil text")

	r.describe("later", 2, 1, "id integer")
	r.send("later", event{op: 'c', id: 1, at: 10})
	r.expect(sink, "later", "SELECT id FROM later", "1")
}

func columnsOf(table string) string {
	return "SELECT attname || ' ' || format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = '" + table +
		`'::regclass AND attnum > 0 AND NOT attisdropped AND attname NOT LIKE '\_\_%' ORDER BY attnum`
}

func TestWhatCannotWorkIsFoundAtTheStart(t *testing.T) {
	for name, c := range map[string]struct {
		ddl        string
		columns    []string
		properties []string
		want       []string
	}{
		"a unique key": {"CREATE TABLE items (id int PRIMARY KEY, code text UNIQUE)", []string{"id integer", "code text"}, nil,
			[]string{"items_code_key", "consistency=transaction", "target.constraints=allow", "DROP CONSTRAINT"}},
		"a foreign key": {"CREATE TABLE items (id int PRIMARY KEY); CREATE TABLE child (item int REFERENCES items)", []string{"id integer"}, nil,
			[]string{"child_item_fkey", "consistency=transaction"}},
		"no key": {"SELECT", []string{"line text"}, nil, []string{"public.items has no key", "write.mode to append"}},
		"a key that is no column": {"SELECT", []string{"id integer"}, []string{"tables.public.items.key=code"},
			[]string{"the key column code is not in the rows"}},
		"newer books": {"CREATE SCHEMA walpost; CREATE TABLE walpost.format AS SELECT 99 AS version", []string{"id integer"}, nil,
			[]string{"format 99", "upgrade"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.target.Exec(t, c.ddl)
			r.describe("items", 1, 1, c.columns...)
			r.start(c.properties...).AwaitExit(t, 1, c.want...)
		})
	}
}

func TestWithoutTypesTheSinkSaysWhereToGetThem(t *testing.T) {
	r := newRig(t)
	r.createTopic(r.topic("items"), 1)
	r.send("items", event{op: 'c', id: 1, at: 10, row: `"price":"BOI=","day":19724`})
	r.start().AwaitExit(t, 1, "does not say the types", "schemas.enable=true")

	r.target.Exec(t, "CREATE TABLE items (id int PRIMARY KEY, price numeric(6,2), day date)")
	r.expect(r.start(), "items", "SELECT id, price, day FROM items", "1|12.50|2024-01-02")
}

func TestColumnsAreAddedAndWidened(t *testing.T) {
	r := newRig(t)
	r.describe("items", 2, 1, "id integer", "n smallint", "s character varying(2)")
	sink := r.start()
	r.send("items", event{op: 'c', id: 1, at: 10, row: `"n":1,"s":"a"`})
	r.drain(sink, "items")
	r.describe("items", 2, 20, "id bigint", "n numeric(12,2)", "s text", "added boolean")
	r.send("items", event{op: 'c', id: 3, at: 21, row: `"n":"100000.25","s":"long","added":true`})
	r.drain(sink, "items")
	r.send("items", event{op: 'c', id: 2, at: 11, row: `"n":2,"s":"b"`}) // from a partition that lags
	r.expect(sink, "items", "SELECT id, n, s, added FROM items ORDER BY id", "1|1.00|a|NULL", "2|2.00|b|NULL", "3|100000.25|long|t")
	checkRows(t, r.target, columnsOf("items"), "id bigint", "n numeric(12,2)", "s text", "added boolean")
}

func TestOtherSchemaChangesStopOnlyTheirTableUntilTheSQLIsRun(t *testing.T) {
	for name, c := range map[string]struct {
		columns  []string
		row, sql string
		want     []string
	}{
		"drop":   {[]string{"id integer"}, ``, `ALTER TABLE public.items DROP COLUMN a;`, []string{`{"id": 1}`, `{"id": 2}`, `{"id": 3}`}},
		"rename": {[]string{"id integer", "b text"}, `"b":"3"`, `ALTER TABLE public.items RENAME COLUMN a TO b;`, []string{`{"b": "1", "id": 1}`, `{"b": "2", "id": 2}`, `{"b": "3", "id": 3}`}},
		"retype": {[]string{"id integer", "a integer"}, `"a":3`, `ALTER TABLE public.items ALTER COLUMN a TYPE integer USING a::integer;`, []string{`{"a": 1, "id": 1}`, `{"a": 2, "id": 2}`, `{"a": 3, "id": 3}`}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.describe("items", 2, 1, "id integer", "a text")
			r.describe("items", 2, 20, c.columns...)
			r.describe("other", 1, 1, "id integer")
			r.send("items", event{op: 'c', id: 1, at: 10, row: `"a":"1"`}, event{op: 'c', id: 3, at: 21, row: c.row})
			sink := r.start("delete.mode=hard")
			sink.AwaitLog(t, "table stopped")
			sink.AwaitLog(t, c.sql)
			r.send("other", event{op: 'c', id: 1, at: 30})
			r.expect(sink, "other", "SELECT id FROM other", "1")
			checkRows(t, r.target, "SELECT id FROM items", "1")

			r.target.Exec(t, c.sql)
			r.drain(sink, "items")
			r.send("items", event{op: 'c', id: 2, at: 11, row: `"a":"2"`}) // still of the old shape
			r.expect(sink, "items", "SELECT to_jsonb(items) - '__version_commit' - '__version_change' FROM items ORDER BY id", c.want...)
		})
	}
}

func TestHistoryHasEachChangeOnceEvenAfterARewind(t *testing.T) {
	r := newRig(t)
	r.describe("docs", 1, 1, "id integer", "body text")
	r.send("docs",
		event{op: 'c', id: 1, at: 10, row: `"body":"large"`},
		event{op: 'u', id: 1, at: 11, row: `"body":` + placeholder, headers: bodyUnchanged},
		event{op: 'u', id: 1, at: 12, row: `"body":"newer than its event"`, headers: map[string]string{envelope.HeaderReselected: `["body"]`}},
		event{op: 'd', id: 1, at: 13}, event{id: 1, at: 13},
		event{op: 'u', id: 2, at: 14, row: `"body":` + placeholder, headers: bodyUnchanged},
		event{id: 2, at: 15})
	r.floor("docs", 16, envelope.FloorTruncate)
	settings := []string{"write.mode=append-idempotent", "truncate.mode=apply"}
	query := "SELECT __op, id, body, __version_commit, __offset, __unavailable, extract(year FROM __committed_at) FROM docs ORDER BY __version_commit"
	want := []string{
		"c|1|large|10|0|NULL|2023", "u|1|large|11|1|NULL|2023", "u|1|large|12|2|NULL|2023", "d|1|NULL|13|3|NULL|2023",
		"u|2|NULL|14|5|{body}|2023", "d|2|NULL|15|6|NULL|NULL", "t|NULL|NULL|16|NULL|NULL|NULL",
	}
	sink := r.start(settings...)
	awaitRows(t, sink, r.target, query, want...)
	sink.Stop(t)

	for _, rewind := range []string{"DELETE FROM walpost.positions", "UPDATE walpost.positions SET next_offset = 4"} {
		r.target.Exec(t, rewind)
		sink = r.start(settings...)
		r.expect(sink, "docs", query, want...)
		sink.Stop(t)
	}
}

func TestAJDBCSinksFileCarriesOnFromItsOffsetsInItsTables(t *testing.T) {
	r := newRig(t)
	table := r.prefix + "_public_items"
	r.target.Exec(t, "CREATE TABLE "+table+" (id int PRIMARY KEY, fullname text); INSERT INTO "+table+" VALUES (1, 'by JDBC'), (2, 'by JDBC'), (3, 'by JDBC')")
	r.createTopic(r.topic("items"), 1)
	r.send("items", event{op: 'c', id: 1, at: 10, row: `"fullName":"read again"`},
		event{op: 'u', id: 2, at: 11, row: `"fullName":"by walpost"`}, event{op: 'd', id: 3, at: 12})
	commitAsConnect(t, r.kafka, "connect-"+r.prefix, r.topic("items"), 1)
	task := r.kafka.Client(t, kgo.ClientID("connector-consumer-"+r.prefix+"-0"), kgo.ConsumerGroup("connect-"+r.prefix),
		kgo.ConsumeTopics(r.topic("items")), kgo.DisableAutoCommit())
	stack.Check(t, "joining as Kafka Connect", task.PollRecords(t.Context(), 1).Err())

	sink := stack.StartWalpost(t, "sink", stack.ConnectorFile(t, r.prefix, r.kafka.Properties(), stack.Properties{
		"connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector", "tasks.max": "1", "topics": r.topic("items"),
		"connection.url": "jdbc:postgresql://" + r.target.Server.Addr + "/" + r.target.Name, "connection.username": "postgres",
		"insert.mode": "upsert", "primary.key.mode": "record_key", "delete.enabled": "true", "batch.size": "500",
	}))
	sink.AwaitLog(t, "waiting for the JDBC sink to be stopped")
	task.LeaveGroup()
	sink.AwaitLog(t, "ADD COLUMN __version_commit") // schema.evolution is none
	r.target.Exec(t, "ALTER TABLE "+table+" ADD __version_commit bigint, ADD __version_change bigint")
	r.expect(sink, "items", "SELECT id, fullname FROM "+table+" ORDER BY id", "1|by JDBC", "2|by walpost")
}
