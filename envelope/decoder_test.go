package envelope

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	// As Debezium 3.7.1 wrote them.
	updateJSON = `{"before":{"id":1,"status":"new"},"after":{"id":1,"status":"paid"},"source":{"version":"3.7.1.Final","connector":"postgresql",` +
		`"name":"shop","ts_ms":1798191564207,"snapshot":"false","db":"shop","sequence":"[null,\"269561616\"]","ts_us":1798191564207586,` +
		`"ts_ns":1798191564207586000,"schema":"public","table":"orders","txId":2647,"lsn":269561616,"xmin":null,"origin":null,"origin_lsn":null},` +
		`"transaction":{"id":"2647:269561616","total_order":1,"data_collection_order":1},"op":"u","ts_ms":1798191564238,"ts_us":1798191564238160,"ts_ns":1798191564238160101}`
	keyJSON = `{"schema":{"type":"struct","fields":[{"type":"int32","optional":false,"default":0,"field":"id"}],"optional":false,"name":"shop.public.orders.Key"},"payload":{"id":1}}`
	endJSON = `{"status":"END","id":"2647:269561760","event_count":1,"data_collections":[{"data_collection":"public.orders","event_count":1}],"ts_ms":1798191564207}`
)

func decodeRecord(d *Decoder, key, value string, headers ...Header) (*Event, error) {
	e := &Event{Record: Record{Position: Position{Topic: "shop.public.orders"}, Headers: headers}}
	if key != "" {
		e.Record.Key = []byte(key)
	}
	if value != "" {
		e.Record.Value = []byte(value)
	}
	return e, d.Decode(context.Background(), e)
}

func updateTo(after string, version int) string {
	return fmt.Sprintf(`{"after":%s,"source":{"schema":"public","table":"orders","sequence":"[\"%d\",\"1\"]"},"op":"u"}`, after, version)
}

func TestDecodeReadsDebeziumsEnvelopeHoweverItIsSpaced(t *testing.T) {
	spaced := strings.NewReplacer(`":`, `" : `, `{"`, "{\n\t\"", `},`, " } ,\r\n")
	var d Decoder
	for _, edit := range []func(string) string{strings.Clone, spaced.Replace, strings.Clone} {
		e, err := decodeRecord(&d, edit(keyJSON), edit(updateJSON))
		if err != nil {
			t.Fatal(err)
		}
		origin := Origin{Connector: "shop", Database: "shop", Schema: "public", Table: "orders", XID: 2647, Time: time.UnixMicro(1798191564207586).UTC()}
		got := fmt.Sprint(e.Op, "|", e.Key, "|", e.Before, "|", e.After, "|", e.Version, e.Order, e.Changed())
		if want := "u|id=1|id=1 status=new|id=1 status=paid|{0 269561616} 1 [status]"; got != want || e.Origin != origin {
			t.Errorf("got %s from %+v, want %s", got, e.Origin, want)
		}
	}
}

func TestDecodeTellsOtherRecordsFromBadOnes(t *testing.T) {
	for value, want := range map[string]string{
		`{"ts_ms":1}`:                            ErrNoEvent.Error(),
		endJSON:                                  ErrNoEvent.Error(),
		``:                                       ErrNoEvent.Error(), // a tombstone without a key
		`{"id":1,"status":"new"}`:                "ExtractNewRecordState",
		`{"id":1,"source":"web"}`:                "ExtractNewRecordState",
		`{"op":"x","source":{}}`:                 "none of c, r, u, d, t and m",
		`{"op":"c","source":{}}`:                 "no after image",
		`{"op":"d","source":{"sequence":"[1]"}}`: "a sequence",
		updateJSON[:100]:                         "not valid JSON",
		updateJSON + "x":                         "nothing more",
		"\x00\x00\x00\x00\x01":                   "schema.registry.url",
		`{"after":{"a":` + strings.Repeat("[", 1_000_000): "levels of nesting",
		`{"after":{` + strings.Repeat(`"a":1,`, 5000):     "at most 2000 columns",
	} {
		if _, err := decodeRecord(new(Decoder), "", value); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want %s", value, err, want)
		}
	}
}

func TestEachEventHasTheShapeOfItsVersion(t *testing.T) {
	var d Decoder
	for since, name := range map[uint64]string{10: "io.debezium.time.Date", 20: "io.debezium.time.MicroTimestamp"} {
		d.Describe(&Table{Topic: "shop.public.orders", Schema: "public", Name: "orders", Since: Version{Commit: since},
			Columns: []Column{{Name: "due at", Field: "due_at", Type: "x", Schema: &Schema{Type: Int64, Name: name}}}})
	}
	for version, want := range map[int]string{5: "1970-01-02", 19: "1970-01-02", 20: "1970-01-01 00:00:00.000001"} {
		e, err := decodeRecord(&d, "", updateTo(`{"due_at":1}`, version))
		if got := e.After.Get("due at").String(); err != nil || got != want {
			t.Errorf("version %d: got %s, %v; want %s", version, got, err, want)
		}
	}
	e, err := decodeRecord(&d, `{"id":1}`, "", Header{HeaderVersion, []byte(`["7","8"]`)})
	if err != nil || e.Op != OpDelete || !e.Tombstone || e.Version != (Version{7, 8}) || e.Table() != "public.orders" {
		t.Errorf("a tombstone became %+v, %v", e, err)
	}
}

