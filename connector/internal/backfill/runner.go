// Package backfill runs incremental snapshots: it reads a table in chunks beside the stream, and merges each into
// the stream through a [signal.Window].
package backfill

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/connector/internal/emit"
	"github.com/walpost/walpost/connector/internal/fault"
	"github.com/walpost/walpost/connector/internal/plan"
	"github.com/walpost/walpost/connector/internal/tuple"
	"github.com/walpost/walpost/connector/internal/visibility"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/failpoint"
	"github.com/walpost/walpost/internal/giveway"
	"github.com/walpost/walpost/internal/progress"
	"github.com/walpost/walpost/offsets"
	"github.com/walpost/walpost/signal"
)

const (
	// maxWindows is how many chunks may be in memory, waiting for the stream.
	maxWindows = 3
	// maxFaults is how often in a row a chunk may meet a passing fault before its backfill fails.
	maxFaults = 20
)

// Runner works through the backfills in the state, one at a time. One goroutine calls [Runner.Read], and the one
// that owns the state and the emitter calls all the rest.
type Runner struct {
	cfg     *config.Source
	log     *slog.Logger
	state   *offsets.State
	emitter *emit.Emitter

	reader   reader
	requests chan request
	results  chan Result
	// abandon cancels the read that is in flight, and is nil if there is none. Its chunk is for the window awaited,
	// or for nobody if that is nil.
	abandon context.CancelFunc
	awaited *window

	job *job
	// settled is set while job is known to be the one that should run, or rightly nil.
	settled bool
	// from is where the stream must be before the next backfill may begin.
	from     offsets.LSN
	identity []byte
}

// job is the backfill that is running.
type job struct {
	stored   *offsets.Table
	backfill *offsets.Backfill
	table    *emit.Table
	meter    *progress.Meter

	// windows are those that are open, oldest first.
	windows []*window
	// next is the backfill as it will be once they are published, and exhausted is set if that is its end.
	next      offsets.Backfill
	exhausted bool
	afresh    bool
	notBefore time.Time
	// setbacks counts the chunks in a row that came to nothing, and faults those of them that failed.
	setbacks, faults int
}

type window struct {
	*signal.Window[tuple.Row]
	// streamed describes the changes that it was told of. Chunk is nil until it is read.
	streamed *catalog.Table
	chunk    *chunk
}

// Result is the outcome of a read, for [Runner.Accept].
type Result struct {
	chunk *chunk
	err   error
}

// New returns a runner that reads from db.
func New(cfg *config.Source, db config.Database, log *slog.Logger, tables *catalog.Catalog, state *offsets.State, emitter *emit.Emitter) *Runner {
	return &Runner{
		cfg: cfg, log: log, state: state, emitter: emitter,
		reader: reader{
			cfg: cfg, db: db, log: log, catalog: tables,
			watcher: giveway.NewWatcher(db, log), marks: watermarks{cfg: cfg, log: log},
		},
		requests: make(chan request, 1), results: make(chan Result, 1),
	}
}

// Read serves the runner's reads until ctx ends.
func (r *Runner) Read(ctx context.Context) error {
	const keepSession = 5 * time.Second
	defer r.reader.close()
	var idle <-chan time.Time
	for {
		select {
		case req := <-r.requests:
			chunk, err := r.reader.read(req)
			r.results <- Result{chunk, err}
			idle = time.After(keepSession)
		case <-idle:
			r.reader.close()
		case <-ctx.Done():
			return nil
		}
	}
}

// Results delivers the outcomes of reads.
func (r *Runner) Results() <-chan Result { return r.results }

// Advance starts the next read, if one is due. The read ends with ctx.
func (r *Runner) Advance(ctx context.Context) error {
	if !r.settled && r.state.Position.Commit >= r.from {
		if err := r.choose(ctx); err != nil {
			return err
		}
	}
	j := r.job
	if j == nil || r.abandon != nil || j.exhausted || len(j.windows) >= maxWindows {
		return nil
	}
	r.awaited = &window{Window: signal.Open[tuple.Row](r.state.Unseen)}
	j.windows = append(j.windows, r.awaited)
	req := request{
		notBefore: j.notBefore, backfill: j.next, afresh: j.afresh,
		table: offsets.Table{Schema: j.stored.Schema, Name: j.stored.Name, OID: j.stored.OID},
	}
	req.ctx, r.abandon = context.WithCancel(ctx)
	j.afresh = false
	r.requests <- req
	return nil
}

// Accept takes a result into its window.
func (r *Runner) Accept(ctx context.Context, result Result) error {
	j, w, c := r.job, r.awaited, result.chunk
	r.abandon()
	r.abandon, r.awaited = nil, nil
	switch {
	case w == nil || ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(result.err, errGaveWay):
		r.log.Info("a backfill gave way to a statement that was waiting for its table", "table", j.stored.String())
		r.rewind()
		return nil
	case result.err != nil:
		if j.faults++; j.faults > maxFaults || (!fault.Transient(result.err) && !errors.Is(result.err, errAltered)) {
			return r.conclude(ctx, j.stored, j.backfill, result.err)
		}
		r.log.Warn("reading a chunk again", "table", j.stored.String(), "signal", j.backfill.Signal, "error", result.err)
		r.rewind()
		return nil
	}
	failpoint.ChunkRead.Reach()
	j.faults, w.chunk = 0, c
	if xid, ok := w.Fill(c.snapshot.Sees, uint64(c.closesAt)); !ok {
		// The windows before it are sound. This happens now and then under load, and lasts while a standby is absent.
		const patience, remind = 12, 60
		if j.windows = j.windows[:len(j.windows)-1]; j.setbacks%remind == patience {
			visibility.Warn(r.log, uint64(xid))
		}
		j.backOff()
		return nil
	}
	j.next.Key, j.next.Left, j.exhausted = c.layout.key.String(), c.within, c.last
	if len(c.rows) > 0 {
		j.next.Left.After = c.layout.key.Of(c.rows[len(c.rows)-1])
	}
	if rate := r.cfg.Signals.RowsPerSecond; rate > 0 {
		j.notBefore = time.Now().Add(time.Duration(len(c.rows)) * time.Second / time.Duration(rate))
	}
	return nil
}

