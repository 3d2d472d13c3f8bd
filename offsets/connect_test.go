package offsets_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/walpost/walpost/offsets"
)

var connectOffsets = map[string]struct {
	value string
	want  offsets.Connect
}{
	"after a commit": {
		`{"transaction_id":"2647","lsn_proc":300,"messageType":"COMMIT","lsn_commit":300,"lsn":300,"txId":2647,"ts_usec":1}`,
		offsets.Connect{Resume: 300, Exact: true},
	},
	"inside a COPY": {
		`{"lsn_proc":350,"lsn_events_processed":17,"messageType":"INSERT","lsn_commit":300,"lsn":350,"txId":2648}`,
		offsets.Connect{Resume: 300, Exact: true, Inherited: &offsets.Inherited{XID: 2648, Change: 350, Nth: 17}},
	},
	"inside the first transaction, by a release that does not count rows": {
		`{"lsn_proc":350,"messageType":"UPDATE","lsn":350,"txId":2648}`,
		offsets.Connect{Resume: 350, Inherited: &offsets.Inherited{XID: 2648, Change: 350, Nth: 1}},
	},
	"at a BEGIN": {
		`{"lsn_proc":300,"messageType":"BEGIN","lsn_commit":300,"lsn":350,"txId":2648}`,
		offsets.Connect{Resume: 300, Exact: true, Inherited: &offsets.Inherited{XID: 2648, Nth: 1}},
	},
	"after a message outside any transaction": {
		`{"lsn_proc":400,"messageType":"MESSAGE","lsn_commit":400,"lsn":400}`,
		offsets.Connect{Resume: 400, Exact: true},
	},
	"before the first row of a snapshot": {`{}`, offsets.Connect{Snapshotting: true}},
	"inside a snapshot": {
		`{"last_snapshot_record":false,"lsn":100,"txId":9,"snapshot":"INITIAL","snapshot_completed":false}`,
		offsets.Connect{Resume: 100, Snapshotting: true},
	},
	"inside a snapshot of an old release": {`{"lsn":100,"snapshot":true}`, offsets.Connect{Resume: 100, Snapshotting: true}},
	"after a snapshot":                    {`{"last_snapshot_record":true,"lsn":100,"txId":9,"snapshot":"INITIAL"}`, offsets.Connect{Resume: 100}},
	"inside an incremental snapshot": {
		`{"lsn":500,"lsn_commit":500,"snapshot":"INCREMENTAL","incremental_snapshot_collections":` +
			`"[{\"incremental_snapshot_collections_id\":\"public.t\",\"incremental_snapshot_collections_additional_condition\":null}]"}`,
		offsets.Connect{Resume: 500, Exact: true, Backfills: []offsets.ConnectBackfill{{Table: "public.t"}}},
	},
}

func TestDebeziumsOffsetsAreUnderstood(t *testing.T) {
	for name, c := range connectOffsets {
		got, err := offsets.ParseConnect([]byte(c.value))
		if diff := cmp.Diff(&c.want, got); err != nil || diff != "" {
			t.Errorf("%s: %v (-want +got):\n%s", name, err, diff)
		}
	}
}

func TestAReleasedOffsetIsFlatAndAtACommit(t *testing.T) {
	if got, want := string(offsets.ConnectKey("a<b", "shop")), `["a<b",{"server":"shop"}]`; got != want {
		t.Errorf("key %s, want %s", got, want)
	}
	got := string(offsets.ConnectValue(300, time.UnixMicro(5)))
	if want := `{"lsn":300,"lsn_proc":300,"lsn_commit":300,"messageType":"COMMIT","ts_usec":5}`; got != want {
		t.Errorf("value %s, want %s", got, want)
	}
}

func FuzzParseConnect(f *testing.F) {
	for _, c := range connectOffsets {
		f.Add([]byte(c.value))
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		c, err := offsets.ParseConnect(value)
		if err == nil && ((c.Resume == 0 && !c.Snapshotting) || (c.Inherited != nil && c.Inherited.Nth == 0)) {
			t.Errorf("%s gives no place to go on from: %+v", value, c)
		}
	})
}
