package snapshot

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/walpost/walpost/connector/internal/plan"
	"github.com/walpost/walpost/connector/internal/query"
	"github.com/walpost/walpost/connector/internal/tuple"
	"github.com/walpost/walpost/internal/failpoint"
	"github.com/walpost/walpost/internal/panics"
	"github.com/walpost/walpost/internal/progress"
)

const (
	blockSize = 256 << 10
	// shipEvery is how long rows may wait for a batch to fill.
	shipEvery = time.Second
)

// block is whole lines of one part's COPY.
type block struct {
	lines []byte
	part  int
	// last is set on a part's last block, and rows is then how many the part had.
	last bool
	rows int64
}

// held is the latest row. Its marker depends on whether another follows, so it waits until that is known, and so does
// the progress that would count it as published.
type held struct {
	job  *job
	line []byte
	then []func(context.Context) error
}

// copyTable has the readers copy a table's parts, and publishes their rows as they come.
func (s *Snapshot) copyTable(ctx context.Context, j *job) error {
	if err := s.releaseBefore(ctx, j); err != nil {
		return err
	}
	if s.begun && !s.shipped { // Consumers need not wait for small tables to fill a batch.
		if err := s.ship(ctx); err != nil {
			return err
		}
	}
	selection, err := s.begin(ctx, j)
	if err != nil {
		return err
	}
	meter := progress.Start(s.env.Log, "snapshot", j.stored.String(), j.progress.Rows, j.progress.Total)
	defer meter.Close()

	copying, cancel := context.WithCancel(ctx)
	defer cancel()
	group, copying := errgroup.WithContext(copying)
	blocks := make(chan block, len(s.readers))
	statements := make([]string, len(j.parts))
	for i, p := range j.parts {
		statements[i] = "COPY (" + selection + query.Where(j.source.RowFilter, p.condition) + ") TO STDOUT"
	}
	var next atomic.Int64
	for _, conn := range s.readers {
		group.Go(panics.Guard(func() error {
			for i := int(next.Add(1)) - 1; i < len(statements); i = int(next.Add(1)) - 1 {
				w := &blockWriter{ctx: copying, blocks: blocks, buffers: s.buffers, block: block{part: i}}
				if err := w.copy(conn, statements[i]); err != nil {
					return err
				}
			}
			return nil
		}))
	}
	if err = s.publishAll(ctx, copying, j, blocks, meter); err != nil {
		cancel()
		_ = group.Wait() // They fail because we stop them.
		return err
	}
	return group.Wait()
}

func (s *Snapshot) ship(ctx context.Context) error {
	s.shipped = s.begun
	return s.env.Emitter.Ship(ctx)
}

// releaseBefore finishes the tables before j at once, if it is plain that j has rows.
func (s *Snapshot) releaseBefore(ctx context.Context, j *job) error {
	if s.held.job == nil || j.query != "" || j.source.RowFilter != "" || j.progress.Left != nil {
		return nil
	}
	var rows bool
	if err := s.readers[0].QueryRow(ctx, "SELECT EXISTS (SELECT FROM "+j.sql.From+")", pgx.QueryExecModeExec).Scan(&rows); err != nil || !rows {
		return err
	}
	return s.release(ctx, plan.LastInTable)
}

func (s *Snapshot) begin(ctx context.Context, j *job) (string, error) {
	selection, err := s.selection(ctx, j)
	if err != nil {
		return "", err
	}
	if err := j.split(ctx, s.readers[0]); err != nil {
		return "", err
	}
	if j.progress.Total, err = query.Estimate(ctx, s.readers[0], selection+query.Where(j.source.RowFilter)); err != nil {
		return "", err
	}
	if j.table, err = s.env.Emitter.Table(ctx, j.source); err != nil {
		return "", err
	}
	if j.progress.Since == nil {
		j.progress.Since = new(s.event.Version)
	} else {
		s.env.Log.Info("resuming a table's snapshot", "table", j.stored.String(), "rows", j.progress.Rows)
	}
	s.env.State.Touch(j.stored)
	return selection, errors.Join(s.env.Emitter.Announce(j.table, s.event.Version),
		s.notify(ctx, "IN_PROGRESS", "current_collection_in_progress", j.stored.String(), "data_collections", s.names()))
}

