// Package pgsink keeps PostgreSQL tables equal to the tables whose changes are in Kafka, or keeps their history.
//
// Each batch is one transaction on the target. It moves the stored positions, compare-and-set; reads the
// versions of the batch's keys; reduces the events of each key against that; and writes what is left, set-wise.
package pgsink

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/consumer"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/internal/registry"
	"github.com/walpost/walpost/internal/retry"
)

// errResume asks for a new session, which reads on from the stored positions.
var errResume = errors.New("the sink must read its positions again")

// largestDeadLetter is the size of the largest record that a connector writes.
const largestDeadLetter = 96 << 20

// Run runs one sink until ctx ends, and then returns nil. Programs run it as `walpost sink`:
// its settings are not part of the public API.
func Run(ctx context.Context, cfg *config.Sink, log *slog.Logger) error {
	log = log.With("sink", cfg.Name)
	w, stop := startWatch(ctx, cfg, log)
	defer stop()
	policy := retry.Policy{
		Max: cfg.Retry.Max, MaxWait: cfg.Retry.MaxWait, Transient: transient, Progress: w.task.ProgressCount,
	}
	return policy.Run(ctx, log, func(ctx context.Context, up func()) error {
		const longestPause = time.Second
		for backoff := (retry.Backoff{Max: longestPause}); ; backoff.Wait(ctx) {
			if err := w.session(ctx, func() error { return runSession(ctx, cfg, log, w, up) }); !errors.Is(err, errResume) {
				return err
			}
		}
	})
}

func transient(err error) bool {
	readOnly := postgres.Code(err) == postgres.ReadOnlySQLTransaction // It has become a standby, and the address may yet follow the primary.
	return errors.Is(err, errFenced) || targetChanged(err) || readOnly ||
		postgres.Transient(err) || kafka.Transient(err)
}

// session is the sink for as long as its connection to the target lasts.
type session struct {
	cfg       *config.Sink
	log       *slog.Logger
	db        *database
	books     books
	positions *positions
	dead      *deadLetters
	watch     *watch
	source    *consumer.Kafka
	origins   origins
	recovery  recovery

	tables map[tableName]*table
	floors floors
	// stopped has the first event of each partition that the target's table does not fit.
	stopped   map[partition]stop
	nextCheck time.Time
	reviews   absentReviews
}

func newSession(cfg *config.Sink, log *slog.Logger) *session {
	return &session{
		cfg: cfg, log: log, books: newBooks(cfg), origins: newOrigins(), recovery: newRecovery(),
		tables: map[tableName]*table{}, floors: floors{}, stopped: map[partition]stop{},
	}
}

func runSession(ctx context.Context, cfg *config.Sink, log *slog.Logger, w *watch, up func()) error {
	db, err := connect(ctx, cfg)
	if err != nil {
		return err
	}
	defer postgres.Close(db.conn)
	client, err := kafka.Connect(ctx, cfg.Kafka, log, kgo.ProducerBatchMaxBytes(largestDeadLetter))
	if err != nil {
		return err
	}
	defer client.Close()

	s := newSession(cfg, log)
	s.watch, s.db = w, db
	s.positions, s.dead = newPositions(cfg, s.books, client, log), &deadLetters{cfg: cfg, client: client, log: log}
	if err := s.openTarget(ctx); err != nil {
		return err
	}
	if err := s.positions.awaitConnect(ctx); err != nil {
		return err
	}
	if s.source, err = s.openSource(ctx); err != nil {
		return err
	}
	defer s.source.Close()
	defer postgres.Close(db.conn) // first, so that an open transaction does not keep the next owner waiting

	up()
	log.Info("sink started", "group", cfg.Group)
	err = consumer.Runner{Source: w.follow(s, s.source)}.Batches(ctx, s.process)
	switch {
	case errors.Is(err, consumer.ErrIncomplete):
		return s.explainIncomplete(ctx, err)
	case errors.Is(err, consumer.ErrPositionLost):
		log.Warn("claiming the partitions again", "cause", err)
		return errResume
	}
	return err
}

// openTarget brings the sink's own tables up to date, and finds the targets that are no longer as those remember them.
func (s *session) openTarget(ctx context.Context) error {
	if err := s.awaitRestore(ctx, s.watch.hasRun()); err != nil {
		return err
	}
	if err := s.refuseSourceEarly(ctx); err != nil {
		return err
	}
	if err := s.books.open(ctx, s.db.conn); err != nil {
		return err
	}
	return s.reviewTargets(ctx, true)
}

func (s *session) openSource(ctx context.Context) (*consumer.Kafka, error) {
	decoder, err := registry.EventDecoder(s.cfg.KeyRegistry, s.cfg.ValueRegistry, s.cfg.Values.Placeholder)
	if err != nil {
		return nil, err
	}
	return consumer.OpenKafka(ctx, s.watch.configure(s.positions, consumer.KafkaConfig{
		Connect: func(ctx context.Context, opts ...kgo.Opt) (*kgo.Client, error) {
			return kafka.Connect(ctx, s.cfg.Kafka, s.log, append(opts, kgo.SessionTimeout(s.cfg.SessionTimeout))...)
		},
		Match:            s.cfg.Reads,
		Group:            s.cfg.Group,
		TransactionTopic: s.cfg.TransactionTopic,
		Resume:           s.positions.claim,
		Reject:           s.dead.reject,
		Decoder:          decoder,
		Logger:           s.log,
	}))
}

func (s *session) process(ctx context.Context, batch *consumer.Batch) error {
	if err := s.hearOrigins(ctx, batch); err != nil {
		return err
	}
	for _, shape := range batch.Tables {
		if err := s.meet(ctx, shape); err != nil {
			return err
		}
	}
	for _, floor := range batch.Floors {
		s.floors.add(floor)
	}
	s.positions.hear(batch.Witnesses)
	changes, err := s.prepare(ctx, batch)
	if err != nil {
		return err
	}
	if err := s.supervise(ctx, batch, changes); err != nil {
		return err
	}
	if s.cfg.TransactionTopic != "" {
		err = s.applyWhole(ctx, changes, batch)
	} else {
		err = s.applyEach(ctx, changes, batch.Next)
	}
	if err != nil || batch.Partial {
		return err
	}
	if err := s.settleFloors(ctx); err != nil {
		return err
	}
	if err := s.reviewAbsent(ctx); err != nil {
		return err
	}
	if err := s.checkStopped(ctx); err != nil {
		return err
	}
	return s.audit(ctx)
}
