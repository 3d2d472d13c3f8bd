package pgsink

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/walpost/walpost/consumer"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/internal/monitor"
	"github.com/walpost/walpost/internal/panics"
	"github.com/walpost/walpost/internal/registry"
)

var (
	connecting = monitor.Wait{Stage: monitor.StageStart, What: "connecting to the target and Kafka"}
	reading    = monitor.Wait{Stage: monitor.StageKafka, What: "reading the next batch"}
	lookingUp  = monitor.Wait{Stage: monitor.StageRegistry, What: "looking up a record's schema"}
	applying   = monitor.Wait{Stage: monitor.StageTarget, What: "applying a batch; pg_stat_activity on the target shows what that waits for"}
)

// watch tells the monitor how a sink is doing, through all its sessions. It sees batches, never single writes.
type watch struct {
	task *monitor.Task
	cfg  *config.Sink
	log  *slog.Logger
	// wake asks for a sample now.
	wake chan struct{}

	mu sync.Mutex
	// source is nil between sessions.
	source *watchedSource
	// held is how far each of this copy's partitions is applied, or -1. It outlasts a session, so that the lag
	// goes on growing while the target is down.
	held    map[partition]int64
	stopped map[partition]bool
	// claiming is set until the positions of newly assigned partitions have been read from the target.
	claiming bool
	// moved is set by each batch that gets anywhere, and cleared by each sample.
	moved bool
	fresh freshness
	// ran is set once a session has begun to read.
	ran bool
	// assignments is the session's count of claims when it last looked at the target, and rebuilds what it found there.
	assignments int
	rebuilds    []rebuild
}

// startWatch returns a watch that takes samples until stop is called.
func startWatch(ctx context.Context, cfg *config.Sink, log *slog.Logger) (_ *watch, stop func()) {
	w := &watch{task: monitor.From(ctx), cfg: cfg, log: log, wake: make(chan struct{}, 1), fresh: newFreshness()}
	ctx, cancel := context.WithCancel(ctx)
	var sampling sync.WaitGroup
	sampling.Go(panics.Log(log, func() { (&sampler{watch: w}).run(ctx) }))
	return w, func() {
		cancel()
		sampling.Wait()
	}
}

func (w *watch) sampleNow() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// session runs one, and reports how it has ended.
func (w *watch) session(ctx context.Context, run func() error) error {
	w.task.Enter(monitor.Starting, "")
	w.task.Main.Begin(connecting)
	err := run()

	w.mu.Lock()
	defer w.mu.Unlock()
	w.source, w.stopped, w.claiming, w.assignments = nil, nil, false, 0
	switch {
	case errors.Is(err, errResume):
		w.task.Output.End()
		w.task.Aside.End()
	case err == nil || ctx.Err() != nil || !transient(err):
	case kafka.Caused(err) || errors.Is(err, errFenced):
		w.task.Retry(monitor.StageKafka, err)
	default:
		w.task.Retry(monitor.StageTarget, err)
	}
	return err
}

// configure has the watch hear of what a source does between its batches.
func (w *watch) configure(p *positions, cfg consumer.KafkaConfig) consumer.KafkaConfig {
	resume := cfg.Resume
	cfg.Resume = func(ctx context.Context, positions []envelope.Position) error {
		w.setClaiming(true)
		err := resume(ctx, positions)
		if err == nil {
			w.claimed(p, positions)
		}
		w.setClaiming(err != nil)
		return err
	}
	for _, transcoder := range []*envelope.Transcoder{&cfg.Decoder.Keys, &cfg.Decoder.Values} {
		if *transcoder != nil {
			*transcoder = watchedTranscoder{*transcoder, w.task}
		}
	}
	return cfg
}

// claimed takes back the freshness of partitions whose positions have gone back, as in a target that was restored.
func (w *watch) claimed(p *positions, positions []envelope.Position) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, position := range positions {
		id := partitionOf(position)
		c := p.claimOn(id)
		if before, held := w.held[id]; held && c.next < before {
			w.held[id] = c.next
			w.fresh.setBack(c.completeAt)
		}
	}
	w.task.SetFreshness(maps.Clone(w.fresh.asOf))
}

// supervised says that the target had the session's positions after some canaries had been heard.
func (w *watch) supervised(assignments int, rebuilds map[string]rebuild, canaries map[string]time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if assignments != w.assignments || len(rebuilds) > 0 || len(w.rebuilds) > 0 {
		w.sampleNow()
	}
	w.assignments, w.rebuilds = assignments, nil
	for _, topic := range slices.Sorted(maps.Keys(rebuilds)) {
		w.rebuilds = append(w.rebuilds, rebuilds[topic])
		w.fresh.setBack(time.Now().Add(-rebuilds[topic].age))
	}
	if len(rebuilds) == 0 {
		w.fresh.confirm(canaries)
		w.fresh.pass(w.passed)
	} else {
		w.task.Enter(monitor.Rebuilding, describeRebuilds(w.rebuilds))
	}
	w.task.SetFreshness(maps.Clone(w.fresh.asOf))
}

func describeRebuilds(rebuilds []rebuild) string {
	text := "waiting for the table of topic " + rebuilds[0].topic + " to be read again: " + rebuilds[0].cause
	if len(rebuilds) > 1 {
		text += fmt.Sprintf("; and for %d more", len(rebuilds)-1)
	}
	return text
}

func (w *watch) hasRun() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.ran
}

func (w *watch) setClaiming(claiming bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.claiming = claiming
}

// watchedTranscoder blames the registry, and not Kafka, for a read that it holds up.
type watchedTranscoder struct {
	envelope.Transcoder
	task *monitor.Task
}

