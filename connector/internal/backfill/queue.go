package backfill

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/internal/monitor"
	"github.com/walpost/walpost/offsets"
)

// ErrStopped is why a backfill that a signal stopped was not done.
var ErrStopped = errors.New("stopped by a signal")

// Add puts a backfill at the end of the queue.
func (r *Runner) Add(table *offsets.Table, backfill offsets.Backfill) {
	r.settled = false
	r.state.Touch(table)
	// One that we asked for ourselves, and have not begun, does what the signal wants.
	if n := len(table.Backfills); n > 0 && backfill.Filter == "" && backfill.Surrogate == "" {
		if last := table.Backfills[n-1]; last.Signal == "" && last.Since == nil {
			last.Signal, last.Floor, last.From = backfill.Signal, last.Floor || backfill.Floor, max(last.From, backfill.From)
			return
		}
	}
	r.each(func(_ *offsets.Table, other *offsets.Backfill) { backfill.Turn = max(backfill.Turn, other.Turn+1) })
	table.Backfills = append(table.Backfills, &backfill)
}

// Repair has the row that meets a condition read. The rows of one table share a backfill until that begins,
// and if they are very many it reads the whole table.
func (r *Runner) Repair(table *offsets.Table, condition string) {
	const signal, maxFilter = offsets.RepairRead, 32 << 10
	at := slices.IndexFunc(table.Backfills, func(b *offsets.Backfill) bool { return b.Signal == signal && b.Since == nil })
	if at < 0 {
		at = len(table.Backfills)
		r.Add(table, offsets.Backfill{Reading: offsets.Reading{Signal: signal}, Filter: condition})
	}
	b := table.Backfills[at]
	if b.Filter != "" && !strings.Contains(b.Filter, condition) {
		b.Filter += " OR " + condition
	}
	if len(b.Filter) > maxFilter || !utf8.ValidString(b.Filter) { // It is stored as JSON.
		b.Filter = ""
	}
	r.state.Touch(table)
}

// Drop ends a table's backfills.
func (r *Runner) Drop(ctx context.Context, table *offsets.Table, cause error) error {
	for _, backfill := range slices.Clone(table.Backfills) {
		if err := r.conclude(ctx, table, backfill, cause); err != nil {
			return err
		}
	}
	return nil
}

// Pause holds back all backfills, or lets them go on.
func (r *Runner) Pause(ctx context.Context, signal string, paused bool) error {
	kind := "RESUMED"
	if paused {
		kind = "PAUSED"
		r.leave()
	}
	r.state.Signals.Paused, r.settled = paused, false
	r.state.TouchSignals()
	r.emitter.Log(slog.LevelInfo, "backfills "+strings.ToLower(kind), "signal", signal)
	if _, first := r.first(); first != nil {
		return r.Notify(ctx, first.Signal, kind, "data_collections", r.names(first.Signal))
	}
	return nil
}

// Idle reports whether a backfill that is added now would start at once.
func (r *Runner) Idle() bool {
	_, first := r.first()
	return first == nil && !r.state.Signals.Paused
}

func (r *Runner) each(f func(*offsets.Table, *offsets.Backfill)) {
	for table := range r.state.All() {
		for _, backfill := range table.Backfills {
			f(table, backfill)
		}
	}
}

func (r *Runner) first() (*offsets.Table, *offsets.Backfill) {
	var (
		table *offsets.Table
		first *offsets.Backfill
	)
	r.each(func(t *offsets.Table, b *offsets.Backfill) {
		if first == nil || b.Turn < first.Turn {
			table, first = t, b
		}
	})
	return table, first
}

// choose takes up the backfill whose turn it is.
func (r *Runner) choose(ctx context.Context) error {
	if r.job != nil || r.state.Signals.Paused {
		r.settled = true
		return nil
	}
	table, backfill := r.first()
	if backfill == nil {
		r.settled = true
		return nil
	}
	r.from = backfill.From
	if r.state.Position.Commit < r.from {
		return nil
	}
	if backfill.Since == nil {
		if backfill.Filter == "" {
			cuts, err := r.emitter.Cuts(ctx, table)
			if err != nil {
				return err
			}
			backfill.Cut = cuts[table]
		}
		// What is streamed from here on may supersede a row, and so must not fall below the floor.
		backfill.Since = new(r.state.ChangeVersion(r.state.Horizon + 1))
		r.state.Touch(table)
	}
	r.job, r.settled = &job{stored: table, backfill: backfill, next: *backfill, afresh: true}, true
	r.log.Info("backfill started", "table", table.String(), "signal", backfill.Signal, "rows_done", backfill.Rows)
	return nil
}

// leave stops work on the running backfill. What is published of it stays so.
func (r *Runner) leave() {
	if r.job == nil {
		return
	}
	if r.job.meter.Close(); r.abandon != nil {
		r.abandon()
	}
	r.job, r.awaited, r.settled = nil, nil, false
}

