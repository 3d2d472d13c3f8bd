package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/internal/cluster"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/internal/retry"
)

// storeTimeout bounds one dealing with the topic.
const storeTimeout = 30 * time.Second

// store is the workers' topic. Every worker reads all of it, and so has the same view.
type store struct {
	cfg    *config.Worker
	log    *slog.Logger
	client *kgo.Client
	// changing lets one request of this worker at a time contend with those of the others.
	changing chan struct{}

	mu   sync.Mutex
	view *view
	// next is the offset that the view is complete up to, and moved is closed when that changes.
	next  int64
	moved chan struct{}
	// replaying is set until the view has first caught up.
	replaying bool
	// broken is set once a record cannot be understood. The view stands still from then on.
	broken error
}

func openStore(ctx context.Context, cfg *config.Worker, log *slog.Logger) (*store, error) {
	s := &store{cfg: cfg, log: log, changing: make(chan struct{}, 1), view: newView(), moved: make(chan struct{}), replaying: true}
	var err error
	// The last record is often a transaction's marker, and then nothing else shows that the end is reached.
	s.client, err = s.connect(ctx, kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.FetchMaxBytes(4<<20),
		kgo.AllowIdempotentProduceCancellation())
	if err != nil {
		return nil, err
	}
	if err := s.ensureTopic(ctx); err != nil {
		s.client.Close()
		return nil, fmt.Errorf("topic %s: %w", cfg.Topic(), err)
	}
	s.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{cfg.Topic(): {0: kgo.NewOffset().AtStart()}})
	return s, nil
}

func (s *store) connect(ctx context.Context, opts ...kgo.Opt) (*kgo.Client, error) {
	return kafka.Connect(ctx, s.cfg.Kafka, s.log, append(opts,
		kgo.DefaultProduceTopic(s.cfg.Topic()), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
		kgo.MetadataMinAge(100*time.Millisecond), kgo.UnknownTopicRetries(30))...)
}

// ensureTopic creates the topic if it is missing, and refuses one that would forget connectors.
func (s *store) ensureTopic(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	policy, err := s.cleanupPolicy(ctx)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		// The segments are small, since every start reads the pulses that are not yet compacted.
		_, createErr := cluster.NewCreator(s.client).Create(ctx, cluster.TopicSpec{
			Name: s.cfg.Topic(), Partitions: 1, Replicas: s.cfg.Replicas,
			Settings: map[string]string{"cleanup.policy": "compact"},
			Tuning:   map[string]string{"segment.bytes": strconv.Itoa(4 << 20)},
		})
		if createErr != nil && !errors.Is(createErr, kerr.TopicAlreadyExists) {
			return fmt.Errorf("creating it, with config.storage.replication.factor=%d: %w", s.cfg.Replicas, createErr)
		}
	}
	for backoff := (retry.Backoff{Max: time.Second}); errors.Is(err, kerr.UnknownTopicOrPartition) && backoff.Wait(ctx); {
		policy, err = s.cleanupPolicy(ctx)
	}
	if err == nil && policy != "compact" {
		return fmt.Errorf("its cleanup.policy is %s, so retention would delete connectors; set it to compact", policy)
	}
	return err
}

func (s *store) cleanupPolicy(ctx context.Context) (string, error) {
	settings, err := kafka.DescribeTopic(ctx, s.client, s.cfg.Topic(), "cleanup.policy")
	return settings["cleanup.policy"], err
}

// follow keeps the view up to date until ctx ends.
func (s *store) follow(ctx context.Context) {
	for backoff := (retry.Backoff{}); ; {
		fetches := s.client.PollFetches(ctx)
		if ctx.Err() != nil {
			return
		}
		s.take(fetches)
		if err := fetches.Err(); err == nil {
			backoff.Reset()
		} else {
			s.log.Warn("cannot read the workers' topic", "topic", s.cfg.Topic(), "error", kafka.WithGrant(err))
			backoff.Wait(ctx)
		}
	}
}

func (s *store) take(fetches kgo.Fetches) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for record := range fetches.RecordsAll() {
		if s.broken != nil {
			break
		}
		s.next = record.Offset + 1
		if record.Attrs.IsControl() {
			continue
		}
		// Another machine's clock is believed only about the time before this worker began.
		heard := time.Now()
		if s.replaying && record.Timestamp.Before(heard) {
			heard = record.Timestamp
		}
		if err := s.view.apply(record, heard); errors.Is(err, errNewerFormat) {
			s.broken = fmt.Errorf("cannot use the record at offset %d of topic %s: %w", record.Offset, s.cfg.Topic(), err)
		} else if err != nil {
			s.log.Warn("passing over a record in the workers' topic", "topic", s.cfg.Topic(), "offset", record.Offset, "cause", err)
		}
	}
	close(s.moved)
	s.moved = make(chan struct{})
}

// read calls f with the view, which f must not keep. It returns a channel that is closed when the view next changes.
func (s *store) read(f func(*view)) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	f(s.view)
	return s.moved
}

// wish returns nil if there is no such connector.
func (s *store) wish(name string) *wish {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.view.wishes[name]
}

// catchUp returns once the view has all that any worker had committed when it was called.
func (s *store) catchUp(ctx context.Context) error {
	ends, err := kafka.EndOffsets(ctx, s.client, s.cfg.Topic())
	if err != nil {
		return err
	}
	return s.reach(ctx, ends[0])
}

func (s *store) reach(ctx context.Context, offset int64) error {
	for {
		s.mu.Lock()
		next, moved, broken := s.next, s.moved, s.broken
		s.replaying = s.replaying && next < offset
		s.mu.Unlock()
		if broken != nil || next >= offset {
			return broken
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return fmt.Errorf("reading topic %s: %w", s.cfg.Topic(), ctx.Err())
		}
	}
}

// tell writes records that no other worker contends for, and returns once the view has them.
func (s *store) tell(ctx context.Context, records ...*kgo.Record) error {
	if err := s.client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return fmt.Errorf("writing to topic %s: %w", s.cfg.Topic(), err)
	}
	return s.reach(ctx, records[len(records)-1].Offset+1)
}
