// Package session is one term as the leader: from taking the slot to hanging up.
//
// One goroutine, the loop, owns the state and the open batch, and so decides the order of all that is published.
// The others only feed it or drain it: the stream's reader and reporter, the publisher, the watchers of tables
// and of topics, the backfill's reader, the sweeper's search, the readers of signals and of requests, and the
// heartbeat's query. If one of them fails the session ends, and the next one starts from what Kafka has.
package session

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/walpost/walpost/connector/internal/backfill"
	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/connector/internal/emit"
	"github.com/walpost/walpost/connector/internal/publish"
	"github.com/walpost/walpost/connector/internal/snapshot"
	"github.com/walpost/walpost/connector/internal/sweep"
	"github.com/walpost/walpost/connector/internal/wal"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/failpoint"
	"github.com/walpost/walpost/internal/panics"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/offsets"
)

// lastCommit is how long a session that is ending waits for Kafka. What is not committed by then is streamed again.
const lastCommit = 10 * time.Second

// Memory is what one session of a process tells the next.
type Memory struct {
	// led is set once a session has committed, and so has stored the snapshot that snapshot.mode=always asks for.
	led atomic.Bool
	// strikes counts the sessions in a row that ended because the server was silent.
	strikes int
	topics  topicMemory
}

// Led reports whether any session has been the leader.
func (m *Memory) Led() bool { return m.led.Load() }

type session struct {
	cfg    *config.Source
	log    *slog.Logger
	memory *Memory
	// releasing is set if the session is only to reach a point at which Debezium can go on.
	releasing bool

	// db leads to the server that holds our lock. That is on replication, or under initial_only on plain.
	db          config.Database
	replication *wal.Conn
	plain       *pgx.Conn
	// conn is the loop's own session, for short queries.
	conn      *pgx.Conn
	publisher *publish.Publisher
	stream    *wal.Stream

	state   *offsets.State
	batch   publish.Batch
	emitter *emit.Emitter
	catalog *catalog.Catalog
	// shipped is the position that the publisher last got, and shippedAt when.
	shipped   offsets.Position
	shippedAt time.Time

	watcher *watcher
	// captured is the tables that the watcher last found, in the order in which snapshots read them.
	captured  []*offsets.Table
	backfills *backfill.Runner
	// sweeper deletes the keys that topics have and tables lack.
	sweeper *sweep.Sweeper
	// signals delivers the records of the signal topic.
	signals  chan *kgo.Record
	requests requests
	// snapshotDue is set while a table has an unfinished snapshot. For that, exporter makes a slot, and snapshot
	// is then imported from it.
	snapshotDue bool
	snapshot    *snapshot.Snapshot
	exporter    *exporter
	standoff    standoff

	report report
	canary canary

	decoder
	continuity
}

// Run streams until ctx ends or something fails. It calls up once it has reached its servers.
func Run(ctx context.Context, cfg *config.Source, log *slog.Logger, memory *Memory, up func()) error {
	s := &session{cfg: cfg, log: log, memory: memory}
	defer s.close()
	if err := s.connect(ctx); err != nil {
		return err
	}
	up()
	if err := s.awaitOwnServer(ctx); err != nil {
		return err
	}
	if err := s.lead(ctx, 0); err != nil {
		return err
	}
	if cfg.Snapshot.Mode == config.SnapshotInitialOnly {
		if err := s.announceServer(ctx); err != nil {
			return err
		}
		return s.snapshotOnly(ctx)
	}
	if err := s.start(ctx); err != nil {
		return err
	}
	err := s.supervise(ctx, s.loop)
	if errors.Is(err, wal.ErrSilent) {
		memory.strikes++
	} else {
		memory.strikes = 0
	}
	return err
}

func (s *session) connect(ctx context.Context) error {
	var err error
	if s.cfg.Snapshot.Mode == config.SnapshotInitialOnly {
		s.plain, err = postgres.Connect(ctx, s.cfg.Database, "lock")
	} else {
		s.replication, err = wal.Connect(ctx, s.cfg.Database, s.log)
	}
	if err != nil {
		return err
	}
	s.db = postgres.SameServer(s.cfg.Database, s.lockHolder())
	s.publisher, err = publish.Connect(ctx, s.cfg, s.log)
	return err
}

func (s *session) lockHolder() *pgconn.PgConn {
	if s.plain != nil {
		return s.plain.PgConn()
	}
	return s.replication.Session()
}

