package snapshot

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/walpost/walpost/connector/internal/plan"
	"github.com/walpost/walpost/connector/internal/query"
	"github.com/walpost/walpost/internal/giveway"
	"github.com/walpost/walpost/internal/panics"
	"github.com/walpost/walpost/internal/progress"
)

// copyTable publishes a table's rows, and releases the table's lock whenever a statement waits for it. If the table
// cannot be read on under this snapshot, copyTable leaves the rest to the next.
func (s *Snapshot) copyTable(ctx context.Context, j *job) error {
	defer j.closeMeter()
	for {
		err := s.copyLocked(ctx, j)
		if errors.Is(err, errAltered) || errors.Is(err, errLocked) || errors.Is(err, errGaveWay) {
			return s.postpone(ctx, j, err)
		}
		if err != nil || j.unread == 0 {
			return err
		}
		s.env.Log.Info("the snapshot gave way to a statement that was waiting for its table", "table", j.stored.String())
	}
}

// copyLocked locks the table, and copies parts until all are read or a statement waits for the lock.
func (s *Snapshot) copyLocked(ctx context.Context, j *job) error {
	reading, cancel := context.WithCancel(ctx)
	defer cancel()
	watch := s.watcher.Watch(ctx, giveway.Read{
		PIDs: s.pids, Timeout: giveway.Timeout(j.progress.Losses), Resumable: s.resumable(j),
		Abort: func() {
			cancel()
			for _, socket := range s.sockets {
				socket.Close() // A reader that is between two statements does not heed its context.
			}
		},
	})
	err := s.lockAndCopy(ctx, reading, j, watch.Asked())
	outcome := watch.End()
	// Without a stream, the tables of another snapshot would be as of another moment for good.
	s.spent = s.spent || outcome.Aborted || outcome.TransactionAwaited && s.env.Streaming
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil && !outcome.Aborted:
		return err
	case err == nil && j.unread == 0:
		return nil
	case outcome.Aborted && s.publishErr == nil, outcome.TransactionAwaited && s.resumable(j):
		return errGaveWay
	default:
		return err
	}
}

// resumable reports whether another snapshot can go on with a table where this one stops.
func (s *Snapshot) resumable(j *job) bool { return j.key != nil && s.env.Streaming }

// lockAndCopy queries the source under reading, which ends if the read is aborted, and publishes under ctx.
func (s *Snapshot) lockAndCopy(ctx, reading context.Context, j *job, asked <-chan struct{}) error {
	if err := s.lock(ctx, reading, j); err != nil {
		return err
	}
	if j.obstacle != nil {
		return j.obstacle
	}
	selection, err := s.selection(reading, j)
	if err != nil {
		return err
	}
	if j.table == nil {
		if err := s.begin(ctx, reading, j, selection); err != nil {
			return err
		}
	}
	var tasks []task
	for i, p := range j.parts {
		if !p.read {
			tasks = append(tasks, task{i, selection + query.Where(j.source.RowFilter, p.condition)})
		}
	}
	conns, err := s.lockMore(reading, j, len(tasks))
	if err != nil {
		return err
	}
	s.spent = s.spent || j.spooled
	return s.copyParts(ctx, reading, j, conns, tasks, asked)
}

// copyParts has each of conns copy tasks, and publishes their rows as they come.
func (s *Snapshot) copyParts(
	ctx, reading context.Context, j *job, conns []*pgx.Conn, tasks []task, asked <-chan struct{},
) error {
	reading, cancel := context.WithCancel(reading)
	defer cancel()
	group, reading := errgroup.WithContext(reading)
	blocks := make(chan block, len(conns))
	var next atomic.Int64
	for _, conn := range conns {
		r := &reader{
			ctx: reading, conn: conn, blocks: blocks, buffers: s.buffers, asked: asked,
			room: max(backlogBytes/len(conns), 2*partBytes),
		}
		group.Go(panics.Guard(func() error {
			if j.spooled {
				return r.spool(tasks[0])
			}
			return r.run(tasks, &next)
		}))
	}
	go func() {
		_ = group.Wait() // The second call returns the error.
		close(blocks)
	}()
	if s.publishErr = s.publishAll(ctx, j, blocks); s.publishErr != nil {
		cancel()
		_ = group.Wait() // They fail because we stop them.
		return s.publishErr
	}
	return group.Wait()
}

