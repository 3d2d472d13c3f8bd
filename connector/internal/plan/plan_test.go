package plan_test

import (
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/connector/internal/plan"
	"github.com/walpost/walpost/connector/internal/tuple"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/integration/stack"
	"github.com/walpost/walpost/internal/config"
)

// fixture is a compiler, and what it has logged.
type fixture struct {
	testing.TB
	*plan.Compiler
	cfg *config.Source
	log *strings.Builder
}

func setUp(t testing.TB, set ...string) *fixture {
	t.Helper()
	file := stack.ConnectorFile(t, "shop", stack.Properties{
		"connector.class": "io.debezium.connector.postgresql.PostgresConnector", "plugin.name": "pgoutput", "topic.prefix": "shop",
		"database.hostname": "127.0.0.1", "database.user": "reader", "database.dbname": "shop", "bootstrap.servers": "127.0.0.1:1",
	})
	set = append([]string{"key.converter.schemas.enable=false", "value.converter.schemas.enable=false"}, set...)
	pipeline, err := config.Load(file, config.Options{Set: set})
	stack.Check(t, "loading the configuration", err)
	f := &fixture{TB: t, cfg: pipeline.Source, log: new(strings.Builder)}
	f.Compiler, err = plan.NewCompiler(f.cfg, slog.New(slog.NewTextHandler(f.log, nil)))
	stack.Check(t, "making a compiler", err)
	return f
}

// table has an int4 key named id, and then the given columns: "name type", with ! after a NOT NULL one.
func table(columns ...string) *catalog.Table {
	t := &catalog.Table{Schema: "public", Name: "orders", Key: []int{0}}
	for i, text := range append([]string{"id int4!"}, columns...) {
		text, notNull := strings.CutSuffix(text, "!")
		text, isArray := strings.CutSuffix(text, "[]")
		name, typeName, _ := strings.Cut(text, " ")
		typ := &catalog.Type{Declared: typeName, Name: typeName, SQL: typeName, Mod: -1, Delimiter: ','}
		switch typeName {
		case "mood":
			typ.Name, typ.Enum, typ.Labels = "", true, []string{"ok"}
		case "numeric":
			typ.Mod = 12<<16 | 2 + 4
		}
		if isArray {
			typ = &catalog.Type{Element: typ, SQL: typeName + "[]"}
		}
		t.Columns = append(t.Columns, catalog.Column{Name: name, Type: typ, NotNull: notNull, Identity: i == 0})
	}
	return t
}

// The cells that have no text.
const null, unchanged = "(null)", "(unchanged)"

func row(texts ...string) tuple.Row {
	var r tuple.Row
	for _, text := range texts {
		switch text {
		case null:
			r = append(r, tuple.Cell{Kind: tuple.Null})
		case unchanged:
			r = append(r, tuple.Cell{Kind: tuple.Unchanged})
		default:
			r = append(r, tuple.Cell{Kind: tuple.Text, Text: []byte(text)})
		}
	}
	return r
}

func (f *fixture) compile(source *catalog.Table) *plan.Table {
	f.Helper()
	compiled, err := f.Table(f.Context(), source)
	stack.Check(f, "compiling", err)
	return compiled
}

// after returns the new row image of an insert.
func after(t *plan.Table, texts ...string) (string, error) {
	value, err := t.AppendValue(nil, &plan.Event{Op: envelope.OpCreate, After: row(texts...)})
	if err != nil {
		return string(value), err
	}
	var decoded struct{ After json.RawMessage }
	err = json.Unmarshal(value, &decoded)
	return string(decoded.After), err
}

func (f *fixture) sends(t *plan.Table, want string, texts ...string) {
	f.Helper()
	if got, err := after(t, texts...); got != want || err != nil {
		f.Errorf("got %s (%v), want %s", got, err, want)
	}
}

func (f *fixture) mentions(text any, words ...string) {
	f.Helper()
	whole, _ := text.(string)
	if err, ok := text.(error); ok {
		whole = err.Error()
	}
	for _, word := range words {
		if !strings.Contains(whole, word) {
			f.Errorf("%q does not mention %q", whole, word)
		}
	}
}

