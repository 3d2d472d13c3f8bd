package plan_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/connector/internal/plan"
	"github.com/walpost/walpost/connector/internal/tuple"
	"github.com/walpost/walpost/envelope"
)

// chain returns the properties of transforms that are each written as a class and its options. Their aliases are a, b and so on.
func chain(links ...string) []string {
	var aliases, set []string
	for i, link := range links {
		alias := string(rune('a' + i))
		aliases = append(aliases, alias)
		for option := range strings.FieldsSeq("type=" + link) {
			set = append(set, "transforms."+alias+"."+option)
		}
	}
	return append(set, "transforms="+strings.Join(aliases, ","))
}

const unwrap = "ExtractNewRecordState"

// slab is used again for each record.
type slab struct{ bytes []byte }

func (s *slab) Room() []byte { return s.bytes[len(s.bytes):] }

func (s *slab) Keep(bytes []byte) []byte {
	s.bytes = s.bytes[:min(len(s.bytes)+len(bytes), cap(s.bytes))]
	return bytes
}

func newSlab() *slab { return &slab{make([]byte, 0, 1<<14)} }

func (f *fixture) insert(t *plan.Table, texts ...string) (plan.Record, error) {
	cells := row(texts...)
	return t.Transformed.Event(f.Context(), newSlab(), &plan.Event{Op: envelope.OpCreate, After: cells, Now: time.Now()}, cells, nil)
}

func (f *fixture) becomes(t *plan.Table, want string, texts ...string) {
	f.Helper()
	if record, err := f.insert(t, texts...); string(record.Value) != want || err != nil {
		f.Errorf("got %s (%v), want %s", record.Value, err, want)
	}
}

func outbox(payload string) *catalog.Table {
	return table("aggregatetype text", "aggregateid text", "payload "+payload)
}

func TestTransformedChangesAllocateNothing(t *testing.T) {
	shop := table("customer int8!", "total numeric", "card text", "details jsonb", "created timestamp!")
	order := row("1234567", "9007199254", "1234.50", "4111", `{"gift": true}`, "2024-01-02 03:04:05.123456")
	for name, c := range map[string]struct {
		set    []string
		source *catalog.Table
		cells  tuple.Row
	}{
		"unwrap, router and mask": {chain(unwrap, `RegexRouter regex=.*\.(.*) replacement=cdc.$1`, "MaskField$Value fields=card,customer"), shop, order},
		"fields and headers": {chain(unwrap+" delete.tombstone.handling.mode=rewrite add.fields=op,lsn add.headers=table,op",
			"Cast$Value spec=total:float64,customer:string", "TimestampConverter$Value field=created target.type=string format=yyyy-MMM-dd",
			"ExtractField$Key field=id", "DropHeaders headers=x"), shop, order},
		"an expanded outbox": {
			chain("EventRouter table.expand.json.payload=true"), outbox("jsonb"),
			row("1", "order", "7", `{"total": 12.5, "lines": [{"sku": "a", "n": 1}, {"sku": "b", "n": 2}]}`),
		},
	} {
		x, room, ctx := setUp(t, c.set...).compile(c.source).Transformed, newSlab(), t.Context()
		headers := []kgo.RecordHeader{{Key: "context", Value: []byte("shop")}}
		update := plan.Event{Op: envelope.OpUpdate, After: c.cells}
		if c.source != shop {
			update.Op = envelope.OpCreate
		}
		deletion := plan.Event{Op: envelope.OpDelete, Before: c.cells}
		allocations := testing.AllocsPerRun(200, func() {
			room.bytes = room.bytes[:0]
			record, updateErr := x.Event(ctx, room, &update, c.cells, headers)
			_, deleteErr := x.Event(ctx, room, &deletion, c.cells, headers)
			_, err := x.Tombstone(ctx, room, &deletion, headers)
			if err = errors.Join(updateErr, deleteErr, err); err != nil || len(record.Value) == 0 {
				t.Fatalf("%s: got %q (%v)", name, record.Value, err)
			}
		})
		if allocations > 0 {
			t.Errorf("%s: an update and a delete take %v allocations", name, allocations)
		}
	}
}