// conclude takes a backfill out of the queue, as done or, if there is a failure, as given up.
func (r *Runner) conclude(ctx context.Context, table *offsets.Table, b *offsets.Backfill, failure error) error {
	names := r.names(b.Signal)
	if j := r.job; j != nil && j.backfill == b {
		if r.leave(); failure == nil && b.Filter == "" {
			r.emitter.EndRead(j.table, &b.Reading)
		}
	}
	table.Backfills = slices.DeleteFunc(table.Backfills, func(other *offsets.Backfill) bool { return other == b })
	r.state.Touch(table)

	outcome := offsets.Outcome{Signal: b.Signal, Table: table.String(), Rows: b.Rows}
	switch {
	case failure == nil:
		r.emitter.Log(slog.LevelInfo, "backfill finished", "table", outcome.Table, "signal", b.Signal, "rows", b.Rows)
	case errors.Is(failure, ErrStopped):
		outcome.Failure = failure.Error()
		r.emitter.Log(slog.LevelInfo, "backfill stopped", "table", outcome.Table, "signal", b.Signal, "rows", b.Rows)
	default:
		outcome.Failure = failure.Error()
		monitor.From(ctx).CountError(monitor.SnapshotFailed)
		r.emitter.Log(slog.LevelError, "backfill failed", "table", outcome.Table, "signal", b.Signal, "rows", b.Rows, "error", failure)
		if b.Floor || b.Owed() {
			table.OID = 0 // The topic lacks rows, so the table is taken for a new table again.
		}
	}
	more := r.state.Conclude(outcome)

	var err error
	if !errors.Is(failure, ErrStopped) {
		err = r.Notify(ctx, b.Signal, "TABLE_SCAN_COMPLETED", "data_collections", names, "scanned_collection", outcome.Table,
			"total_rows_scanned", digits(b.Rows), "total_rows", digits(b.Rows), "status", status(b, failure))
	}
	switch {
	case more || err != nil:
		return err
	case failure != nil || b.Marred:
		return r.Notify(ctx, b.Signal, "ABORTED", "data_collections", names)
	default:
		return r.Notify(ctx, b.Signal, "COMPLETED")
	}
}

// status is Debezium's word for how a table ended.
func status(b *offsets.Backfill, failure error) string {
	switch {
	case errors.Is(failure, errNoKey):
		return "NO_PRIMARY_KEY"
	case errors.Is(failure, catalog.ErrNoTable):
		return "UNKNOWN_SCHEMA"
	case failure != nil:
		return "SQL_EXCEPTION"
	case b.Left.Through == nil:
		return "EMPTY"
	default:
		return "SUCCEEDED"
	}
}

// Notify sends a notification about the backfills of a signal. Those that no signal asked for go under the id walpost.
func (r *Runner) Notify(ctx context.Context, signal, kind string, details ...string) error {
	return r.emitter.Notify(ctx, "Incremental Snapshot", cmp.Or(signal, "walpost"), kind, details...)
}

// Started sends the notifications for the backfills that a signal has added.
func (r *Runner) Started(ctx context.Context, signal string) error {
	names := r.names(signal)
	return errors.Join(r.Notify(ctx, signal, "STARTED", "data_collections", names),
		r.Notify(ctx, signal, "DATA_COLLECTIONS_RESOLVED", "data_collections", names))
}

func (r *Runner) notifyProgress(ctx context.Context, j *job) error {
	if !r.emitter.Notifies() {
		return nil
	}
	b, size := j.backfill, int64(r.cfg.Signals.ChunkSize)
	total := max(b.Total, b.Rows)
	return r.Notify(ctx, b.Signal, "IN_PROGRESS", "data_collections", r.names(b.Signal), "current_collection_in_progress", j.stored.String(),
		"maximum_key", keyText(b.Left.Through), "last_processed_key", keyText(b.Left.After),
		"chunk_index", digits((b.Rows+size-1)/size), "total_chunks", digits((total+size-1)/size), "total_rows", digits(total))
}

// names lists the tables that a signal still has to do, in their order.
func (r *Runner) names(signal string) string {
	if !r.emitter.Notifies() {
		return ""
	}
	turns := map[int64]string{}
	r.each(func(table *offsets.Table, b *offsets.Backfill) {
		if b.Signal == signal {
			turns[b.Turn] = table.String()
		}
	})
	var names []string
	for _, turn := range slices.Sorted(maps.Keys(turns)) {
		names = append(names, turns[turn])
	}
	return strings.Join(names, ",")
}

func keyText(key offsets.Key) string {
	parts := make([]string, len(key))
	for i, part := range key {
		parts[i] = string(part)
	}
	return strings.Join(parts, ",")
}

func digits(n int64) string { return strconv.FormatInt(n, 10) }
