package snapshot

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/walpost/walpost/connector/internal/plan"
	"github.com/walpost/walpost/connector/internal/tuple"
	"github.com/walpost/walpost/internal/failpoint"
)

// shipEvery is how long rows may wait for a batch to fill.
const shipEvery = time.Second

// held is the latest row. Its marker depends on whether another follows, so it waits until that is known, and so does
// the progress that would count it as published.
type held struct {
	job  *job
	line []byte
	then []func(context.Context) error
}

func (s *Snapshot) ship(ctx context.Context) error {
	s.shipped = s.begun
	return s.env.Emitter.Ship(ctx)
}

// publishAll returns once blocks is closed.
func (s *Snapshot) publishAll(ctx context.Context, j *job, blocks <-chan block) error {
	for {
		var err error
		select {
		case b, open := <-blocks:
			if !open {
				return nil
			}
			err = s.publishBlock(ctx, j, b)
		case <-s.shipDue:
			j.meter.Add(0) // A snapshot that is stuck reports too.
			err = s.ship(ctx)
		}
		if err != nil {
			return err
		}
	}
}

func (s *Snapshot) publishBlock(ctx context.Context, j *job, b block) error {
	j.parts[b.part].promised = false
	rows, err := s.publish(ctx, j, b.lines)
	if err != nil {
		return err
	}
	j.meter.Add(rows)
	if cap(b.lines) == blockSize {
		select {
		case s.buffers <- b.lines[:0]:
		default: // It was in a backlog.
		}
	}
	if !b.last {
		return nil
	}
	j.parts[b.part].read = true
	j.unread--
	err = s.afterHeld(ctx, func(ctx context.Context) error { return s.partDone(ctx, j, b.part, b.rows) })
	if err == nil && s.held.job == j && slices.ContainsFunc(j.parts, func(p part) bool { return p.promised }) {
		return s.release(ctx, plan.Snapshot)
	}
	return err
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