func TestWhatHoldsForATablesRecordsIsKnownBeforeTheFirst(t *testing.T) {
	tombstones := []string{"predicates=p", "predicates.p.type=RecordIsTombstone"}
	for want, chains := range map[string][][]string{
		"unique intact": {
			chain("RegexRouter regex=.* replacement=x"), chain("InsertField$Value static.field=a static.value=b"),
			chain("ToLogicalTopicRouter topic.regex=.* topic.replacement=x key.enforce.uniqueness=false"),
			append(chain("Filter predicate=p"), tombstones...),
		},
		"unique": {
			chain(unwrap), chain("Flatten$Value"), chain("ReplaceField$Value exclude=before"), chain("MaskField$Value fields=op"),
			chain("ExtractField$Key field=id", "Cast$Key spec=string"), chain("Cast$Key spec=id:int64"), chain("ReplaceField$Key renames=id:n"),
			chain(`InsertHeader header=h value.literal=["id"]`, unwrap+" drop.fields.header.name=h drop.fields.from.key=true"),
			chain(unwrap+" delete.tombstone.handling.mode=rewrite", "ValueToKey fields=aggregateid,id"),
			chain("ByLogicalTableRouter topic.regex=.* topic.replacement=x"),
			append(chain("Filter predicate=p"), "predicates=p", "predicates.p.type=HasHeaderKey", "predicates.p.name=h"),
		},
		"": {
			chain("EventRouter"), chain(unwrap + " route.by.field=aggregatetype"), chain("MaskField$Key fields=id"), chain("Cast$Key spec=id:int8"),
			chain(`InsertHeader header=h value.literal=["id"]`, unwrap+" drop.fields.header.name=h drop.fields.from.key=true drop.fields.keep.schema.compatible=false"),
			chain("ReplaceField$Key exclude=id"), chain(unwrap+" delete.tombstone.handling.mode=drop", "ValueToKey fields=aggregateid"),
		},
		"silent unique": {chain("Filter")},
	} {
		for _, set := range chains {
			source := outbox("text")
			source.KeyUnique = true
			x := setUp(t, set...).compile(source).Transformed
			var got []string
			for i, holds := range []bool{x.Silent, x.Unique, x.Intact} {
				if holds {
					got = append(got, []string{"silent", "unique", "intact"}[i])
				}
			}
			if strings.Join(got, " ") != want {
				t.Errorf("%q is %q, want %q", set, got, want)
			}
		}
	}
}

func TestAFailureNamesTheTransformAndNotTheValue(t *testing.T) {
	for _, c := range []struct {
		set   []string
		words []string
	}{
		{chain(unwrap, "Cast$Value spec=aggregatetype:int32", "Cast$Value spec=aggregatetype:string"), []string{"transform b (Cast$Value)", `"aggregatetype"`, "int32"}},
		{chain(unwrap, "TimestampConverter$Value field=aggregatetype target.type=unix format=yyyy"), []string{"transform b", "format is yyyy"}},
		{chain(unwrap, "MaskField$Value fields=payload"), []string{"transform b", "bytes, cannot be masked"}},
		{chain(unwrap, "ExtractField$Value field=nope"), []string{"transform b", `no field "nope" among (id, aggregatetype`, "predicate"}},
		{chain(unwrap, "ReplaceField$Value renames=payload:id"), []string{"transform b", `two fields would be named "id"`}},
		{chain(unwrap + " add.headers=after.aggregatetype:list drop.fields.header.name=__list"), []string{"transform a", `"__list"`, "not a list"}},
		{chain("ExtractField$Key field=id", "Flatten$Key"), []string{"transform b", "key is of type int32"}},
		{chain("EventRouter route.by.field=aggregateid"), []string{"transform a (EventRouter)", "NULL"}},
		{chain("EventRouter table.field.event.timestamp=id"), []string{"transform a", "timestamp without time zone"}},
		{chain("RegexRouter regex=.* replacement=a/b"), []string{"transform a (RegexRouter)", `"a/b" is not the name of a topic`}},
		{append(chain(unwrap), "value.converter=ByteArrayConverter"), []string{"value is a struct", "BinaryDataConverter"}},
	} {
		f := setUp(t, c.set...)
		_, err := f.insert(f.compile(outbox("bytea")), "1", "hunter2", null, `\x00`)
		if f.mentions(err, c.words...); err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the value is in %q", err)
		}
	}
}

