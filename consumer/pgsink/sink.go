// Package pgsink keeps PostgreSQL tables equal to the tables whose changes are in Kafka, or keeps their history.
//
// Each batch is one transaction on the target. It moves the stored positions, compare-and-set; reads the
// versions of the batch's keys; reduces the events of each key against that; and writes what is left, set-wise.
package pgsink

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/consumer"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/internal/registry"
	"github.com/walpost/walpost/internal/retry"
)

// errResume asks for a new session, which reads on from the stored positions.
var errResume = errors.New("a stopped table can go on")

// largestDeadLetter is the size of the largest record that a connector writes.
const largestDeadLetter = 96 << 20

// Run runs one sink until ctx ends, and then returns nil. Programs run it as `walpost sink`:
// its settings are not part of the public API.
func Run(ctx context.Context, cfg *config.Sink, log *slog.Logger) error {
	log = log.With("sink", cfg.Name)
	w, stop := startWatch(ctx, cfg, log)
	defer stop()
	policy := retry.Policy{Max: cfg.Retry.Max, MaxWait: cfg.Retry.MaxWait, Transient: transient}
	return policy.Run(ctx, log, func(ctx context.Context, up func()) error {
		for {
			if err := w.session(ctx, func() error { return runSession(ctx, cfg, log, w, up) }); !errors.Is(err, errResume) {
				return err
			}
		}
	})
}

func transient(err error) bool {
	readOnly := postgres.Code(err) == postgres.ReadOnlySQLTransaction // It has become a standby, and the address may yet follow the primary.
	return errors.Is(err, errFenced) || postgres.Transient(err) || readOnly || kafka.Transient(err)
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

	tables map[tableName]*table
	// floors wait for the positions to pass their ends.
	floors []envelope.Floor
	// stopped has the first event of each partition that the target's table does not fit.
	stopped   map[partition]stop
	nextCheck time.Time
	reviews   absentReviews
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

	s := &session{cfg: cfg, log: log, watch: w, db: db, books: newBooks(cfg), tables: map[tableName]*table{}, stopped: map[partition]stop{}}
	s.positions, s.dead = newPositions(cfg, s.books, client, log), &deadLetters{cfg: cfg, client: client, log: log}
	if err := s.books.open(ctx, db.conn); err != nil {
		return err
	}
	if err := s.positions.awaitConnect(ctx); err != nil {
		return err
	}
	source, err := s.openSource(ctx)
	if err != nil {
		return err
	}
	defer source.Close()
	defer postgres.Close(db.conn) // first, so that an open transaction does not keep the next owner waiting

	up()
	log.Info("sink started", "group", cfg.Group)
	err = consumer.Runner{Source: w.follow(s, source)}.Batches(ctx, s.process)
	if errors.Is(err, consumer.ErrIncomplete) {
		return fmt.Errorf("%w. To catch up with what is left of such transactions, run on the target: %s", err, s.books.forget(cfg.TransactionTopic))
	}
	return err
}

func (s *session) openSource(ctx context.Context) (*consumer.Kafka, error) {
	decoder, err := registry.EventDecoder(s.cfg.KeyRegistry, s.cfg.ValueRegistry, s.cfg.Values.Placeholder)
	if err != nil {
		return nil, err
	}
	return consumer.OpenKafka(ctx, s.watch.configure(consumer.KafkaConfig{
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
	for _, shape := range batch.Tables {
		if err := s.meet(ctx, shape); err != nil {
			return err
		}
	}
	s.floors = append(s.floors, batch.Floors...)
	changes, err := s.prepare(ctx, batch)
	if err != nil {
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
	if err := s.checkStopped(ctx); err != nil {
		return err
	}
	return s.positions.audit(ctx, s.db.conn, s.stopped)
}