// rewind gives up the open windows, and goes back to what is published.
func (r *Runner) rewind() {
	j := r.job
	r.awaited, j.windows, j.next, j.exhausted, j.afresh = nil, nil, *j.backfill, false, true
	j.backOff()
}

func (j *job) backOff() {
	j.notBefore = time.Now().Add(min(time.Millisecond<<min(j.setbacks, 10), time.Second))
	j.setbacks++
}

// Changed tells the open windows of a streamed change. Whole says that all of the new row was published.
func (r *Runner) Changed(table *catalog.Table, before, after tuple.Row, whole bool) {
	if r.job == nil || r.job.stored.OID != table.OID {
		return
	}
	surrogate := r.job.backfill.Surrogate
	columns := identity(table, surrogate)
	r.identity = r.identity[:0]
	if after != nil {
		r.identity = appendIdentity(r.identity, after, columns)
	}
	split := len(r.identity)
	if before != nil {
		r.identity = appendIdentity(r.identity, before, columns)
	}
	now, was := r.identity[:split], r.identity[split:]
	for _, w := range r.job.windows {
		if w.streamed != nil && !alike(w.streamed, table, surrogate) {
			w.Spoil()
		}
		if w.streamed = table; before != nil && !slices.Equal(was, now) {
			w.Supersede(was)
		}
		if whole {
			w.Supersede(now)
		} else if after != nil {
			w.Amend(now, after.Clone(), after.Size())
		}
	}
}

// Truncated tells the open windows that a table was truncated.
func (r *Runner) Truncated(oid uint32) {
	if r.job != nil && r.job.stored.OID == oid {
		for _, w := range r.job.windows {
			w.Spoil()
		}
	}
}

// Publish emits the chunks that are due. The stream must stand between two transactions.
func (r *Runner) Publish(ctx context.Context) error {
	for r.job != nil && len(r.job.windows) > 0 && r.job.windows[0].chunk != nil {
		j, w := r.job, r.job.windows[0]
		if w.Spoilt() || (w.streamed != nil && !alike(w.streamed, w.chunk.layout.source, j.backfill.Surrogate)) {
			r.rewind()
			return nil
		}
		if !w.Closes(uint64(r.state.Position.Commit)) {
			return nil
		}
		err := r.publish(ctx, j, w)
		switch {
		case ctx.Err() != nil || (err != nil && fault.Transient(err)):
			return errors.Join(ctx.Err(), err)
		case err != nil || w.chunk.last:
			return r.conclude(ctx, j.stored, j.backfill, err)
		}
		w.chunk.release()
		j.windows, j.setbacks = slices.Delete(j.windows, 0, 1), 0
		if err := r.notifyProgress(ctx, j); err != nil {
			return err
		}
	}
	return nil
}

func (r *Runner) publish(ctx context.Context, j *job, w *window) error {
	c, b := w.chunk, j.backfill
	if j.table == nil || j.table.Table != c.layout.source {
		var err error
		if j.table, err = r.emitter.Table(ctx, c.layout.source); err != nil {
			return err
		}
	}
	now := time.Now()
	event := plan.Event{Op: envelope.OpRead, Marker: plan.Incremental, Version: r.state.Snapshot(c.closesAt, c.restart), Time: now, Now: now}
	if event.Version.Compare(*b.Since) < 0 {
		b.Since = new(event.Version)
	}
	if b.Key, b.Left = c.layout.key.String(), c.within; c.within.After == nil {
		b.Rows, b.Total = 0, max(b.Total, c.total)
	}
	if j.meter == nil {
		j.meter = progress.Start(r.log, "backfill", j.stored.String(), b.Rows, b.Total)
	}
	if err := r.emitter.Announce(j.table, event.Version); err != nil {
		return err
	}

	// Progress is by the row, so that a chunk need not fit in one Kafka transaction.
	done := 0
	record := func() {
		if done > 0 {
			b.Left.After = c.layout.key.Of(c.rows[done-1])
		}
		r.state.Touch(j.stored)
	}
	defer record()
	columns := identity(c.layout.source, b.Surrogate)
	for _, row := range c.rows {
		if r.emitter.Full() {
			record()
			if err := r.emitter.Ship(ctx); err != nil {
				return err
			}
		}
		r.identity = appendIdentity(r.identity[:0], row, columns)
		if amendments, kept := w.Row(r.identity); kept {
			event.After = row
			for _, newer := range amendments {
				newer.Complete(event.After)
				event.After = newer
			}
			if _, err := r.emitter.Row(ctx, j.table, &event, nil); err != nil {
				return err
			}
		}
		done++
		b.Rows++
	}
	failpoint.ChunkPublished.Reach()
	j.meter.Add(int64(done))
	return nil
}