// publishAll returns once every part has ended, or copying has.
func (s *Snapshot) publishAll(ctx, copying context.Context, j *job, blocks <-chan block, meter *progress.Meter) error {
	for open := len(j.parts); open > 0; {
		select {
		case b := <-blocks:
			j.parts[b.part].promised = false
			rows, err := s.publish(ctx, j, b.lines)
			if err == nil && b.last {
				open--
				err = s.afterHeld(ctx, func(ctx context.Context) error { return s.partDone(ctx, j, b.part, b.rows) })
			}
			if err == nil && b.last && s.held.job == j && slices.ContainsFunc(j.parts, func(p part) bool { return p.promised }) {
				err = s.release(ctx, plan.Snapshot)
			}
			if err != nil {
				return err
			}
			meter.Add(rows)
			if cap(b.lines) == blockSize {
				s.buffers <- b.lines[:0]
			}
		case <-s.shipDue:
			meter.Add(0) // A snapshot that is stuck reports too.
			if err := s.ship(ctx); err != nil {
				return err
			}
		case <-copying.Done():
			return ctx.Err()
		}
	}
	return nil
}

// publish adds all but the last of lines to the batch, and holds that one. It returns how many there were.
func (s *Snapshot) publish(ctx context.Context, j *job, lines []byte) (int64, error) {
	if len(lines) == 0 {
		return 0, nil
	}
	s.event.Now = time.Now()
	marker := plan.Snapshot
	if s.held.job != j {
		marker = plan.LastInTable
	}
	if err := s.release(ctx, marker); err != nil {
		return 0, err
	}
	for rows := int64(1); ; rows++ {
		line, rest, _ := bytes.Cut(lines, []byte{'\n'})
		if lines = rest; len(rest) == 0 {
			s.held.job, s.held.line = j, append(s.held.line[:0], line...)
			return rows, nil
		}
		if err := s.publishRow(ctx, j, line, plan.Snapshot); err != nil {
			return 0, err
		}
	}
}

// publishRow takes the marker that a row gets for what follows it, and weighs that against what went before.
func (s *Snapshot) publishRow(ctx context.Context, j *job, line []byte, marker plan.Marker) error {
	switch {
	case marker != plan.Last && !s.begun:
		marker = plan.First
	case marker == plan.Snapshot && !j.begun:
		marker = plan.FirstInTable
	}
	s.begun, j.begun, s.event.Marker = true, true, marker
	if s.env.Emitter.Full() {
		if err := s.ship(ctx); err != nil {
			return err
		}
	}
	var err error
	if s.event.After, err = tuple.FromCopy(s.event.After, line, len(j.source.Columns)); err == nil {
		_, err = s.env.Emitter.Row(ctx, j.table, &s.event, nil)
	}
	if err != nil {
		return j.failed(err)
	}
	return nil
}

// release publishes the held row, if there is one.
func (s *Snapshot) release(ctx context.Context, marker plan.Marker) error {
	h := s.held
	if h.job == nil {
		return nil
	}
	if err := s.publishRow(ctx, h.job, h.line, marker); err != nil {
		return err
	}
	s.held.job, s.held.then = nil, nil
	for _, f := range h.then {
		if err := f(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *Snapshot) afterHeld(ctx context.Context, f func(context.Context) error) error {
	if s.held.job == nil {
		return f(ctx)
	}
	s.held.then = append(s.held.then, f)
	return nil
}

func (s *Snapshot) partDone(ctx context.Context, j *job, index int, rows int64) error {
	failpoint.RangeCopied.Reach()
	j.parts[index].done = true
	j.progress.Rows += rows
	if !slices.ContainsFunc(j.parts, func(p part) bool { return !p.done }) {
		j.parts = nil
		return s.conclude(ctx, j, nil)
	}
	if j.key != nil {
		j.progress.Left = unfinished(j.parts)
	}
	s.env.State.Touch(j.stored)
	return nil
}

// blockWriter gathers the output of one COPY. PostgreSQL sends each line as a message, and each message is one Write.
type blockWriter struct {
	ctx     context.Context
	blocks  chan<- block
	buffers <-chan []byte
	block   block
}

func (w *blockWriter) copy(conn *pgx.Conn, statement string) error {
	tag, err := conn.PgConn().CopyTo(w.ctx, w, statement)
	if err != nil {
		return err
	}
	w.block.last, w.block.rows = true, tag.RowsAffected()
	return w.send()
}

func (w *blockWriter) Write(line []byte) (int, error) {
	if len(w.block.lines) > 0 && len(w.block.lines)+len(line) > blockSize {
		if err := w.send(); err != nil {
			return 0, err
		}
	}
	if w.block.lines == nil {
		select {
		case w.block.lines = <-w.buffers:
		default:
			w.block.lines = make([]byte, 0, blockSize)
		}
	}
	w.block.lines = append(w.block.lines, line...)
	return len(line), nil
}

func (w *blockWriter) send() error {
	select {
	case w.blocks <- w.block:
		w.block.lines = nil
		return nil
	case <-w.ctx.Done():
		return w.ctx.Err()
	}
}
