package signal_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/walpost/walpost/signal"
)

const everything = `{"data-collections": ["public.a", "public\\.b.*"], "type": "BLOCKING", "surrogate-key": "n",
	"additional-conditions": [{"data-collection": "public.a", "filter": "SELECT 1"}]}`

var parsed = signal.Signal{
	ID: "7", Type: signal.ExecuteSnapshot, Collections: []string{"public.a", `public\.b.*`}, Blocking: true, SurrogateKey: "n",
	Conditions: []signal.Condition{{Collection: "public.a", Filter: "SELECT 1"}},
}

func TestASignalReadsTheSameHoweverItIsWritten(t *testing.T) {
	check := func(got signal.Signal, err error) {
		t.Helper()
		if diff := cmp.Diff(parsed, got); err != nil || diff != "" {
			t.Errorf("%v (-want +got):\n%s", err, diff)
		}
	}
	check(signal.Parse("7", "execute-snapshot", []byte(everything)))
	check(signal.Parse("7", " Execute-Snapshot  ", []byte("\uFEFF"+strings.ReplaceAll(everything, "\n", "\r\n"))))
	check(signal.ParseRecord([]byte(`{"id": 7, "type": "execute-snapshot", "data": ` + everything + `}`)))
	check(signal.ParseRecord(parsed.Record()))
}

func TestSignalsWithoutData(t *testing.T) {
	for _, kind := range []signal.Type{signal.StopSnapshot, signal.PauseSnapshot, signal.ResumeSnapshot, signal.Log} {
		if got, err := signal.ParseRecord([]byte(`{"type": "` + kind + `", "data": null}`)); err != nil || got.Type != kind {
			t.Errorf("%s: got %+v, %v", kind, got, err)
		}
	}
}

func TestABadSignalKeepsItsIDAndNamesTheCause(t *testing.T) {
	for _, c := range []struct{ kind, data, want string }{
		{"execute_snapshot", `{}`, "not a type of signal"},
		{"execute-snapshot", `{"data-collections": "public.a"}`, "not JSON like"},
		{"execute-snapshot", ``, "names no table"},
		{"execute-snapshot", `{"data-collections": ["a"], "type": "fast"}`, "not a type of snapshot"},
		{"execute-snapshot", `{"data-collections": ["a"], "additional-condition": "id > 1"}`, "additional-conditions"},
		{"execute-snapshot", `{"data-collections": ["a"], "additional-conditions": [{"filter": "id > 1"}]}`, "needs a data-collection"},
		{"execute-snapshot", strings.Repeat("[", 1<<20), "may have 65536"},
		{"stop-snapshot", `{"type": "blocking"}`, "only an incremental"},
	} {
		got, err := signal.Parse("s1", c.kind, []byte(c.data))
		if got.ID != "s1" || err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s %.80s: got id %q and %v, want an error with %q", c.kind, c.data, got.ID, err, c.want)
		}
	}
}

func FuzzParseRecord(f *testing.F) {
	f.Add(parsed.Record())
	f.Add([]byte(`{"id": "x", "type": "log", "data": "{\"message\": \"hello\"}"}`))
	f.Fuzz(func(t *testing.T, value []byte) {
		first, err := signal.ParseRecord(value)
		if err != nil || len(first.Data()) > 32<<10 {
			return
		}
		second, err := signal.ParseRecord(first.Record())
		second.ID = first.ID // which may be a number, or not be UTF-8
		if diff := cmp.Diff(first, second, cmpopts.EquateEmpty()); err == nil && diff != "" {
			t.Errorf("changed on its way through a record:\n%s", diff)
		}
	})
}
