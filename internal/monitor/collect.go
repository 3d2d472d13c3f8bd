package monitor

import (
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/walpost/walpost/envelope"
)

// metric is a family of series. Each has the labels kind and name, and then its own.
type metric struct {
	desc      *prometheus.Desc
	valueType prometheus.ValueType
}

func describe(name, help string, labels ...string) metric {
	valueType := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		valueType = prometheus.CounterValue
	}
	return metric{prometheus.NewDesc("walpost_"+name, help, append([]string{"kind", "name"}, labels...), nil), valueType}
}

var (
	slotLag       = describe("slot_lag_bytes", "WAL that the slot has yet to confirm.", "slot")
	slotRetained  = describe("slot_retained_bytes", "WAL that the server keeps for the slot.", "slot")
	slotRoom      = describe("slot_room_bytes", "WAL that may yet be written before max_slot_wal_keep_size invalidates the slot.", "slot")
	sourceLagTime = describe("source_lag_seconds", "How far Kafka is behind the source's commits.")
	sinkLag       = describe("sink_lag_records", "Offsets that this copy of the sink has yet to apply.", "topic")
	sinkFreshness = describe("sink_freshness_seconds", "Age of the last canary before which this copy of the sink has applied everything.", "connector")

	taskState   = describe("state", "1 for the state that the connector or sink is in.", "state")
	taskStalled = describe("stalled", "1 for the stage at which it has stalled.", "stage")
	retries     = describe("retries_total", "Faults after which it began again.", "stage")
	failures    = describe("errors_total", "Errors that were not retried.", "cause")

	events       = describe("events_total", "Changes and snapshot rows that were committed to Kafka, or to the target.", "table", "op")
	transactions = describe("source_transactions_total", "Transactions of the source that were committed to Kafka.")
	commits      = describe("commits_total", "Batches that were committed to Kafka, or to the target.")
	commitBytes  = describe("committed_bytes_total", "Size of the records in those batches, before compression.")
	queueBytes   = describe("queue_bytes", "Size of the records that are in memory and not yet committed.")

	capturedTables    = describe("captured_tables", "Tables that the connector captures.")
	snapshotTables    = describe("snapshot_tables_remaining", "Tables whose snapshot is running or waiting.", "type")
	snapshotRows      = describe("snapshot_rows", "Rows published so far by a snapshot that is running or waiting.", "type", "table")
	snapshotEstimated = describe("snapshot_estimated_rows", "The planner's estimate of that snapshot's rows.", "type", "table")
	snapshotPaused    = describe("snapshot_paused", "1 while a signal has paused incremental snapshots.")

	buildInfo = prometheus.NewDesc("walpost_build_info", "1, with the version of walpost.", []string{"version"}, nil)
)

var opNames = map[envelope.Op]string{
	envelope.OpCreate: "create", envelope.OpUpdate: "update", envelope.OpDelete: "delete",
	envelope.OpRead: "read", envelope.OpTruncate: "truncate", envelope.OpMessage: "message",
}

// label makes a name fit to be a label's value. That of a table in a SQL_ASCII database may not be UTF-8.
func label(name string) string { return strings.ToValidUTF8(name, "\uFFFD") }

// collector turns what the tasks have reported into series, at each scrape.
type collector struct{ monitor *Monitor }

// Describe names nothing, which is how a collector says that its series come and go.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	out <- prometheus.MustNewConstMetric(buildInfo, prometheus.GaugeValue, 1, c.monitor.version)
	for _, t := range c.monitor.all() {
		// Gathered first, so that a slow scrape does not hold the task's lock.
		for _, series := range t.series() {
			out <- series
		}
	}
}

// scrape gathers the series of one task.
type scrape struct {
	task   *Task
	now    time.Time
	series []prometheus.Metric
}

func (s *scrape) add(m metric, value float64, labels ...string) {
	values := []string{string(s.task.kind), label(s.task.name)}
	for _, value := range labels {
		values = append(values, label(value))
	}
	s.series = append(s.series, prometheus.MustNewConstMetric(m.desc, m.valueType, value, values...))
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func (t *Task) series() []prometheus.Metric {
	s, status := scrape{task: t, now: time.Now()}, t.Status()
	for _, state := range states {
		s.add(taskState, oneIf(status.State == state), string(state))
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	f := &t.figures
	for _, stage := range stages[t.kind] {
		stalled := status.State == Stalled && status.Stage == stage || stage == StageTable && status.Unfollowed != ""
		s.add(taskStalled, oneIf(stalled), string(stage))
		s.add(retries, float64(f.retries[stage]), string(stage))
	}
	for _, cause := range causes[t.kind] {
		s.add(failures, float64(f.errors[cause]), string(cause))
	}
	for key, n := range f.events {
		s.add(events, float64(n), key.table, opNames[key.op])
	}
	s.add(commits, float64(f.commits))
	s.add(commitBytes, float64(f.bytes))
	s.add(queueBytes, float64(f.queued))
	if t.kind == Connector {
		s.addConnector(f)
	}
	for topic, records := range f.lag {
		s.add(sinkLag, float64(records), topic)
	}
	for connector, asOf := range f.freshness {
		s.add(sinkFreshness, max(0, s.now.Sub(asOf).Seconds()), connector)
	}
	return append(s.series, f.commitTime)
}

func (s *scrape) addConnector(f *figures) {
	s.add(transactions, float64(f.transactions))
	if slot := f.slot; slot != nil {
		s.add(slotLag, float64(slot.Lag), slot.Name)
		s.add(slotRetained, float64(slot.Retained), slot.Name)
		if slot.Room != nil {
			s.add(slotRoom, float64(*slot.Room), slot.Name)
		}
	}
	if at := f.source.at; !at.IsZero() {
		// A connector that is well reports at every sample. Once it has missed one, the lag grows with the clock.
		if s.now.Sub(at) > 2*s.task.SampleEvery() {
			at = s.now
		}
		s.add(sourceLagTime, max(0, at.Sub(f.source.asOf).Seconds()))
	}
	if tables := f.tables; tables != nil {
		s.add(capturedTables, float64(tables.Captured))
		s.add(snapshotPaused, oneIf(tables.Paused))
		s.addReadings("blocking", tables.Snapshots)
		s.addReadings("incremental", tables.Backfills)
	}
}

func (s *scrape) addReadings(kind string, readings []Reading) {
	s.add(snapshotTables, float64(len(readings)), kind)
	for _, r := range readings {
		s.add(snapshotRows, float64(r.Rows), kind, r.Table)
		s.add(snapshotEstimated, float64(r.Total), kind, r.Table)
	}
}
