package session

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/connector/internal/publish"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/offsets"
)

// endsPerSecond is how many topics' ends are stored each second, so that no commit grows with the number of tables.
const endsPerSecond = 32

// The subjects of a table's warnings about its topics.
const (
	topicWarning = "topic"
	keysWarning  = "moved keys"
)

// topicMemory is what one session tells the next about Kafka.
type topicMemory struct {
	// ledger is that of the last session that has committed.
	ledger *publish.Ledger
	// ceiling is the highest version that is known to have been published, by this process or before it.
	ceiling envelope.Version
	// loaded is the status of the offset that the latest session found, and tracked is set if it found any topic's state.
	loaded  offsets.Status
	tracked bool
	// setBack is set once Kafka is known to have lost offsets.
	setBack bool
}

// resumeTopics finds the topics that have lost records. The losses are stored, and so last until they are repaired.
func (s *session) resumeTopics(ctx context.Context) error {
	topics, memory, stored := s.publisher.Topics, &s.memory.topics, s.state.Topics()
	memory.loaded, memory.tracked, memory.setBack = s.state.Status, len(stored) > 0, false
	if err := topics.Resume(ctx, stored, memory.ledger); err != nil {
		return err
	}
	ledger := topics.Ledger
	s.batch.OnCommit(func() { memory.ledger = ledger })
	if s.cfg.Snapshot.Mode == config.SnapshotInitialOnly {
		// Its one snapshot is either over, or starts from the beginning.
		for _, topic := range ledger.States() {
			ledger.Settle(topic.Name)
		}
	}
	return nil
}

// storeTopics adds to the state what has changed about the topics, and the ends of up to maxEnds of them.
func (s *session) storeTopics(maxEnds int) error {
	if ceiling := s.state.Ceiling(); ceiling.Compare(s.memory.topics.ceiling) > 0 {
		s.memory.topics.ceiling = ceiling
	}
	if s.publisher.Topics.Ledger.Store(s.state, maxEnds) {
		return s.warnOfTopics()
	}
	return nil
}

// drainAndStoreEnds waits for the last batch of a session, and then stores where that batch left the topics.
func (s *session) drainAndStoreEnds(ctx context.Context) error {
	if err := s.publisher.Drain(ctx); err != nil || s.state.Status != offsets.Running {
		return err
	}
	if err := s.storeTopics(math.MaxInt); err != nil || !s.state.Touched() {
		return err
	}
	return s.commitNow(ctx)
}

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
	var forbidden []string
	for _, topic := range s.publisher.Topics.Ledger.States() {
		if topic.Loss == "" {
			continue
		}
		if repaired, err := s.repairTopic(ctx, topic, sources[topic.Name]); err != nil {
			return err
		} else if !repaired {
			forbidden = append(forbidden, fmt.Sprintf("topic %s %s", topic.Name, topic.Loss))
		}
	}
	if len(forbidden) > 0 {
		return s.unrepairedError(forbidden)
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
		allowed, _ := s.cfg.ReadsUnasked(table.Schema, table.Name) // The start would have failed on an error.
		return table.Shape == "" || !allowed
	})
	return s.publisher.Topics.Expect(ctx, missing)
}

// repairTopic has the tables that feed a topic read again. It reports false if the user's settings forbid that.
func (s *session) repairTopic(ctx context.Context, topic offsets.TopicState, tables []*offsets.Table) (bool, error) {
	var allowed []*offsets.Table
	for _, table := range tables {
		reads, err := s.cfg.ReadsUnasked(table.Schema, table.Name)
		if err != nil {
			return false, err
		}
		switch {
		case reads || wholeRead(table) != nil:
			allowed = append(allowed, table)
		case topic.Loss == offsets.LossRepartition:
			s.state.Warn(table, keysWarning, offsets.Warning{Text: fmt.Sprintf("topic %s %s, so it may keep deleted rows. "+
				"To clean it, run `walpost snapshot FILE %s`", topic.Name, topic.Loss, table)})
		case topic.Loss == offsets.LossExpired, s.memory.topics.loaded == offsets.Reset:
			// The user has chosen that retention, or has accepted the loss.
		default:
			return false, nil
		}
	}
	cause := fmt.Sprintf("topic %s %s", topic.Name, topic.Loss)
	if len(allowed) > 0 {
		s.log.Warn("a topic lacks records; reading its tables again", "cause", cause, "tables", len(allowed))
	} else if topic.Loss != offsets.LossRepartition && topic.Loss != offsets.LossExpired {
		s.log.Warn("a topic has lost records, which no table is read again for", "cause", cause)
	}
	if err := s.recreateTopic(ctx, topic.Name, tables); err != nil {
		return false, err
	}
	for _, table := range tables {
		restartReads(table)
		s.state.Touch(table)
	}
	for _, table := range allowed {
		if pending := wholeRead(table); pending != nil {
			pending.Floor = true
		} else if err := s.readAgain(ctx, table, "", cause); err != nil {
			return false, err
		}
	}
	s.publisher.Topics.Ledger.Settle(topic.Name)
	return true, nil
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

func (s *session) unrepairedError(losses []string) error {
	const listed = 5
	what := strings.Join(losses[:min(listed, len(losses))], ", and ")
	if len(losses) > listed {
		what += fmt.Sprintf(", and %d more topics lost records", len(losses)-listed)
	}
	obstacle, fix := "snapshot.include.collection.list", "add the tables to that list"
	if s.cfg.Snapshot.Mode == config.SnapshotNoData {
		obstacle, fix = "snapshot.mode=no_data", "run with snapshot.mode=initial until `walpost status` shows no more reads"
	}
	return fmt.Errorf("%s, and %s forbids reading the rows again. To restore the topics, %s; only their tables are read. "+
		"To go on without the lost records, run `walpost offsets FILE reset`", what, obstacle, fix)
}

// warnOfTopics tells `walpost status` of the topics that have unused partitions, or that should be compacted.
func (s *session) warnOfTopics() error {
	warnings := map[string]string{}
	for name, topic := range s.state.Topics() {
		switch {
		case topic.NeedsCompaction:
			warnings[name] = fmt.Sprintf("a broker created topic %s again without compaction, so retention will remove rows. "+
				"Set cleanup.policy=compact on the topic; walpost then sends the rows that are gone", name)
		case topic.Compacted && topic.Partitions > topic.KeyPartitions:
			warnings[name] = fmt.Sprintf("topic %s has %d partitions, and its keys stay on the first %d so that compaction works. "+
				"To use all of them, delete the topic: walpost creates it again with %[2]d partitions and reads the table again",
				name, topic.Partitions, topic.KeyPartitions)
		}
	}
	texts := map[*offsets.Table]string{}
	if len(warnings) > 0 {
		sources, err := s.topicSources()
		if err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(warnings)) {
			for _, table := range sources[name] {
				texts[table] = warnings[name]
			}
		}
	}
	for _, table := range s.captured {
		if s.state.Warn(table, topicWarning, offsets.Warning{Text: texts[table]}) && texts[table] != "" {
			s.emitter.Log(slog.LevelWarn, texts[table], "table", table.String())
		}
	}
	return nil
}
