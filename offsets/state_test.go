package offsets_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/offsets"
)

// full is the state that testdata/format1.txt holds. Both must stay as they are: releases have stored such records.
func full() *offsets.State {
	s := offsets.New("orders-cdc")
	s.Offset = offsets.Offset{
		Status: offsets.Running, Slot: "orders", Database: "shop", SystemID: "7723199324358278132", Timeline: 2,
		Position:  offsets.Position{Commit: 0x1_0000_0500, Change: 0x1_0000_0400, Nth: 3},
		Inherited: &offsets.Inherited{XID: 77, Change: 0x1_0000_0400, Nth: 3},
		Previous:  0x1_0000_0300, Base: 1 << 60, Horizon: 0xFF, Unseen: []uint32{76, 77},
	}
	s.Signals = offsets.Signals{Paused: true, Next: 4, Outcomes: []offsets.Outcome{{Signal: "s0", Table: "public.gone", Rows: 1, Failure: "dropped"}}}
	s.TouchSignals()
	reading := offsets.Reading{Signal: "s1", Marred: true, Floor: true, Since: &envelope.Version{Commit: 9, Change: 8}, Key: `"id" text`, Rows: 10, Total: 20}
	table := s.Table("public", "orders")
	table.OID, table.Listing, table.Shape = 16400, 16410, "011dadae54874777"
	table.Snapshots = []*offsets.Snapshot{{Reading: reading, Query: "SELECT 1 < 2", Left: []offsets.Range{{After: offsets.Key{"a b"}}}}}
	table.Backfills = []*offsets.Backfill{{
		Reading: reading, Turn: 3, From: 0x200, Filter: "id > 1", Surrogate: "id",
		Left: offsets.Range{After: offsets.Key{"caf\xe9"}, Through: offsets.Key{"100%"}},
	}}
	s.Touch(table)
	return s
}

func stored(t *testing.T, s *offsets.State) string {
	t.Helper()
	var text strings.Builder
	if err := s.Store(func(key, value []byte) { fmt.Fprintf(&text, "%s\t%s\n", key, value) }); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func apply(t *testing.T, s *offsets.State, records string) {
	t.Helper()
	for line := range strings.Lines(records) {
		key, text, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
		var value []byte
		if text != "" {
			value = []byte(text)
		}
		if _, err := s.Apply([]byte(key), value); err != nil {
			t.Fatal(err)
		}
	}
}

func TestFormat1IsWrittenAndReadAsReleased(t *testing.T) {
	want, err := os.ReadFile("testdata/format1.txt")
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), stored(t, full())); diff != "" {
		t.Errorf("written (-want +got):\n%s", diff)
	}
	read := offsets.New("orders-cdc")
	apply(t, read, string(want))
	parts := func(s *offsets.State) []any { return []any{s.Offset, s.Signals, s.Tables()} }
	if diff := cmp.Diff(parts(full()), parts(read)); diff != "" {
		t.Errorf("read (-want +got):\n%s", diff)
	}
}

func TestOnlyWhatChangedIsStored(t *testing.T) {
	s, copied := full(), offsets.New("orders-cdc")
	apply(t, copied, stored(t, s))
	if records := stored(t, s); s.Touched() || strings.Count(records, "\n") != 1 {
		t.Errorf("an unchanged state stored:\n%s", records)
	}
	table := s.Table("public", "orders")
	*table = offsets.Table{Schema: "public", Name: "orders"}
	s.Touch(table)
	if apply(t, copied, stored(t, s)); len(copied.Tables()) != 0 {
		t.Errorf("an emptied table is still stored: %v", copied.Tables())
	}
}

func TestConnectorsShareATopicWithoutSeeingEachOther(t *testing.T) {
	other := offsets.New("billing")
	if apply(t, other, stored(t, full())+"not JSON\t{}\n"); other.Status != "" || len(other.Tables()) != 0 {
		t.Errorf("took another connector's state: %+v", other)
	}
}

func TestARecordThatCannotBeTrustedIsRefused(t *testing.T) {
	for value, want := range map[string]string{
		`{"format":2,"offset":[]}`:                  "newer release",
		`{"offset":{"status":"running"}}`:           "no format",
		`{"format":1}`:                              "no offset",
		`{"format":1,"offset":{"status":"paused"}}`: "known status",
		`{"format":1,"offset":{"status":"running","position":{"commit":"12"}}}`: "not an LSN",
	} {
		_, err := offsets.New("c").Apply([]byte(`{"connector":"c","kind":"offset"}`), []byte(value))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", value, err, want)
		}
	}
}

func TestAFailureMarsTheRestOfItsSignal(t *testing.T) {
	s := offsets.New("c")
	ours, theirs := &offsets.Backfill{Reading: offsets.Reading{Signal: "a"}}, &offsets.Backfill{Reading: offsets.Reading{Signal: "b"}}
	s.Table("public", "t").Backfills = []*offsets.Backfill{ours, theirs}
	if !s.Conclude(offsets.Outcome{Signal: "a", Failure: "no"}) || !ours.Marred || theirs.Marred {
		t.Errorf("marred: ours %t, theirs %t", ours.Marred, theirs.Marred)
	}
	if s.Conclude(offsets.Outcome{Signal: "c"}) {
		t.Error("something is left of a signal that has no tables")
	}
}

func TestOutcomesFitInOneRecord(t *testing.T) {
	const kafkaDefault = 1 << 20
	s, long := offsets.New("c"), strings.Repeat("x", 1<<16)
	for range 2000 {
		s.Conclude(offsets.Outcome{Signal: long[:256], Table: long, Failure: long})
	}
	first := len(stored(t, s))
	s.TouchSignals()
	if second := len(stored(t, s)); first > kafkaDefault || second > first/8 {
		t.Errorf("they took %d bytes, and then %d", first, second)
	}
}

func FuzzApply(f *testing.F) {
	_ = full().Store(func(key, value []byte) { f.Add(key, value) })
	f.Fuzz(func(t *testing.T, key, value []byte) {
		s := offsets.New("orders-cdc")
		if _, err := s.Apply(key, value); err != nil {
			return
		}
		for table := range s.All() {
			s.Touch(table)
		}
		if s.Status == "" {
			s.Status = offsets.Reset
		}
		apply(t, offsets.New("orders-cdc"), stored(t, s)) // What was accepted can be stored and read again.
	})
}
