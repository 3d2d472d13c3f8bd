package worker

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/internal/monitor"
)

func TestAStatusIsMadeOfEveryWorkersReport(t *testing.T) {
	const source, sink = "PostgresConnector", "JdbcSinkConnector"
	is := func(state monitor.State) report { return report{Run: "now", State: state} }
	for _, c := range []struct {
		class   string
		wanted  state
		reports []report
		// want is the state of each task, and the number of its worker.
		want string
	}{
		{source, running, []report{is(monitor.Standby), is(monitor.Streaming)}, "RUNNING@1"},
		{source, running, []report{is(monitor.Stalled), is(monitor.Snapshotting)}, "RUNNING@1"},
		{source, running, []report{is(monitor.Standby), is(monitor.Stalled)}, "FAILED@1"},
		{source, running, []report{is(monitor.Standby), is(monitor.Failed)}, "FAILED@1"},
		{source, running, []report{is(monitor.Failed), is(monitor.Retrying)}, "RESTARTING@1"},
		{source, running, []report{is(monitor.Standby), {}}, "UNASSIGNED@0"},
		{source, running, []report{is("of a later release")}, "UNASSIGNED@0"},
		{source, running, []report{{Run: "before", State: monitor.Streaming}}, "UNASSIGNED@0"},
		{source, running, []report{{Run: "now", State: monitor.Stopped, Stopping: true}}, "UNASSIGNED@0"},
		{source, running, []report{{Run: "now", Retry: "before", State: monitor.Failed}}, "UNASSIGNED@0"},
		{source, running, []report{{Run: "now", Retry: "before", State: monitor.Streaming}}, "RUNNING@0"},
		{source, paused, []report{{}, is(monitor.Streaming)}, "RUNNING@1"},
		{source, paused, []report{{}, {}}, "PAUSED@0"},
		{source, stopped, []report{{}, is(monitor.Streaming)}, "RUNNING@1"},
		{source, stopped, []report{{}, {}}, ""},
		{sink, running, []report{is(monitor.Streaming), is(monitor.Standby), is(monitor.Stalled), {}}, "RUNNING@0 RUNNING@1 FAILED@2 UNASSIGNED@3"},
	} {
		all := census{
			wishes:    map[string]*wish{"c": {Config: map[string]string{"connector.class": c.class}, State: c.wanted, Run: "now"}},
			witnesses: map[string][]witness{},
		}
		for i, r := range c.reports {
			all.witnesses["c"] = append(all.witnesses["c"], witness{address: strconv.Itoa(i), report: r})
		}
		var got []string
		for _, task := range all.status("c").Tasks {
			got = append(got, string(task.State)+"@"+task.Worker)
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestAHealthyLeaderNamesAStandbyThatCouldNotTakeOver(t *testing.T) {
	got := leader([]witness{{address: "a", report: report{State: monitor.Streaming}}, {address: "b", report: report{State: monitor.Failed, Trace: "no file"}}})
	if got.Trace != "The copy on b cannot take over: no file" {
		t.Errorf("the trace is %q", got.Trace)
	}
}

func TestOnlyAWorkerThatHearsItselfRemovesTheRecordsOfSilentOnes(t *testing.T) {
	now, v := time.Now(), newView()
	gone := key{Kind: reportKind, Connector: "c", Process: "gone"}
	v.pulses["gone"], v.pulses["slow"] = pulse{heard: now.Add(-time.Hour)}, pulse{heard: now.Add(-time.Minute)}
	v.reports[gone], v.reports[key{Kind: reportKind, Connector: "c", Process: "slow"}] = report{}, report{}
	if got := v.leftovers("self", nil, now); got != nil {
		t.Errorf("a worker that is cut off removes %v", got)
	}
	v.pulses["self"] = pulse{heard: now}
	if got := v.leftovers("self", nil, now); !slices.Equal(got, []key{gone, {Kind: pulseKind, Process: "gone"}}) {
		t.Errorf("it removes %v", got)
	}
}

func FuzzAnyRecordLeavesAViewThatCanBeShown(f *testing.F) {
	f.Add(`{"kind":"connector","connector":"c"}`, `{"format":1,"connector":{"config":{"database.password":"x"},"state":"RUNNING"}}`)
	f.Add(`{"kind":"connector","connector":"c"}`, `{"format":1,"connector":{}}`)
	f.Add(`{"kind":"pulse"}`, `{"format":1}`)
	f.Fuzz(func(t *testing.T, k, val string) {
		w := &worker{store: &store{view: newView()}, copies: &copies{}}
		err := w.store.view.apply(&kgo.Record{Key: []byte(k), Value: []byte(val)}, time.Now())
		all := w.census()
		for name := range all.wishes {
			if info := all.info(name); err != nil || info.Name != name {
				t.Errorf("the record gave %v, and the connector %+v", err, info)
			}
		}
	})
}