func TestEachEventHasItsOwnSource(t *testing.T) {
	orders := setUp(t).compile(table())
	event := plan.Event{Op: envelope.OpRead, After: row("1"), Marker: plan.Last, Time: time.UnixMicro(1001), Now: time.Unix(0, 2002003)}
	_, err := orders.AppendValue(nil, &event)
	stack.Check(t, "encoding", err)

	event = plan.Event{
		Op: envelope.OpUpdate, After: row("2"), Version: envelope.Version{Commit: 5, Change: 6}, XID: 7, Origin: "east", OriginLSN: 8,
		Time: time.UnixMicro(3003), Now: time.Unix(0, 4004005), TotalOrder: 2, TableOrder: 1,
	}
	const want = `kept{"before":null,"after":{"id":2},"source":{"version":"3.7.1.Final","connector":"postgresql","name":"shop","ts_ms":3,` +
		`"snapshot":"false","db":"shop","sequence":"[\"5\",\"6\"]","ts_us":3003,"ts_ns":3003000,"schema":"public","table":"orders","txId":7,` +
		`"lsn":6,"xmin":null,"origin":"east","origin_lsn":8},"transaction":{"id":"7:6","total_order":2,"data_collection_order":1},` +
		`"op":"u","ts_ms":4,"ts_us":4004,"ts_ns":4004005}`
	if got, err := orders.AppendValue([]byte("kept"), &event); string(got) != want || err != nil {
		t.Errorf("got  %s (%v)\nwant %s", got, err, want)
	}
}

func TestNullStaysNullUnlessItsDefaultIsAskedFor(t *testing.T) {
	source := table("status text")
	source.Columns[1].Default = "'new'::text"
	f := setUp(t)
	f.sends(f.compile(source), `{"id":1,"status":null}`, "1", null)
	f = setUp(t, "value.converter.replace.null.with.default=true")
	f.sends(f.compile(source), `{"id":1,"status":"new"}`, "1", null)
}

func TestOneNewPlanFitsARowThatOutgrewItsSchema(t *testing.T) {
	f, source := setUp(t), table("label mood", "moods mood[]", "old text!", "price numeric!", "kept text!")
	texts := []string{"1", "renamed", "{ok,NULL}", null, "NaN", "x"}
	if got, err := after(f.compile(source), texts...); !errors.Is(err, plan.ErrStale) || got != "" {
		t.Fatalf("got %q (%v), want nothing and ErrStale", got, err)
	}
	wider := f.compile(source)
	f.sends(wider, `{"id":1,"label":"renamed","moods":["ok",null],"old":null,"price":null,"kept":"x"}`, texts...)
	for _, column := range wider.Shape.Columns {
		if want := column.Name == "id" || column.Name == "kept"; column.NotNull != want || column.Schema.Optional == want {
			t.Errorf("%s has NotNull %t and Optional %t", column.Name, column.NotNull, column.Schema.Optional)
		}
	}
}

func TestLossesAreCountedAndLoggedWithTheirCure(t *testing.T) {
	f := setUp(t)
	orders := f.compile(table("price numeric"))
	for range 150 {
		f.sends(orders, `{"id":1,"price":null}`, "1", "NaN")
	}
	f.mentions(f.log.String(), "level=WARN", "table=public.orders", "column=price", "decimal.handling.mode=string", "count=100\n")
	if lines := strings.Count(f.log.String(), "\n"); lines != 3 {
		t.Errorf("150 losses give %d lines", lines)
	}
}

func TestLossIsAnErrorWhenAskedFor(t *testing.T) {
	f := setUp(t, "event.converting.failure.handling.mode=fail")
	_, err := after(f.compile(table("grid int4[]")), "1", "{{1},{2}}")
	f.mentions(err, `"grid"`, "public.orders", "several dimensions")

	f, source := setUp(t, "event.converting.failure.handling.mode=fail"), table("price numeric!")
	source.Key = []int{1}
	_, err = f.compile(source).AppendKey(nil, row("1", "NaN"))
	f.mentions(err, `"price"`, "decimal.handling.mode=string")
}

