package session

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/walpost/walpost/connector/internal/visibility"
	"github.com/walpost/walpost/internal/failpoint"
	"github.com/walpost/walpost/offsets"
)

const (
	// idleAdvance is how often a position that moved without any record is stored, so that the slot can follow it.
	idleAdvance = time.Second
	// A batch goes as soon as the one before it is committed, unless the stream is more than behind the source.
	// Then nobody gains from a small batch, and it may wait for up to linger to fill.
	behind = 250 * time.Millisecond
	linger = 100 * time.Millisecond

	// keptUnseen is how many transactions may be stored as unseen before the server is asked about them,
	// and maxUnseen how many may gather between two commits.
	keptUnseen = 64
	maxUnseen  = 8192
)

// loop returns nil when ctx ends, or when a session that is releasing has come to a place for that.
func (s *session) loop(ctx context.Context) error {
	tick := time.NewTicker(idleAdvance)
	defer tick.Stop()
	var heartbeat <-chan time.Time
	if s.cfg.Heartbeat.Interval > 0 && !s.releasing {
		heartbeat = time.Tick(s.cfg.Heartbeat.Interval)
	}
	var sample <-chan time.Time
	if !s.releasing {
		sample = time.Tick(s.sampleEvery())
	}
	lingered := time.NewTimer(linger)
	defer lingered.Stop()

	err := s.firstCommit(ctx)
	var overdue, announced bool
	for err == nil {
		if err = s.attend(ctx); err != nil || (s.releasing && s.between() && !s.snapshotDue && s.replay == nil) {
			break
		}
		if !announced && !s.snapshotDue && !s.releasing {
			announced = true
			s.emitter.Log(slog.LevelInfo, "streaming", "slot", s.cfg.Slot.Name, "from", s.state.Position.String(), "tables", len(s.captured))
			err = s.sample(ctx)
		}
		if err = cmp.Or(err, s.passStamps()); err != nil {
			break
		}
		s.reportWork(true)
		var idle <-chan struct{}
		if overdue || s.unshipped() {
			if wait := linger - time.Since(s.shippedAt); s.transaction.Age > behind && wait > 0 {
				lingered.Reset(wait)
			} else {
				idle = s.publisher.Idle()
			}
		}
		select {
		case block := <-s.stream.Blocks():
			s.reportBlock(block)
			err = s.decode(ctx, block.Messages)
			s.stream.Release(block)
		case <-idle:
			overdue, err = false, s.send(ctx)
		case <-lingered.C:
		case <-tick.C:
			overdue = s.state.Position != s.shipped
			err = cmp.Or(s.storeTopics(endsPerSecond), s.reviewCoverage(ctx), s.forgetSeen(ctx, 0), s.refreshDefinitions(ctx))
		case <-sample:
			err = s.sample(ctx)
		case <-heartbeat:
			err = s.emitter.Heartbeat(ctx)
		case result := <-s.backfills.Results():
			err = s.backfills.Accept(ctx, result)
		case <-s.watcher.changed:
			err = cmp.Or(s.follow(ctx), s.defineNewTables(ctx))
		case record := <-s.signals:
			err = s.signalRecord(ctx, record)
		case s.requests.waiting = <-s.requests.next():
		case <-s.sweeper.Wake(): // attend does the work
		case <-ctx.Done():
			return nil
		}
	}
	if ctx.Err() != nil {
		return nil //nolint:nilerr // It failed because it was stopped.
	}
	return err
}

// firstCommit repairs the topics, and stores the offset, which confirms it. The server record comes after the repair,
// and so tells sinks that the control topic is complete.
func (s *session) firstCommit(ctx context.Context) error {
	for _, step := range []func(context.Context) error{s.repairTopics, s.defineNewTables, s.announceServer, s.ship} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// between reports whether the published stream stands between two transactions.
func (s *session) between() bool {
	return !s.state.Position.InTransaction() && s.state.Inherited == nil
}

// attend does what is due beside the stream. Rows that were read from tables go out only between transactions.
func (s *session) attend(ctx context.Context) error {
	if s.between() {
		if err := s.answerRequest(ctx); err != nil {
			return err
		}
		if s.snapshotDue {
			s.reportWork(true)
		}
		if err := s.snapshotIfDue(ctx); err != nil {
			return err
		}
		if err := s.backfills.Publish(ctx); err != nil {
			return err
		}
	}
	if s.releasing {
		return nil
	}
	if s.between() {
		if err := s.sweeper.Advance(ctx); err != nil {
			return err
		}
	}
	return s.backfills.Advance(ctx)
}

// unshipped reports whether there is more to commit than the position.
func (s *session) unshipped() bool { return !s.batch.Empty() || s.state.Touched() }

// ship hands the batch to the publisher, as soon as that has committed the one before.
func (s *session) ship(ctx context.Context) error {
	s.reportQueued()
	select {
	case <-s.publisher.Idle():
		return s.send(ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// send adds the state to the batch, so that the two commit together. The publisher must have said that it is idle.
func (s *session) send(ctx context.Context) error {
	s.sweeper.Sending()
	// If this fails the longer list is as true, and the batch should still go.
	seenErr := s.forgetSeen(ctx, keptUnseen)
	if err := s.retireCanary(); err != nil {
		return err
	}
	if err := s.storeTopics(0); err != nil {
		return err
	}
	s.reportBatch()
	topic := offsets.Topic(s.cfg.Topics.Prefix)
	s.now = time.Now()
	if err := s.state.Store(func(key, value []byte) { s.batch.Add(topic, key, value, nil, s.now) }); err != nil {
		return err
	}
	s.batch.Confirm, s.shipped, s.shippedAt = s.state.Position.Commit, s.state.Position, s.now
	if s.state.Position.Change != 0 { // After a BEGIN alone there would be no change to pass over.
		s.batch.ReachOnCommit(failpoint.PartCommitted)
	}
	s.publisher.Send(&s.batch)
	return seenErr
}

// forgetSeen drops the unseen transactions that have become visible, if there are more than keep.
func (s *session) forgetSeen(ctx context.Context, keep int) error {
	if len(s.state.Unseen) <= keep || s.conn.IsClosed() {
		return nil
	}
	snapshot, err := visibility.Current(ctx, s.conn)
	if err == nil {
		s.state.Unseen = snapshot.Unseen(s.state.Unseen)
	}
	return err
}
