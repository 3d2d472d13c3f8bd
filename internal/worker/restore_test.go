package worker

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestRestorationKeepsTheLatestOfEachConnector(t *testing.T) {
	type runs = map[string]string
	viewOf := func(connectors runs, restored int) *view {
		v := newView()
		v.restored = restored
		for name, run := range connectors {
			v.wishes[name] = &wish{Run: run}
		}
		return v
	}
	known := runs{"kept": "2", "changed": "2"}
	for name, c := range map[string]struct {
		cause        loss
		stored, want runs
		restored     int
	}{
		"an empty topic":                {deleted, nil, known, 0},
		"connectors posted since":       {deleted, runs{"changed": "3", "new": "1"}, runs{"kept": "2", "changed": "3", "new": "1"}, 0},
		"an older copy":                 {setBack, runs{"changed": "1", "gone": "1"}, known, 0},
		"another worker has been first": {setBack, runs{"changed": "3"}, runs{"changed": "3"}, 2},
	} {
		stored := viewOf(c.stored, c.restored)
		for _, record := range restoration(viewOf(known, 1), stored, c.cause) {
			if err := stored.apply(record, time.Time{}); err != nil {
				t.Fatal(err)
			}
		}
		got := runs{}
		for connector, spec := range stored.wishes {
			got[connector] = spec.Run
		}
		if diff := cmp.Diff(c.want, got); diff != "" || stored.restored != 2 {
			t.Errorf("%s: restored %d times, with (-want +got):\n%s", name, stored.restored, diff)
		}
	}
}
