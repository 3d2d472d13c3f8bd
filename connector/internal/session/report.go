package session

import (
	"context"
	"sync/atomic"
	"time"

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
