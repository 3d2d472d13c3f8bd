package request

import (
	"reflect"
	"strings"
	"testing"

	"github.com/walpost/walpost/envelope"
)

var sample = Request{ID: "r1", Topics: []string{"shop.public.orders"}, Above: &envelope.Version{Commit: 7, Change: 9}}

func TestRecordHasFormat1(t *testing.T) {
	const want = `{"format":1,"id":"r1","topics":["shop.public.orders"],"above":"[\"7\",\"9\"]"}`
	record := sample.Record("shop")
	if record.Topic != "__walpost-requests.shop" || string(record.Value) != want {
		t.Errorf("got %s on topic %s, want %s", record.Value, record.Topic, want)
	}
	if got, err := Parse([]byte(want)); err != nil || !reflect.DeepEqual(got, sample) {
		t.Errorf("got %+v, %v, want %+v", got, err, sample)
	}
}

func TestBadRequestIsRefusedWithItsCause(t *testing.T) {
	for text, want := range map[string]string{
		`{"format":2,"id":"r","tables":7}`: "upgrade the connector",
		`{"format":1,"id":"r","tables":7}`: "damaged",
		`{"id":"r","tables":["t"]}`:        "no format",
		`{"format":1,"id":"r"}`:            "names no table",
		strings.Repeat(" ", maxSize+1):     "may have 262144",

		`{"format":1,"id":"` + strings.Repeat("r", maxID+1) + `"}`: "may have 256",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50s: got %v, want %q", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample.Record("shop").Value)
	f.Fuzz(func(t *testing.T, text []byte) {
		parsed, err := Parse(text)
		if err != nil {
			return
		}
		if again, err := Parse(parsed.Record("shop").Value); len(text) < maxSize/8 && (err != nil || again.ID != parsed.ID) {
			t.Errorf("%+v came back as %+v, %v", parsed, again, err)
		}
	})
}