func TestUnchangedValuesAreNeverNull(t *testing.T) {
	f := setUp(t, "unavailable.value.placeholder=?")
	f.sends(f.compile(table("a jsonb", "b bytea!", "c numeric[]", "d mood[]", "e float8[]")),
		`{"id":1,"a":"?","b":"Pw==","c":["Pw=="],"d":["?"],"e":[63.0]}`, "1", unchanged, unchanged, unchanged, unchanged, unchanged)
}

func TestDeleteIsRefusedIfItsKeyWasNotLogged(t *testing.T) {
	for _, tenant := range []string{"tenant int4", "tenant int4!"} {
		f, source := setUp(t), table(tenant)
		source.Key = []int{1}
		orders := f.compile(source)
		_, keyErr := orders.AppendKey(nil, row("1", null))
		_, valueErr := orders.AppendValue(nil, &plan.Event{Op: envelope.OpDelete, Before: row("1", null), KeyOnly: true})
		f.mentions(errors.Join(keyErr, valueErr), `"tenant"`, "REPLICA IDENTITY FULL")
	}
}

func TestUnmappedColumnHasNoFieldAndOneWarningUnlessItIsInTheKey(t *testing.T) {
	f, source := setUp(t), table("query tsquery", "position pg_lsn!")
	source.Key = []int{2}
	f.compile(source)
	orders := f.compile(source)
	f.sends(orders, `{"id":1,"position":"MC8x"}`, "1", "a", "0/1")
	f.mentions(f.log.String(), "column=query", "include.unknown.datatypes=true")
	if !orders.Carries(1) || strings.Count(f.log.String(), "\n") != 1 {
		t.Errorf("carried: %t, log: %s", orders.Carries(1), f.log)
	}
}

func TestShapeDescribesWhatTheRecordsCarry(t *testing.T) {
	f := setUp(t, `column.exclude.list=.*\.(id|secret)`, "field.name.adjustment.mode=avro", "binary.handling.mode=hex",
		`column.mask.with.1.chars=.*\.hidden`,
		"message.key.hidden.columns=publish")
	shape := f.compile(table("secret text", "a-b bytea!", "moods mood[]", "hidden mood")).Shape
	for i := range shape.Columns {
		if shape.Columns[i].Schema == nil {
			t.Errorf("%s has no schema", shape.Columns[i].Name)
		}
		shape.Columns[i].Schema = nil
	}
	got, err := json.Marshal(shape.Columns)
	const want = `[{"name":"id","type":"int4","notNull":true,"schema":null},` +
		`{"name":"a-b","field":"a_b","type":"bytea","notNull":true,"bytes":"hex","schema":null},` +
		`{"name":"moods","type":"mood[]","enum":true,"schema":null},{"name":"hidden","type":"text","schema":null}]`
	if string(got) != want || err != nil || shape.Key[0] != "id" || shape.Topic != "shop.public.orders" {
		t.Errorf("got %s (%v) in %+v", got, err, shape)
	}
}

func TestCollidingNamesAreRefused(t *testing.T) {
	f, first, second := setUp(t, "field.name.adjustment.mode=avro", "topic.transaction=public.log"), table(), table()
	first.Name, second.Name = "a b", "a_b"
	f.compile(first)
	f.compile(first)
	_, err := f.Table(t.Context(), second)
	f.mentions(err, `"a b"`, `"a_b"`, "shop.public.a_b", "table.exclude.list")

	second.Name = "log"
	_, err = f.Table(t.Context(), second)
	f.mentions(err, "own records", "shop.public.log")

	_, err = f.Table(t.Context(), table("a-b text", "a_b text"))
	f.mentions(err, `"a-b"`, `"a_b"`, "avro_unicode")
}

