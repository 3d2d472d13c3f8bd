package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/walpost/walpost/envelope"
)

type record struct{ key, value []byte }

func recordsOf(changes []change) []record {
	var records []record
	for _, c := range changes {
		key := fmt.Appendf(nil, `{"id":%d}`, c.id)
		if c.op == envelope.OpDelete {
			records = append(records, record{key, fmt.Appendf(nil, `{"before":{"id":%d,"revision":0},"after":null,"op":"d"}`, c.id)}, record{key, nil})
			continue
		}
		row := orderAt(c.id, c.revision).appendJSON(nil)
		records = append(records, record{key, fmt.Appendf(nil, `{"before":null,"after":%s,"op":"%s"}`, row, c.op)})
	}
	return records
}

func TestAuditAcceptsOnlyTheExactChanges(t *testing.T) {
	changes := mixedChanges(3 * changesEach)
	firstUpdate := insertsEach
	for name, c := range map[string]struct {
		spoil func([]record) []record
		want  string
	}{
		"untouched":         {func(r []record) []record { return r }, ""},
		"last record lost":  {func(r []record) []record { return r[:len(r)-1] }, "1 records are missing"},
		"record sent twice": {func(r []record) []record { return append(r, r[0]) }, "too many"},
		"update before its insert": {func(r []record) []record {
			return slices.Concat(r[firstUpdate:firstUpdate+1], r[:firstUpdate], r[firstUpdate+1:])
		}, "op c with"},
		"wrong value": {func(r []record) []record {
			r[0].value = []byte(strings.Replace(string(r[0].value), "placed", "plated", 1))
			return r
		}, "plated"},
		"unknown key": {func(r []record) []record { return append(r, record{key: []byte(`{"id":9999}`)}) }, "no row has key"},
	} {
		t.Run(name, func(t *testing.T) {
			a := newAudit(formats["json"], nil, changes)
			var err error
			for _, r := range c.spoil(recordsOf(changes)) {
				if err = a.add(r.key, r.value); err != nil {
					break
				}
			}
			if err == nil {
				err = a.finish()
			}
			if (err == nil) != (c.want == "") || (err != nil && !strings.Contains(err.Error(), c.want)) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}

func TestTablesTakeTurnsAndShareNoRow(t *testing.T) {
	load := workload{changes: 6 * changesEach, each: changesEach, tables: 3}
	var tables []int
	for transaction := range slices.Chunk(load.list(), changesEach) {
		for _, c := range transaction {
			tables = append(tables, load.tableOf(c.id))
		}
	}
	if got, want := slices.Compact(tables), []int{0, 1, 2, 0, 1, 2}; !slices.Equal(got, want) {
		t.Errorf("got tables %v, want %v", got, want)
	}
}

func TestReportJudgesMediansAndTheHighestMemory(t *testing.T) {
	runs := func(megabytes, cpu int64, seconds ...int64) []result {
		var results []result
		for i, elapsed := range seconds {
			results = append(results, result{
				work: 1_000_000, elapsed: time.Duration(elapsed) * time.Second, cpu: time.Duration(cpu) * time.Second, memory: (megabytes - int64(i)) * 1e6,
			})
		}
		return results
	}
	var out strings.Builder
	verdicts := report(&out, scenarios[0], []outcome{
		{subject{name: "ours", role: product, build: "ours"}, runs(101, 5, 4, 20, 10)},
		{subject{name: "theirs", role: baseline}, runs(2000, 50, 20, 22, 90)},
		{subject{name: "the server", role: serverLimit}, runs(0, 1, 5)},
	})
	summarize(&out, verdicts)
	out.Write(drawChart(verdicts))
	for _, want := range []string{
		"100,000 (50,000 to 250,000)",
		"MISSED  ours: rate is 2.2 times that of theirs",
		"met     ours: CPU is 0.1 times that of theirs",
		"MISSED  ours: peak memory is 101 MB",
		"short   ours: rate is 0.5 times that of the server",
		"TARGETS MISSED: 2 of 4",
		">2.2×, missed<", ">10.0×<",
	} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("no %q in:%s", want, &out)
		}
	}
}
