package admin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/walpost/walpost/internal/config"
)

// PlanSinkSet prepares to move a sink's positions. A Partition of -1 stands for all that the topic has.
func PlanSinkSet(ctx context.Context, cfg *config.Sink, log *slog.Logger, wanted []SinkPosition) (*Change, error) {
	return withSink(ctx, cfg, log, func(s *sink) (*Change, error) {
		if err := s.awaitStopped(ctx); err != nil {
			return nil, err
		} else if s.table == "" {
			return nil, refuse(ErrBadOffset, "sink %s has not run on this target, so the table for its positions does not exist yet", cfg.Name)
		}
		stored, err := s.positions(ctx)
		if err != nil {
			return nil, err
		}
		var moves []SinkPosition
		for _, position := range wanted {
			checked, err := s.check(ctx, position)
			if err != nil {
				return nil, err
			}
			moves = append(moves, checked...)
		}
		change := &Change{Apply: func(ctx context.Context) error { return moveSink(ctx, cfg, log, moves) }}
		var forward, back bool
		for _, to := range moves {
			from := int64(Beginning)
			if i := slices.IndexFunc(stored, func(p SinkPosition) bool { return p.Topic == to.Topic && p.Partition == to.Partition }); i >= 0 {
				from = stored[i].Offset
			}
			forward, back = forward || to.Offset > from, back || to.Offset < from
			change.step("move sink %s in topic %s, partition %d, from %s to %s", cfg.Name, to.Topic, to.Partition, offsetText(from), offsetText(to.Offset))
		}
		if forward {
			change.note("The records in between are never applied. `walpost verify --repair` mends the tables afterwards.")
		}
		if back {
			change.noteReplay(cfg)
		}
		return change, nil
	})
}

func offsetText(offset int64) string {
	if offset == Beginning {
		return "the beginning"
	}
	return fmt.Sprintf("offset %d", offset)
}

func (c *Change) noteReplay(cfg *config.Sink) {
	appends := cfg.Defaults.Write == config.WriteAppend
	for _, table := range cfg.Tables {
		appends = appends || table.Write == config.WriteAppend
	}
	if appends {
		c.note("Under write.mode=append, records that are read again are added again.")
	} else {
		c.note("Records that are read again change no row that is newer than they are.")
	}
}

// check refuses a position that the sink could not read from, and returns one for each partition that it stands for.
func (s *sink) check(ctx context.Context, p SinkPosition) ([]SinkPosition, error) {
	if reads, err := s.cfg.Reads(p.Topic); err != nil {
		return nil, err
	} else if !reads && p.Topic != s.cfg.TransactionTopic {
		return nil, refuse(ErrBadOffset, "sink %s does not read topic %.249q", s.cfg.Name, p.Topic)
	}
	starts, startsErr := s.admin.ListStartOffsets(ctx, p.Topic)
	ends, endsErr := s.admin.ListEndOffsets(ctx, p.Topic)
	if err := errors.Join(startsErr, endsErr, starts.Error(), ends.Error()); errors.Is(err, kerr.UnknownTopicOrPartition) {
		return nil, refuse(ErrBadOffset, "topic %s does not exist", p.Topic)
	} else if err != nil {
		return nil, fmt.Errorf("listing the offsets of topic %s: %w", p.Topic, err)
	}
	var checked []SinkPosition
	for partition := range int32(len(ends[p.Topic])) {
		if p.Partition != -1 && p.Partition != partition {
			continue
		}
		start, end := starts[p.Topic][partition].Offset, ends[p.Topic][partition].Offset
		if p.Offset != Beginning && (p.Offset < start || p.Offset > end) {
			return nil, refuse(ErrBadOffset, "topic %s, partition %d, goes from offset %d to %d, so %d is not in it", p.Topic, partition, start, end, p.Offset)
		}
		checked = append(checked, SinkPosition{Topic: p.Topic, Partition: partition, Offset: p.Offset})
	}
	if len(checked) == 0 {
		return nil, refuse(ErrBadOffset, "topic %s has partitions 0 to %d, and no partition %d", p.Topic, len(ends[p.Topic])-1, p.Partition)
	}
	return checked, nil
}

