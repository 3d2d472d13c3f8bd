package session

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/walpost/walpost/connector/internal/wal"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/monitor"
	"github.com/walpost/walpost/offsets"
)

var (
	takingOver = monitor.Wait{Stage: monitor.StageStart, What: "reading the position and preparing the publication and the slot"}
	encoding   = monitor.Wait{Stage: monitor.StageEncode, What: "a change waits for a query on the source, for a topic, or for the schema registry"}
	copying    = monitor.Wait{Stage: monitor.StageSnapshot, What: "the snapshot gets no rows"}
	chunking   = monitor.Wait{Stage: monitor.StageBackfill, What: "an incremental snapshot gets no rows"}
	receiving  = monitor.Wait{Stage: monitor.StageSource, What: "the log has grown, and the walsender sends nothing"}
	committing = monitor.Wait{Stage: monitor.StageKafka, What: "committing a transaction", Timeout: 2 * time.Minute}
)

// report is what the loop keeps for the monitor. It hands that over once a block or a batch, never once a change.
type report struct {
	task *monitor.Task
	// told is the state that the monitor last heard of.
	told monitor.State
	// transactions counts those that have ended in the open batch.
	transactions int64
	// sent is the size of the batch that the publisher has.
	sent atomic.Int64
	// heard is the LSN of the last message of the last block.
	heard offsets.LSN

	// copied counts the rows of each table's running snapshot. The state counts only its finished ranges.
	copied map[string]*copied
	// backfilled is how many rows the backfills had published at the last sample.
	backfilled int64
}

type copied struct {
	of   *offsets.Snapshot
	rows int64
}

// begin tells the monitor that this copy is no standby any more.
func (r *report) begin(ctx context.Context) {
	r.task, r.told = monitor.From(ctx), monitor.Starting
	r.task.Enter(monitor.Starting, "")
	r.task.Main.Begin(takingOver)
	r.task.Leading()
}

// reportWork says what the loop is at. Unless it has progressed, the clock of its last wait runs on.
func (s *session) reportWork(progressed bool) {
	r, state, wait := &s.report, monitor.Streaming, encoding
	if s.snapshotDue {
		state, wait = monitor.Snapshotting, copying
	}
	if progressed {
		r.task.Main.Begin(wait)
	} else {
		r.task.Main.Continue(wait)
	}
	if state != r.told {
		r.told = state
		r.task.Enter(state, "")
		s.reportTables(nil)
	}
	s.reportQueued()
}

func (s *session) reportQueued() {
	s.report.task.SetQueued(s.batch.Bytes() + int(s.report.sent.Load()))
}

// reportBlock notes whether the walsender has come further. It also answers when it has not.
func (s *session) reportBlock(block *wal.Block) {
	last := &block.Messages[len(block.Messages)-1]
	if last.LSN != s.report.heard || last.Kind() != wal.Keepalive {
		s.report.heard = last.LSN
		s.report.task.Input.End()
	}
}

// reportBatch has the batch counted once it is committed. The publisher must be idle, and the state not yet added.
func (s *session) reportBatch() {
	r, task := &s.report, s.report.task
	commit := monitor.Commit{Events: s.emitter.TakeCounts(), Transactions: r.transactions, Bytes: s.batch.Payload()}
	// A session's first commit shows only that Kafka is there, and a snapshot that is stuck commits every second.
	delivers := len(commit.Events) > 0 || (!s.shippedAt.IsZero() && s.state.Position != s.shipped)
	s.reportWork(delivers || !s.snapshotDue || s.unshipped())
	if s.snapshotDue { // Everything else waits for it.
		task.Input.End()
		task.Aside.End()
		s.reportTables(commit.Events)
	}
	var asOf time.Time
	if r.transactions > 0 || s.open {
		asOf = s.canary.reach(s.transaction.Time.Add(s.canary.skew))
	}
	r.transactions = 0
	r.sent.Store(int64(s.batch.Bytes()))

	begun := time.Now()
	task.Output.Begin(committing)
	s.batch.OnCommit(func() {
		r.sent.Store(0)
		commit.Took = time.Since(begun)
		task.Output.End()
		task.Committed(commit)
		if delivers {
			task.Progress()
		}
		if !asOf.IsZero() {
			task.Published(asOf)
		}
	})
}

// reportTables gives the progress of snapshots, of which counts has the latest rows, and returns it.
func (s *session) reportTables(counts []monitor.Count) *monitor.Tables {
	r := &s.report
	for _, count := range counts {
		if c := r.copied[count.Table]; c != nil && count.Op == envelope.OpRead {
			c.rows += count.Events
		}
	}
	tables, running := &monitor.Tables{Captured: len(s.captured), Paused: s.state.Signals.Paused}, map[string]*copied{}
	for table := range s.state.All() {
		if len(table.Snapshots) > 0 {
			name, snapshot := table.String(), table.Snapshots[0]
			c := r.copied[name]
			if c == nil || c.of != snapshot {
				c = &copied{of: snapshot}
			}
			running[name], c.rows = c, max(c.rows, snapshot.Rows)
			tables.Snapshots = append(tables.Snapshots, monitor.Reading{Table: name, Rows: c.rows, Total: snapshot.Total})
		}
		if len(table.Backfills) > 0 {
			backfill := table.Backfills[0]
			tables.Backfills = append(tables.Backfills, monitor.Reading{Table: table.String(), Rows: backfill.Rows, Total: backfill.Total})
		}
	}
	r.copied = running
	r.task.SetTables(tables)
	return tables
}

// reportSample gives what changes too slowly to be worth a look at each batch.
func (s *session) reportSample() {
	r := &s.report
	for _, topic := range s.publisher.Topics.Names() {
		if !strings.HasPrefix(topic, "__walpost-") {
			r.task.UseTopic(topic)
		}
	}
	tables := s.reportTables(nil)
	rows := int64(len(tables.Backfills)) // so that the end of an empty table is progress too
	for _, backfill := range tables.Backfills {
		rows += backfill.Rows
	}
	// A chunk waits for the stream, so while that is catching up the backfill is not to blame.
	if rows != r.backfilled || len(tables.Backfills) == 0 || tables.Paused || s.canary.overdue(r.task.SampleEvery()) {
		r.backfilled = rows
		r.task.Aside.End()
		return
	}
	wait := chunking
	if signals := &s.cfg.Signals; signals.RowsPerSecond > 0 {
		wait.Grace = time.Duration(signals.ChunkSize) * time.Second / time.Duration(signals.RowsPerSecond)
	}
	r.task.Aside.Continue(wait)
}
