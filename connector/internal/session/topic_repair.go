package session

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/offsets"
)

// repairTopics sends again what the topics have lost. It runs before the session reads any table.
func (s *session) repairTopics(ctx context.Context) error {
	if s.releasing {
		return nil
	}
	sources, err := s.topicSources()
	if err != nil {
		return err
	}
	if err := s.adoptTopics(ctx, sources); err != nil {
		return err
	}
	if err := s.keepVersionsRising(ctx); err != nil {
		return err
	}
	if err := s.repairControl(ctx); err != nil {
		return err
	}
	for table := range s.state.All() {
		s.state.Warn(table, lossWarning, offsets.Warning{})
	}
	var unrepaired []offsets.TopicState
	for _, topic := range s.publisher.Topics.Ledger.States() {
		if topic.Loss == "" {
			continue
		}
		if table := s.unreadable(topic, sources[topic.Name]); table != nil {
			unrepaired = append(unrepaired, topic)
			s.state.Warn(table, lossWarning, offsets.Warning{Text: s.unrepairedError(topic).Error(), Problem: true})
		} else if err := s.repairTopic(ctx, topic, sources[topic.Name]); err != nil {
			return err
		}
	}
	if len(unrepaired) > 0 {
		return s.unrepairedError(unrepaired...)
	}
	s.publisher.Topics.Repaired()
	return s.warnOfTopics()
}

// adoptTopics enters the captured tables' topics into the ledger, so that the loss of a quiet one is noticed too.
func (s *session) adoptTopics(ctx context.Context, sources map[string][]*offsets.Table) error {
	missing, err := s.publisher.Topics.Adopt(ctx, slices.Collect(maps.Keys(sources)))
	if err != nil || s.memory.topics.tracked {
		return err
	}
	// An earlier release kept no state of topics. But a table whose schema it published did have one.
	missing = slices.DeleteFunc(missing, func(topic string) bool {
		table := sources[topic][0]
		return table.Shape == "" || !s.mayRead(table)
	})
	return s.publisher.Topics.Expect(ctx, missing)
}

// mayRead reports whether the user's settings allow a table to be read without being asked for.
func (s *session) mayRead(table *offsets.Table) bool {
	allowed, err := s.cfg.ReadsUnasked(table.Schema, table.Name)
	return allowed && err == nil // A pattern that fails has stopped the start before.
}

// unreadable returns a table that must be read to repair a topic and may not be, or nil.
func (s *session) unreadable(topic offsets.TopicState, tables []*offsets.Table) *offsets.Table {
	// Moved keys lose no record. Retention is the user's own choice, and a reset accepts any loss.
	if topic.Loss == offsets.LossRepartition || topic.Loss == offsets.LossExpired ||
		s.memory.topics.loaded == offsets.Reset {
		return nil
	}
	for _, table := range tables {
		if !s.mayRead(table) && wholeRead(table) == nil {
			return table
		}
	}
	return nil
}

// repairTopic has the tables that feed a topic read again, as far as the user's settings allow.
func (s *session) repairTopic(ctx context.Context, topic offsets.TopicState, tables []*offsets.Table) error {
	cause := fmt.Sprintf("topic %s %s", topic.Name, topic.Loss)
	if err := s.recreateTopic(ctx, topic.Name, tables); err != nil {
		return err
	}
	reads := 0
	for _, table := range tables {
		restartReads(table)
		s.state.Touch(table)
		switch pending := wholeRead(table); {
		case pending != nil:
			pending.Floor = true
			reads++
		case s.mayRead(table):
			if err := s.readAgain(ctx, table, "", cause); err != nil {
				return err
			}
			reads++
		case topic.Loss == offsets.LossRepartition:
			text := fmt.Sprintf("%s, so it may keep deleted rows. To clean it, run `walpost snapshot FILE %s`", cause, table)
			s.state.Warn(table, keysWarning, offsets.Warning{Text: text})
		}
	}
	if reads > 0 {
		s.log.Warn("a topic is not whole; reading its tables again", "cause", cause, "tables", reads)
	} else if topic.Loss != offsets.LossRepartition && topic.Loss != offsets.LossExpired {
		s.log.Warn("a topic has lost records that are not sent again", "cause", cause)
	}
	s.publisher.Topics.Ledger.Settle(topic.Name)
	return nil
}

// recreateTopic creates or corrects a deleted topic now, while its state still says what the topic was like.
func (s *session) recreateTopic(ctx context.Context, name string, tables []*offsets.Table) error {
	if name == s.cfg.Topics.Transaction && s.cfg.Events.TransactionMetadata {
		_, err := s.publisher.Topics.Transactions(ctx, name)
		return err
	}
	if len(tables) == 0 {
		return nil
	}
	source, err := s.catalog.Current(ctx, s.conn, tables[0].OID)
	if errors.Is(err, catalog.ErrNoTable) {
		return nil
	} else if err != nil {
		return err
	}
	_, err = s.emitter.Table(ctx, source)
	return err
}

// wholeRead returns an unfinished read of all of a table's rows, or nil.
func wholeRead(table *offsets.Table) *offsets.Reading {
	for _, snapshot := range table.Snapshots {
		if snapshot.Query == "" {
			return &snapshot.Reading
		}
	}
	for _, backfill := range table.Backfills {
		if backfill.Filter == "" && backfill.Surrogate == "" {
			return &backfill.Reading
		}
	}
	return nil
}

// restartReads discards the progress of a table's unfinished reads, since their rows may be among the lost records.
func restartReads(table *offsets.Table) {
	for _, reading := range table.Readings() {
		*reading = offsets.Reading{Signal: reading.Signal, Marred: reading.Marred, Floor: reading.Floor}
	}
	for _, snapshot := range table.Snapshots {
		snapshot.Left = nil
	}
	for _, backfill := range table.Backfills {
		backfill.Left = offsets.Range{}
	}
	table.Sweep = nil
}

func (s *session) unrepairedError(topics ...offsets.TopicState) error {
	const listed = 5
	var losses []string
	for _, topic := range topics[:min(listed, len(topics))] {
		losses = append(losses, fmt.Sprintf("topic %s %s", topic.Name, topic.Loss))
	}
	if len(topics) > listed {
		losses = append(losses, fmt.Sprintf("%d more topics lost records", len(topics)-listed))
	}
	what := strings.Join(losses, ", and ")
	obstacle, fix := "snapshot.include.collection.list", "add the tables to that list"
	if s.cfg.Snapshot.Mode == config.SnapshotNoData {
		obstacle, fix = "snapshot.mode=no_data", "run with snapshot.mode=initial until `walpost status` shows no more reads"
	}
	return fmt.Errorf("%s, and %s forbids reading the rows again. To restore the topics, %s; only their tables are read. "+
		"To go on without the lost records, run `walpost offsets FILE reset`", what, obstacle, fix)
}