func (t watchedTranscoder) AppendJSON(ctx context.Context, dst, data []byte) ([]byte, *envelope.Schema, error) {
	dst, schema, err := t.Transcoder.AppendJSON(ctx, dst, data)
	if err != nil && registry.Transient(err) {
		t.task.Main.Continue(lookingUp)
		t.task.CountRetry(monitor.StageRegistry)
	}
	return dst, schema, err
}

// tableStopped reports a table that takes no more until it is altered.
func (w *watch) tableStopped(cause string) {
	wait := monitor.Wait{Stage: monitor.StageTable, What: cause}
	if w.task.Aside.Continue(wait); w.cfg.TransactionTopic != "" { // The whole batch waits with it.
		w.task.Output.Continue(wait)
	}
}

// watchedSource is a session's source. A batch is being applied from the moment it is read until it is committed.
type watchedSource struct {
	*consumer.Kafka
	watch   *watch
	session *session

	// The watch's mutex guards the rest. Out holds the batches that are not yet committed, and begun is when
	// the first of them got its turn.
	out    []outstanding
	queued int
	begun  time.Time
}

type outstanding struct {
	bytes  int
	counts []monitor.Count
	// written is the time of its first record, if it has one.
	written time.Time
}

// follow returns source, made to report to the watch.
func (w *watch) follow(s *session, source *consumer.Kafka) consumer.Source {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.source, w.ran = &watchedSource{Kafka: source, watch: w, session: s}, true
	w.sampleNow()
	return w.source
}

func (s *watchedSource) Read(ctx context.Context) (*consumer.Batch, error) {
	w := s.watch
	w.task.Main.Begin(reading)
	batch, err := s.Kafka.Read(ctx)
	if err != nil {
		return nil, err
	}
	w.task.Main.End()
	o := outstanding{counts: countEvents(batch.Events, nil)}
	for i := range batch.Events {
		record := &batch.Events[i].Record
		if o.bytes += len(record.Key) + len(record.Value); i == 0 {
			o.written = record.Time
		}
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	if s.out, s.queued = append(s.out, o), s.queued+o.bytes; len(s.out) == 1 {
		s.begun = time.Now()
		w.task.Output.Begin(applying)
	}
	w.task.SetQueued(s.queued)
	for _, canary := range batch.Canaries {
		w.fresh.hear(canary)
	}
	unheld := func(next envelope.Position) bool { _, held := w.held[partitionOf(next)]; return !held }
	if len(batch.Canaries) > 0 || slices.ContainsFunc(batch.Next, unheld) {
		w.sampleNow()
	}
	return batch, nil
}

// Commit runs in the session's goroutine, and so may look at the session.
func (s *watchedSource) Commit(ctx context.Context, batch *consumer.Batch) error {
	w, stopped := s.watch, map[partition]bool{}
	for id := range s.session.stopped {
		stopped[id] = true
	}
	if len(stopped) == 0 {
		w.task.Aside.End()
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	now, bytes, counts := time.Now(), s.out[0].bytes, s.out[0].counts
	if len(stopped) > 0 {
		counts = countEvents(batch.Events, stopped)
	}
	if len(counts) > 0 {
		w.task.Committed(monitor.Commit{Events: counts, Bytes: bytes, Took: now.Sub(s.begun)})
		w.task.Progress()
	}
	if s.out, s.queued, s.begun = slices.Delete(s.out, 0, 1), s.queued-bytes, now; len(s.out) > 0 {
		w.task.Output.Begin(applying)
	} else {
		w.task.Output.End()
	}
	w.task.SetQueued(s.queued)
	w.stopped, w.moved = stopped, w.moved || len(counts) > 0 || len(batch.Next) > 0
	for _, next := range batch.Next {
		if _, held := w.held[partitionOf(next)]; held {
			w.held[partitionOf(next)] = next.Offset
		}
	}
	if len(batch.Next) > 0 && w.fresh.pass(w.passed) {
		w.task.SetFreshness(maps.Clone(w.fresh.asOf))
	}
	return s.Kafka.Commit(ctx, batch)
}

// passed reports whether this copy has nothing left to apply before an offset.
func (w *watch) passed(id partition, end int64) bool {
	next, held := w.held[id]
	return !held || next >= end
}

// countEvents counts runs of events from one table, and leaves out those of partitions that have stopped.
func countEvents(events []envelope.Event, stopped map[partition]bool) []monitor.Count {
	ops := [...]envelope.Op{envelope.OpCreate, envelope.OpUpdate, envelope.OpDelete, envelope.OpRead, envelope.OpTruncate}
	var (
		tables = map[[2]string]*[len(ops)]int64{}
		name   [2]string
		tally  *[len(ops)]int64
	)
	for i := range events {
		e := &events[i]
		op := slices.Index(ops[:], e.Op)
		if op < 0 || len(stopped) > 0 && stopped[partitionOf(e.Record.Position)] {
			continue
		}
		// A tombstone that stands alone names no table.
		table := [2]string{e.Origin.Schema, e.Origin.Table}
		if e.Origin.Table == "" {
			table = [2]string{"", e.Record.Topic}
		}
		if tally == nil || table != name {
			if name, tally = table, tables[table]; tally == nil {
				tally = new([len(ops)]int64)
				tables[name] = tally
			}
		}
		tally[op]++
	}
	var counts []monitor.Count
	for name, tally := range tables {
		table := name[1]
		if name[0] != "" {
			table = name[0] + "." + table
		}
		for op, n := range tally {
			if n > 0 {
				counts = append(counts, monitor.Count{Table: table, Op: ops[op], Events: n})
			}
		}
	}
	return counts
}