// moveSink raises each epoch too, which fences a copy that is frozen and has lost its place in the group.
func moveSink(ctx context.Context, cfg *config.Sink, log *slog.Logger, moves []SinkPosition) error {
	_, err := withSink(ctx, cfg, log, func(s *sink) (any, error) {
		if err := s.awaitStopped(ctx); err != nil {
			return nil, err
		}
		var topics []string
		for _, to := range moves {
			topics = append(topics, to.Topic)
		}
		cluster, err := s.admin.Metadata(ctx, topics...)
		if err != nil {
			return nil, fmt.Errorf("describing the topics: %w", err)
		}
		batch := &pgx.Batch{}
		for _, to := range moves {
			var topicID string
			if id := cluster.Topics[to.Topic].ID; id != (kadm.TopicID{}) {
				topicID = id.String()
			}
			batch.Queue(s.moveSQL(), cfg.Name, to.Topic, to.Partition, to.Offset, topicID)
		}
		return nil, s.conn.SendBatch(ctx, batch).Close()
	})
	return err
}

// moveSQL returns the statement that sets a position. It keeps what the sink knows of the records that it has read,
// so that the sink still notices a topic that has lost some, and notes any records that the move skips.
func (s *sink) moveSQL() string {
	if s.format == 1 {
		return `INSERT INTO ` + s.table + ` AS p (sink, topic, partition, next_offset, topic_id)
			VALUES ($1, $2, $3, $4, $5)
			ON CONFLICT (sink, topic, partition) DO UPDATE
			SET next_offset = $4, topic_id = $5, epoch = p.epoch + 1, complete_at = now()`
	}
	return `INSERT INTO ` + s.table + ` AS p (sink, topic, partition, next_offset, topic_id, skipped)
		VALUES ($1, $2, $3, $4::int8, $5, $4 > 0)
		ON CONFLICT (sink, topic, partition) DO UPDATE SET next_offset = $4, epoch = p.epoch + 1,
			skipped = p.skipped OR $4 > p.reached,
			complete_at = CASE WHEN $4 > p.reached THEN now() ELSE p.complete_at END`
}

// PlanSinkReset prepares to have a sink read all its topics from their beginning.
func PlanSinkReset(ctx context.Context, cfg *config.Sink, log *slog.Logger) (*Change, error) {
	return withSink(ctx, cfg, log, func(s *sink) (*Change, error) {
		if err := s.awaitStopped(ctx); err != nil {
			return nil, err
		}
		stored, err := s.positions(ctx)
		change := &Change{Apply: func(ctx context.Context) error { return resetSink(ctx, cfg, log) }}
		change.step("discard the positions of sink %s (%d) and those of group %s, so that it reads its topics from the beginning", cfg.Name, len(stored), cfg.Group)
		change.noteReplay(cfg)
		return change, err
	})
}

func resetSink(ctx context.Context, cfg *config.Sink, log *slog.Logger) error {
	_, err := withSink(ctx, cfg, log, func(s *sink) (any, error) {
		if err := s.awaitStopped(ctx); err != nil {
			return nil, err
		}
		// The group's offsets count only where a JDBC sink left them; otherwise they just inform lag tools.
		if _, err := s.admin.DeleteGroup(ctx, cfg.Group); err != nil && !errors.Is(err, kerr.GroupIDNotFound) && cfg.Inherit {
			return nil, fmt.Errorf("deleting group %s, whose offsets the sink would go on from: %w", cfg.Group, err)
		}
		if s.table == "" {
			return nil, nil
		}
		reset := "UPDATE " + s.table + " SET next_offset = -1, epoch = epoch + 1" // See moveSQL for why the rows stay.
		if s.format == 1 {
			reset = "DELETE FROM " + s.table
		}
		_, err := s.conn.Exec(ctx, reset+" WHERE sink = $1", cfg.Name)
		return nil, err
	})
	return err
}
