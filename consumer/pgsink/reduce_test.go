package pgsink

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/walpost/walpost/envelope"
)

// oneKeysHistory draws the events of one key, and the row after the last of them: "" if there is none.
func oneKeysHistory(t *rapid.T) (events []*envelope.Event, row string) {
	var decoder envelope.Decoder
	var body string
	for n := range rapid.IntRange(1, 12).Draw(t, "changes") {
		e := &envelope.Event{}
		op, sent := "u", fmt.Sprint(n)
		switch kind := rapid.SampledFrom([]string{"whole", "unchanged", "delete"}).Draw(t, "kind"); {
		case row == "" || kind == "whole":
			body = sent
		case kind == "unchanged":
			sent, e.Record.Headers = "placeholder", []envelope.Header{{Key: envelope.HeaderUnchanged, Value: []byte(`["body"]`)}}
		default:
			op = "d"
		}
		if row = fmt.Sprint(n, " ", body); op == "d" {
			row = ""
		}
		// The LSNs of changes may fall from one commit to the next.
		e.Record.Value = fmt.Appendf(nil, `{"after":{"n":%d,"body":%q},"source":{"sequence":"[\"%d\",\"%d\"]"},"op":%q}`,
			n, sent, n+1, rapid.IntRange(1, 99).Draw(t, "lsn"), op)
		if err := decoder.Decode(t.Context(), e); err != nil {
			t.Fatal(err)
		}
		events = append(events, e)
	}
	return events, row
}

func TestAnyBatchesOfAnyDuplicatesReduceToTheLastRow(t *testing.T) {
	p := &plan{columns: []planColumn{{source: "n", index: 0}, {source: "body", index: 1}}}
	rapid.Check(t, func(t *rapid.T) {
		history, want := oneKeysHistory(t)
		var delivered []*envelope.Event
		for i, e := range history {
			delivered = append(delivered, e)
			for _, from := range rapid.SliceOfN(rapid.IntRange(0, i), 0, 2).Draw(t, "duplicates") {
				delivered = append(delivered, history[from:rapid.IntRange(from, i).Draw(t, "to")+1]...)
			}
		}
		var en entry
		var stored [2]string
		for i, e := range delivered {
			if e.Op == envelope.OpDelete {
				reducer{}.delete(&en, e)
			} else {
				reducer{}.put(&en, e, p)
			}
			if i+1 == len(delivered) || rapid.Bool().Draw(t, "batch ends") {
				for column := range stored {
					if v := en.value(column); v.Exists() {
						stored[column] = v.String()
					}
				}
				en = entry{version: en.version, live: en.live}
			}
		}
		if got := stored[0] + " " + stored[1]; en.live != (want != "") || en.live && got != want {
			t.Fatalf("the row is %q, live %v; want %q", got, en.live, want)
		}
	})
}
