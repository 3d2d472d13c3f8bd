package envelope

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"testing"
)

// exactEvent decodes an update of a table whose column "p q" has no field.
func exactEvent(d *Decoder, headers ...Header) (*Event, error) {
	number := &Schema{Type: Int32}
	d.Describe(&Table{
		Topic: "t", Schema: "public", Name: "t",
		Columns:   []Column{{Name: "id", Schema: number}, {Name: "n m", Field: "n_m", Schema: number}},
		Fieldless: []Column{{Name: "p q", Field: "p_q", Type: "public.pair", Position: 2}},
	})
	e := &Event{Record: Record{
		Position: Position{Topic: "t"}, Key: []byte(`{"id":1}`), Headers: headers,
		Value: []byte(`{"before":{"id":1,"n_m":null},"after":{"id":1,"n_m":null},` +
			`"source":{"schema":"public","table":"t"},"op":"u"}`),
	}}
	return e, d.Decode(context.Background(), e)
}

func TestTheExactHeaderReplacesFieldsAndAddsColumns(t *testing.T) {
	var d Decoder
	exact := Header{HeaderExact, []byte(`{"key":{"id":"1.0"},"later":[1],` +
		`"before":{"p_q":null},"after":{"n_m":"NaN","p_q":"(1,\"\")"}}`)}
	e, err := exactEvent(&d, exact)
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprint(e.Key, " / ", e.Before, " / ", e.After, " / ", e.Changed())
	if want := `id=1.0 / id=1 n m=NULL p q=NULL / id=1 n m=NaN p q=(1,"") / [n m p q]`; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if columns := e.After.Columns(); columns[2].Type != "public.pair" || &columns[0] != &e.Before.Columns()[0] {
		t.Errorf("the rows do not share the described columns: %v", columns)
	}

	e, err = exactEvent(&d, exact, Header{HeaderUnchanged, []byte(`["p q"]`)})
	if err != nil || !e.After.Get("p q").Unchanged() {
		t.Errorf("got %v (%v), want an unchanged column", e.After, err)
	}
	e, err = exactEvent(&d)
	if err != nil || e.After.String() != "id=1 n m=NULL" {
		t.Errorf("a record without the header gives %v (%v)", e.After, err)
	}
}

func TestADamagedExactHeaderIsAnError(t *testing.T) {
	for _, header := range []string{"", "[]", `{"after":{"id":1}}`, `{"after":{"id":"1"}`, `{"after":{"a\u0000b":"1"}}`,
		`{"after":null}`} {
		if _, err := exactEvent(new(Decoder), Header{HeaderExact, []byte(header)}); err == nil {
			t.Errorf("%s is accepted", header)
		}
	}
}

func TestFieldlessColumnsTakeTheirPlaces(t *testing.T) {
	table := Table{
		Columns:   []Column{{Name: "b"}, {Name: "d"}},
		Fieldless: []Column{{Name: "a", Position: 1}, {Name: "c", Position: 3}, {Name: "e", Position: 9}},
	}
	var names []string
	for _, column := range table.AllColumns() {
		names = append(names, column.Name)
	}
	if !slices.Equal(names, []string{"a", "b", "c", "d", "e"}) {
		t.Errorf("got %v", names)
	}
}

func FuzzExactHeader(f *testing.F) {
	f.Add([]byte(`{"key":{"id":"1.0"},"after":{"n_m":"\udce9","p_q":null}}`))
	f.Add([]byte("caf\xe9 \"😀\\\xed\xb3\xa9"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if e, err := exactEvent(new(Decoder), Header{HeaderExact, data}); err == nil {
			_ = fmt.Sprint(e.Key, e.Before, e.After, e.Changed(), string(ExactKeyHeader(data)))
		}

		header := append(AppendExactText([]byte(`{"after":{"id":`), data), "}}"...)
		e, err := exactEvent(new(Decoder), Header{HeaderExact, header})
		if err != nil || !json.Valid(header) {
			t.Fatalf("%q: %v", header, err)
		}
		if got, err := e.After.At(0).AppendText(nil); err != nil || !bytes.Equal(got, data) {
			t.Fatalf("%q comes back as %q (%v)", data, got, err)
		}
	})
}
