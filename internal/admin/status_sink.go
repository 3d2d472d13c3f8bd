package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/postgres"
)

// SinkStatus is one sink's part of a [Status].
type SinkStatus struct {
	Name string `json:"name"`
	// Copies has the host of each one that runs. It and LagRecords are nil if a server could not be asked.
	Copies     []string   `json:"copies"`
	LagRecords *int64     `json:"lagRecords"`
	Topics     []TopicLag `json:"topics"`
}

// TopicLag is how far a sink is behind in one topic.
type TopicLag struct {
	Topic string `json:"topic"`
	// Records counts offsets, of which Kafka also spends one on the end of each transaction.
	Records int64 `json:"lagRecords"`
	// Seconds is the longest that one of them can have been waiting. It is nil if the sink has yet to read the topic.
	Seconds *float64 `json:"lagSeconds"`
}

func (s *sink) survey(ctx context.Context, status *SinkStatus) (err error) {
	if status.Copies, err = s.members(ctx); err != nil {
		return err
	}
	topics, err := s.topics(ctx)
	if err != nil || len(topics) == 0 {
		if err == nil {
			status.LagRecords = new(int64)
		}
		return err
	}
	// The ends come first, so that a sink that keeps up shows no lag for the time that asking takes.
	starts, startsErr := s.admin.ListStartOffsets(ctx, topics...)
	ends, endsErr := s.admin.ListCommittedOffsets(ctx, topics...)
	if err := errors.Join(startsErr, endsErr, starts.Error(), ends.Error()); err != nil {
		return fmt.Errorf("listing the offsets of the topics of sink %s: %w", s.cfg.Name, err)
	}
	positions, err := s.positions(ctx)
	if err != nil {
		return err
	}
	stored := map[envelope.Position]SinkPosition{}
	for _, p := range positions {
		stored[envelope.Position{Topic: p.Topic, Partition: p.Partition}] = p
	}
	status.LagRecords = new(int64)
	for _, topic := range topics {
		lag, age, known := TopicLag{Topic: topic}, time.Duration(0), true
		for partition, end := range ends[topic] {
			p, ok := stored[envelope.Position{Topic: topic, Partition: partition}]
			if behind := end.Offset - max(p.Offset, starts[topic][partition].Offset); behind > 0 {
				lag.Records, age, known = lag.Records+behind, max(age, p.age), known && ok && p.Offset != Beginning
			}
		}
		if known {
			lag.Seconds = seconds(age)
		}
		status.Topics = append(status.Topics, lag)
		*status.LagRecords += lag.Records
	}
	return s.rebuilds(ctx, topics)
}

// rebuilds returns an error that names the topics whose targets may lack changes until they have been read again.
func (s *sink) rebuilds(ctx context.Context, topics []string) error {
	if s.format < 2 {
		return nil
	}
	rows, _ := s.conn.Query(ctx, `
		SELECT format('sink %s waits for the table of topic %s to be read again: %s', sink, topic, cause)
			|| coalesce('. ' || nullif(advice, ''), '')
		FROM `+postgres.Identifier(s.cfg.Bookkeeping, "rebuilds")+`
		WHERE sink = $1 AND topic = ANY ($2)
			AND topic IN (SELECT topic FROM `+postgres.Identifier(s.cfg.Bookkeeping, "tables")+` WHERE sink = $1)
		ORDER BY topic COLLATE "C"`, s.cfg.Name, topics)
	problems, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return fmt.Errorf("reading the rebuilds of sink %s: %w", s.cfg.Name, err)
	}
	if len(problems) > 0 {
		return errors.New(strings.Join(problems, "\n"))
	}
	return nil
}

// topics returns those that the sink reads.
func (s *sink) topics(ctx context.Context) ([]string, error) {
	all, err := s.admin.ListTopics(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing the topics: %w", err)
	}
	var topics []string
	for _, topic := range slices.Sorted(maps.Keys(all)) {
		if reads, err := s.cfg.Reads(topic); err != nil {
			return nil, err
		} else if reads || topic == s.cfg.TransactionTopic {
			topics = append(topics, topic)
		}
	}
	return topics, nil
}