func TestStringConverterPrintsKeysAsJavaDoes(t *testing.T) {
	f, source := setUp(t, "key.converter=StringConverter"), table("none text", "region text", "price numeric", "ratio float8", "data bytea")
	source.Key = []int{1, 0, 2, 3, 4}
	key, err := f.compile(source).AppendKey(nil, row("1", null, `e"u`, "1.50", "NaN", null))
	if want := `Struct{id=1,region=e"u,price=1.50,ratio=NaN}`; string(key) != want || err != nil {
		t.Errorf("got %s (%v), want %s", key, err, want)
	}
	source.Key = []int{5}
	_, err = f.Table(t.Context(), source)
	f.mentions(err, "data", "JsonConverter")
}

func TestNotificationHasDebeziumsFields(t *testing.T) {
	notifications, err := setUp(t).Notifications(t.Context())
	stack.Check(t, "compiling", err)
	got, err := notifications.AppendValue(nil, &plan.Notification{
		ID: "n", Type: "STARTED", AggregateType: "Initial Snapshot", Data: map[string]string{"connector_name": "shop"}, Now: time.UnixMilli(5),
	})
	const want = `{"id":"n","type":"STARTED","aggregate_type":"Initial Snapshot","additional_data":{"connector_name":"shop"},"timestamp":5}`
	if string(got) != want || err != nil {
		t.Errorf("got %s (%v)", got, err)
	}
}

// changes returns a function that encodes the next insert into a table of ten everyday columns, a hundred to a transaction.
func changes(t testing.TB, set ...string) func() int {
	orders := setUp(t, set...).compile(table("customer int8!", "status mood", "total numeric", "paid bool", "token uuid", "note text",
		"details jsonb", "tags text[]", "created timestamptz!"))
	cells := row("1234567", "9007199254", "ok", "1234.50", "t", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "leave it with the neighbour, please",
		`{"gift": true, "floor": 3}`, `{new,"two words"}`, "2024-01-02 03:04:05.123456+00")
	room, n := make([]byte, 0, 1<<14), int64(0)
	return func() int {
		n++
		at := time.UnixMicro(1_700_000_000_000_000 + n/100)
		event := plan.Event{
			Op: envelope.OpCreate, After: cells, XID: uint64(1000 + n/100), Time: at, Now: at,
			Version: envelope.Version{Commit: uint64(1<<32 + n/100), Change: uint64(1<<32 + n)}, TotalOrder: n%100 + 1, TableOrder: n%100 + 1,
		}
		record, keyErr := orders.AppendKey(room, cells)
		record, err := orders.AppendValue(record, &event)
		if keyErr != nil || err != nil {
			t.Fatal(keyErr, err)
		}
		return len(record)
	}
}

func TestEncodingAllocatesNothing(t *testing.T) {
	for _, set := range [][]string{
		nil,
		{"key.converter.schemas.enable=true", "value.converter.schemas.enable=true", "value.converter.decimal.format=NUMERIC"},
		{`column.mask.hash.SHA-256.with.salt.x=.*\.note`, `column.truncate.to.5.chars=.*\.details`, "time.precision.mode=structured"},
	} {
		next := changes(t, set...)
		if allocations := testing.AllocsPerRun(200, func() { next() }); allocations > 0 {
			t.Errorf("with %q a change takes %v allocations", set, allocations)
		}
	}

	boundaries, err := setUp(t).Boundaries(t.Context())
	stack.Check(t, "compiling", err)
	room, counts := make([]byte, 0, 1024), []plan.Count{{Table: "public.a", Events: 1}, {Table: "public.b", Events: 2}}
	allocations := testing.AllocsPerRun(200, func() {
		_, err = boundaries.AppendValue(room, &plan.Boundary{End: true, Counts: counts})
	})
	if allocations > 0 || err != nil {
		t.Errorf("an END takes %v allocations (%v)", allocations, err)
	}
}

func BenchmarkInsert(b *testing.B) {
	next := changes(b)
	b.SetBytes(int64(next()))
	b.ReportAllocs()
	for b.Loop() {
		next()
	}
}