func TestUnchangedIsDistinctFromNull(t *testing.T) {
	const after = `{"a":null,"b":"__debezium_unavailable_value","c":["b68a35a7-17ad-35b3-af2a-ae46edb4545a"],"d":null}`
	for want, headers := range map[string][]Header{
		"a=NULL b=(unchanged) c=(unchanged) d=NULL":                                                      nil,
		`a=NULL b=__debezium_unavailable_value c=["b68a35a7-17ad-35b3-af2a-ae46edb4545a"] d=(unchanged)`: {{HeaderUnchanged, []byte(`["d"]`)}},
	} {
		e, err := decodeRecord(new(Decoder), "", updateTo(after, 1), headers...)
		if err != nil || e.After.String() != want {
			t.Fatalf("got %s, %v; want %s", e.After, err, want)
		}
		for name, v := range e.After.All() {
			if _, err := v.Text(); errors.Is(err, ErrUnchanged) != v.Unchanged() || errors.Is(err, ErrNull) != v.IsNull() || slices.Contains(e.Changed(), name) == v.Unchanged() {
				t.Errorf("%s: Text gave %v, and Changed %v", name, err, e.Changed())
			}
		}
	}
}

func TestValuesHaveTypedAccess(t *testing.T) {
	var d Decoder
	d.Describe(&Table{Topic: "shop.public.orders", Schema: "public", Name: "orders", Columns: []Column{
		{Name: "raw", Type: "bytea", Schema: &Schema{Type: Bytes}},
		{Name: "at", Type: "timestamp with time zone", Schema: &Schema{Type: String, Name: "io.debezium.time.ZonedTimestamp"}},
	}})
	e, err := decodeRecord(&d, "", updateTo(`{"n":9007199254740995,"f":"-Infinity","ok":true,"raw":"AP8=","at":"2024-01-02T03:04:05.100000Z"}`, 1))
	n, errN := e.After.Get("n").Int64()
	f, errF := e.After.Get("f").Float64()
	ok, errOK := e.After.Get("ok").Bool()
	raw, errRaw := e.After.Get("raw").Bytes()
	at, errAt := e.After.Get("at").Time()
	got, want := fmt.Sprintf("%d %g %t %x %s", n, f, ok, raw, at), "9007199254740995 -Inf true 00ff 2024-01-02 03:04:05.1 +0000 UTC"
	if err := errors.Join(err, errN, errF, errOK, errRaw, errAt); err != nil || got != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
	if _, err := e.After.Get("missing").Int64(); !errors.Is(err, ErrNoColumn) {
		t.Errorf("a missing column gave %v", err)
	}
}

func TestBoundaryHasItsCounts(t *testing.T) {
	b, err := new(Decoder).Boundary(t.Context(), &Record{Value: []byte(endJSON)})
	if err != nil || !b.End || b.XID != 2647 || b.LSN != 269561760 || b.Events["public.orders"] != 1 {
		t.Errorf("got %+v, %v", b, err)
	}
	if _, err := new(Decoder).Boundary(t.Context(), &Record{Value: []byte(updateJSON)}); err == nil {
		t.Error("a change passed for a boundary")
	}
}

func TestDecodeDoesNotAllocateForEachRecord(t *testing.T) {
	var d Decoder
	e := &Event{Record: Record{Key: []byte(`{"id":1}`), Value: []byte(strings.Replace(updateJSON, `[null,`, `[\"1\",`, 1))}}
	if n := testing.AllocsPerRun(1000, func() { _ = d.Decode(context.Background(), e) }); n > 0 || e.Op != OpUpdate {
		t.Errorf("%v allocations a record", n)
	}
}

// What a decoder remembers of earlier records must not change its answer.
func FuzzDecode(f *testing.F) {
	f.Add(keyJSON, updateJSON)
	f.Add(`{"id":1}`, "")
	f.Add("", endJSON)
	f.Add(`{"schema":null,"payload":{"id":"\ud83d\ude00"}}`, updateTo(`{"id":1,"status":[{"a":null}]}`, 1))
	f.Fuzz(func(t *testing.T, key, value string) {
		var warm Decoder
		if _, err := decodeRecord(&warm, keyJSON, updateJSON); err != nil {
			t.Fatal(err)
		}
		var answers []string
		for _, d := range []*Decoder{new(Decoder), &warm, &warm} {
			answer := "error"
			if e, err := decodeRecord(d, key, value); err == nil {
				answer = fmt.Sprint(e.Op, e.Version, e.Key, e.Before, e.After, e.Changed())
				if !e.Tombstone { // which takes its table from the record before
					answer += fmt.Sprint(e.Origin)
				}
			}
			answers = append(answers, answer)
		}
		if len(slices.Compact(answers)) != 1 {
			t.Errorf("the answers differ: %q", answers)
		}
		_, _ = warm.Boundary(t.Context(), &Record{Value: []byte(value)})
	})
}

func BenchmarkDecode(b *testing.B) {
	var d Decoder
	e := &Event{Record: Record{Key: []byte(`{"id":1}`), Value: []byte(strings.Replace(updateJSON, `[null,`, `[\"1\",`, 1))}}
	for b.Loop() {
		if err := d.Decode(b.Context(), e); err != nil {
			b.Fatal(err)
		}
	}
}