// lead waits until the slot is ours, and only then fences the last producer and reads what it left. So a standby never
// fences a leader that is well, and a leader that was frozen never its successor.
func (s *session) lead(ctx context.Context, patience time.Duration) error {
	// Before the lock, whose session must not sit idle for long, and since it disturbs nobody.
	if _, err := s.publisher.Topics.Offsets(ctx); err != nil {
		return err
	}
	if err := wal.Lead(ctx, s.lockHolder(), s.log, s.cfg.Slot.Name, patience); err != nil {
		return err
	}
	failpoint.LockTaken.Reach()
	s.report.begin(ctx)
	if err := wal.Evict(ctx, s.lockHolder(), s.log, s.cfg.Slot.Name); err != nil {
		return err
	}
	s.db = wal.Enlist(s.db, s.cfg.Slot.Name)
	if err := s.publisher.Fence(ctx); err != nil {
		return err
	}
	var err error
	if s.state, _, err = offsets.Load(ctx, s.cfg, s.log); err != nil {
		return err
	}
	failpoint.OffsetRead.Reach()
	if err := s.resumeTopics(ctx); err != nil {
		return err
	}
	if s.conn, err = postgres.Connect(ctx, s.db, "catalog"); err != nil {
		return err
	}
	s.catalog, s.watcher = catalog.New(s.cfg), newWatcher(s.cfg, s.log)
	if s.emitter, err = emit.New(ctx, s.cfg, s.log, s.publisher.Topics, s.state, &s.batch, s.ship); err != nil {
		return err
	}
	s.backfills = backfill.New(s.cfg, s.db, s.log, s.catalog, s.state, s.emitter)
	s.sweeper = s.newSweeper()
	return nil
}

// supervise runs work as the loop, with the other goroutines around it. However work ends, what it has added is
// committed if that can still be done: the state never claims more than the batch holds.
func (s *session) supervise(ctx context.Context, work func(context.Context) error) error {
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	group, background := errgroup.WithContext(background)
	spawn := func(run func(context.Context) error) { group.Go(panics.Guard(func() error { return run(background) })) }

	confirm := func(offsets.LSN) {}
	if s.stream != nil {
		confirm = s.stream.Confirm
		spawn(s.stream.Run)
	}
	spawn(func(ctx context.Context) error { return s.publisher.Run(ctx, confirm) })
	if s.stream != nil && !s.releasing {
		next, patience := s.state.Signals.Next, s.replication.Patience(s.memory.strikes)
		s.signals = make(chan *kgo.Record)
		spawn(s.backfills.Read)
		spawn(s.requestReader())
		spawn(s.publisher.Topics.Watch)
		spawn(func(ctx context.Context) error { return s.watcher.run(ctx, s.db, patience, s.askSynchronous) })
		spawn(func(ctx context.Context) error { return runActionQuery(ctx, s.cfg.Heartbeat, s.db, s.log) })
		spawn(func(ctx context.Context) error { return readSignalTopic(ctx, s.cfg, s.log, next, s.signals) })
	}

	working, cancel := context.WithCancel(ctx)
	context.AfterFunc(background, cancel)
	err := work(working)
	cancel()
	if background.Err() == nil {
		flushErr := s.flush(background)
		if flushErr != nil && background.Err() == nil {
			s.log.Warn("stopping without a last commit; the next start goes on from the one before", "error", flushErr)
		}
		err = cmp.Or(err, flushErr)
	}
	stop()
	return cmp.Or(group.Wait(), err)
}

func (s *session) flush(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, lastCommit)
	defer cancel()
	if err := s.shipPending(ctx); err != nil {
		return err
	}
	return s.drainAndStoreEnds(ctx)
}

// shipPending ships unless the publisher already has all that there is.
func (s *session) shipPending(ctx context.Context) error {
	if s.unshipped() || s.state.Position != s.shipped {
		return s.ship(ctx)
	}
	return nil
}

func (s *session) close() {
	if s.sweeper != nil {
		s.sweeper.Close()
	}
	if s.exporter != nil {
		s.exporter.close()
	}
	if s.snapshot != nil {
		s.snapshot.Close()
	}
	if s.conn != nil {
		postgres.Close(s.conn)
	}
	if s.publisher != nil {
		s.publisher.Close()
	}
	switch {
	case s.stream != nil:
		s.stream.Close()
	case s.replication != nil:
		s.replication.Close()
	case s.plain != nil:
		postgres.Close(s.plain)
	}
}
