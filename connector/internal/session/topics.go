package session

import (
	"context"
	"math"

	"github.com/walpost/walpost/connector/internal/publish"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/offsets"
)

// endsPerSecond is how many topics' ends are stored each second, so that no commit grows with the number of tables.
const endsPerSecond = 32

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
	ledger := s.publisher.Topics.Ledger
	if !ledger.Store(s.state, maxEnds) {
		return nil
	}
	if topic := offsets.Topic(s.cfg.Topics.Prefix); ledger.TakeTrim(topic) {
		s.log.Warn("the offsets topic was trimmed; storing the whole state again", "topic", topic)
		ledger.Store(s.state, 0)
		s.state.TouchAll()
	}
	return s.warnOfTopics()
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