func TestARowCannotChooseATopicThatHoldsState(t *testing.T) {
	f := setUp(t, chain(unwrap+" route.by.field=aggregatetype")...)
	compiled := f.compile(outbox("text"))
	for _, topic := range []string{"__walpost-offsets.shop", "__walpost-control.other", "connect-offsets", "__consumer_offsets", "..", "a b"} {
		_, err := f.insert(compiled, "1", topic, null, null)
		f.mentions(err, "transform a", topic)
	}
}

func TestSettingsThatMissTheirAimAreLoggedBeforeAnyRecord(t *testing.T) {
	for want, set := range map[string][]string{
		"the tombstone of every delete": chain("ValueToKey fields=op"),
		"will fail on every change":     chain("EventRouter table.field.event.payload=body"),
		"":                              chain("EventRouter table.op.invalid.behavior=fatal"),
	} {
		f := setUp(t, set...)
		f.compile(outbox("text"))
		f.compile(outbox("text"))
		if log := f.log.String(); strings.Count(log, "\n") != min(len(want), 1) || !strings.Contains(log, want) {
			t.Errorf("%q logs %q, want %q once", set, log, want)
		}
	}
}

func TestANullPassesWhereKafkaConnectWouldStop(t *testing.T) {
	for want, set := range map[string][]string{
		"null": chain(unwrap, "MaskField$Value fields=payload"),
		"":     chain("ExtractField$Value field=after.id field.syntax.version=V2"),
	} {
		cells := row("1", null, null, null)
		record, err := setUp(t, set...).compile(outbox("text")).Transformed.
			Event(t.Context(), newSlab(), &plan.Event{Op: envelope.OpDelete, Before: cells, KeyOnly: true}, cells, nil)
		if string(record.Value) != want || (want == "") != (record.Value == nil) || string(record.Key) != `{"id":1}` || err != nil {
			t.Errorf("%q: got %s: %q (%v)", set, record.Key, record.Value, err)
		}
	}
	f := setUp(t, chain(unwrap, "MaskField$Value fields=total")...)
	f.becomes(f.compile(table("total numeric")), `{"id":1,"total":"AA=="}`, "1", "12.50")
}

func TestARowThatNeedsAWiderSchemaGetsOneThroughTransforms(t *testing.T) {
	f, source := setUp(t, chain(unwrap, "Cast$Value spec=status:string")...), table("status mood", "n int4!")
	if _, err := f.insert(f.compile(source), "1", "new", null); !errors.Is(err, plan.ErrStale) {
		t.Fatalf("got %v", err)
	}
	f.becomes(f.compile(source), `{"id":1,"status":"new","n":null}`, "1", "new", null)
}

func TestEachRouteAndShapeKeepsItsOwnPlanHoweverManyThereAre(t *testing.T) {
	f := setUp(t, chain("EventRouter table.expand.json.payload=true", "Flatten$Value", "InsertField$Value topic.field=to")...)
	compiled := f.compile(outbox("jsonb"))
	for i := range 5000 {
		route, member := fmt.Sprint("r", i%3), i%1400
		f.becomes(compiled, fmt.Sprintf(`{"m%d.n":%d,"to":"outbox.event.%s"}`, member, i, route), "1", route, "k", fmt.Sprintf(`{"m%d": {"n": %d}}`, member, i))
	}
}

func TestExpansionKeepsWhatDebeziumLoses(t *testing.T) {
	f := setUp(t, chain("EventRouter table.expand.json.payload=true field.name.adjustment.mode=avro")...)
	compiled := f.compile(outbox("text"))
	deep := strings.Repeat(`{"a":`, 101) + "1" + strings.Repeat("}", 101)
	for payload, want := range map[string]string{
		`{"a-b": 1}`: `{"a_b":1}`,
		`{"l": [{"o": {"a": 1}}, {"o": {"b": 2}}]}`: `{"l":[{"o":{"a":1,"b":null}},{"o":{"a":null,"b":2}}]}`,
		`{"a-b":1,"a_b":2}`:                         `"{\"a-b\":1,\"a_b\":2}"`,
		`{} and more`:                               `"{} and more"`,
		deep:                                        fmt.Sprintf("%q", deep),
	} {
		f.becomes(compiled, want, "1", "order", "k", payload)
	}
}
