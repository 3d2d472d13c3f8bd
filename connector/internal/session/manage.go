package session

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/offsets"
)

// briefly is how long a command waits for a connector that may be just stopping.
const briefly = 3 * time.Second

// manage runs a command as the leader. It refuses if there is one already.
func manage(ctx context.Context, s *session, command func() error) error {
	defer s.close()
	if err := s.connect(ctx); err != nil {
		return err
	}
	if err := s.lead(ctx, briefly); err != nil {
		return err
	}
	return command()
}

// commitNow returns once the batch and the state are committed.
func (s *session) commitNow(ctx context.Context) error {
	if err := s.ship(ctx); err != nil {
		return err
	}
	return s.publisher.Drain(ctx)
}

// Release publishes the rest of any transaction or snapshot that is half sent, and stores an offset for Debezium
// at that boundary, which it returns.
func Release(ctx context.Context, cfg *config.Source, log *slog.Logger) (offsets.LSN, error) {
	s := &session{cfg: cfg, log: log, memory: &Memory{}, releasing: true}
	var at offsets.LSN
	err := manage(ctx, s, func() error {
		switch {
		case s.state.Status == offsets.Released:
			return errors.New("the position has been released already, and Kafka Connect's offset counts")
		case !s.hasPosition() || s.replication == nil:
			return fmt.Errorf("connector %s has no position in a slot to release", cfg.Name)
		}
		topic, err := s.publisher.Topics.Existing(ctx, cfg.Topics.ConnectOffsets[0])
		if errors.Is(err, kerr.UnknownTopicOrPartition) {
			return fmt.Errorf("topic %s does not exist. Give the worker's offset.storage.topic with --worker-config or --set, "+
				"and start the worker once so that it creates the topic", cfg.Topics.ConnectOffsets[0])
		} else if err != nil {
			return err
		}
		if err := s.start(ctx); err != nil {
			return err
		}
		return s.supervise(ctx, func(ctx context.Context) error {
			err := s.release(ctx, topic.Name)
			at = s.state.Position.Commit
			return err
		})
	})
	return at, err
}

func (s *session) release(ctx context.Context, topic string) error {
	// A worker may read aborted records of its offsets topic, so the offset must be true before it is written.
	if err := errors.Join(s.loop(ctx), ctx.Err()); err != nil {
		return err
	}
	if err := s.commitNow(ctx); err != nil {
		return err
	}
	for _, table := range s.state.Tables() {
		if len(table.Backfills) > 0 {
			s.log.Warn("Debezium will not go on with an unfinished backfill; send its signal again", "table", table.String())
		}
	}
	if s.state.Base > 0 {
		s.log.Warn("since a move to another cluster, walpost's versions are above its LSNs; walpost's sink will take Debezium's events for old ones")
	}
	for name, topic := range s.state.Topics() {
		if topic.Compacted && topic.Partitions > topic.KeyPartitions && !strings.HasPrefix(name, "__walpost-") {
			s.log.Warn("Debezium will spread keys over the partitions that were added, "+
				"and compaction then keeps their old records", "topic", name)
		}
	}
	if err := handSignalsBack(ctx, &s.cfg.Signals, s.log, s.state.Signals.Next); err != nil {
		s.log.Warn("Debezium may act again on signals in the signal topic", "error", err)
	}
	now := time.Now()
	s.batch.Add(topic, offsets.ConnectKey(s.cfg.Name, s.cfg.Topics.Prefix), offsets.ConnectValue(s.state.Position.Commit, now), nil, now)
	s.state.Status = offsets.Released
	return s.commitNow(ctx)
}

// Reset discards the position and all progress, so that the next start is a first one. With drop it also drops the slot.
func Reset(ctx context.Context, cfg *config.Source, log *slog.Logger, drop bool) error {
	s := &session{cfg: cfg, log: log, memory: &Memory{}}
	return manage(ctx, s, func() error {
		// What keeps versions rising stays, and so does the place in the signal topic.
		o := s.state.Offset
		s.state.Offset = offsets.Offset{Status: offsets.Reset, SystemID: o.SystemID, Timeline: o.Timeline, Previous: o.Previous, Base: o.Base}
		s.state.Signals = offsets.Signals{Next: s.state.Signals.Next}
		s.state.TouchSignals()
		for table := range s.state.All() {
			*table = offsets.Table{Schema: table.Schema, Name: table.Name}
			s.state.Touch(table)
		}
		err := s.supervise(ctx, s.commitNow)
		if err != nil || !drop || s.replication == nil {
			return err
		}
		slot, err := s.findSlot(ctx)
		if slot == nil {
			return err
		}
		return s.replication.DropSlot(ctx, slot.Name)
	})
}

// Seek stores a position that the user chose, in the log that the server writes now. Whether the slot can serve it
// is left to the next start.
func Seek(ctx context.Context, cfg *config.Source, log *slog.Logger, to offsets.Position, inherited *offsets.Inherited) error {
	s := &session{cfg: cfg, log: log, memory: &Memory{}}
	return manage(ctx, s, func() error {
		if s.replication == nil {
			return errors.New("under snapshot.mode=initial_only there is no stream to have a position in")
		}
		system, err := s.replication.Identify(ctx)
		if err != nil {
			return err
		}
		s.watcher.keeper.Resume()
		tables, err := s.watcher.first(ctx, s.conn)
		if err != nil {
			return err
		}
		// An upgrade or a move gives the tables new OIDs, for which the next start would read them again.
		o := &s.state.Offset
		otherCluster := o.SystemID != system.ID
		for _, t := range tables {
			if o.Status != offsets.Running || s.state.Table(t.Schema, t.Name).OID != 0 && (otherCluster || o.Database != cfg.Database.Name) {
				s.know(t)
			}
		}
		for table := range s.state.All() {
			for _, backfill := range table.Backfills {
				backfill.From = 0
				s.state.Touch(table)
			}
		}
		switch otherLog := otherCluster || o.Timeline != system.Timeline; {
		case otherLog || o.Status != offsets.Running || to.Commit < o.Position.Commit:
			o.Restart(to.Commit, otherLog && o.SystemID != "")
		case to.Commit > o.Position.Commit:
			o.Previous = max(o.Previous, to.Commit) // A transaction that is left half sent must not share its versions with the next.
		}
		if to.Commit != o.Position.Commit {
			o.Withheld = nil
		}
		o.Position, o.Inherited = to, inherited
		o.Last, o.Gap = offsets.Commit{}, "" // What the user skipped must not look like another history.
		o.Slot, o.Database, o.SystemID, o.Timeline = cfg.Slot.Name, cfg.Database.Name, system.ID, system.Timeline
		return s.supervise(ctx, s.commitNow)
	})
}