// begin plans the reading of a table, and announces the table.
func (s *Snapshot) begin(ctx, reading context.Context, j *job, selection string) error {
	hasRows, err := s.hasRows(reading, j)
	if err != nil {
		return err
	}
	if err := j.split(reading, s.readers[0], s.resumable(j)); err != nil {
		return err
	}
	j.progress.Total, err = query.Estimate(reading, s.readers[0], selection+query.Where(j.source.RowFilter))
	if err != nil {
		return err
	}
	s.publishErr = s.announce(ctx, j, hasRows)
	return s.publishErr
}

// hasRows reports whether it is plain that rows of j will follow the row that is held.
func (s *Snapshot) hasRows(ctx context.Context, j *job) (rows bool, err error) {
	if s.held.job != nil && j.query == "" && j.source.RowFilter == "" && j.progress.Left == nil {
		err = s.readers[0].QueryRow(ctx, "SELECT EXISTS (SELECT FROM "+j.sql.From+")", pgx.QueryExecModeExec).Scan(&rows)
	}
	return rows, err
}

func (s *Snapshot) announce(ctx context.Context, j *job, hasRows bool) (err error) {
	if hasRows { // The tables before can be finished at once.
		if err := s.release(ctx, plan.LastInTable); err != nil {
			return err
		}
	}
	if s.begun && !s.shipped { // Consumers need not wait for small tables to fill a batch.
		if err := s.ship(ctx); err != nil {
			return err
		}
	}
	if j.table, err = s.env.Emitter.Table(ctx, j.source); err != nil {
		return err
	}
	if err := s.noteStart(ctx, j); err != nil {
		return err
	}
	j.meter = progress.Start(s.env.Log, "snapshot", j.stored.String(), j.progress.Rows, j.progress.Total)
	return errors.Join(s.env.Emitter.Announce(j.table, s.event.Version),
		s.notify(ctx, "IN_PROGRESS", "current_collection_in_progress", j.stored.String(), "data_collections", s.names()))
}

// noteStart has the state say that a table is being read.
func (s *Snapshot) noteStart(ctx context.Context, j *job) error {
	if j.progress.Since != nil {
		s.env.Log.Info("resuming a table's snapshot", "table", j.stored.String(), "rows", j.progress.Rows)
		// The finished ranges have the old values then. Starting over instead might never end.
		if j.retyped() {
			if err := s.env.ReadAgain(ctx, j.stored, "", "a column was rewritten during its snapshot"); err != nil {
				return err
			}
		}
	} else {
		j.progress.Since, j.progress.Cut = new(s.event.Version), s.cuts[j.stored]
		if j.query == "" {
			s.env.Emitter.BeginSnapshot(j.table)
		}
	}
	j.progress.Storage = j.storage
	s.env.State.Touch(j.stored)
	return nil
}

// postpone leaves the rest of a table to another snapshot.
func (s *Snapshot) postpone(ctx context.Context, j *job, cause error) error {
	s.env.Log.Info("taking another snapshot", "table", j.stored.String(), "cause", cause)
	if s.held.job == j {
		if err := s.release(ctx, plan.Snapshot); err != nil {
			return err
		}
	}
	switch {
	case s.resumable(j) && j.unread < len(j.parts):
		j.progress.Losses = 0
	case j.table != nil:
		j.progress.Losses++
	}
	s.env.State.Touch(j.stored)
	for _, conn := range s.readers {
		// A reader that was stopped in the middle of a COPY has lost its connection.
		s.spent = s.spent || unlock(ctx, conn) != nil
	}
	return ctx.Err()
}
