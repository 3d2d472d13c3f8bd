// Package giveway keeps long reads from holding up migrations.
//
// A query holds an ACCESS SHARE lock on its table until its transaction ends. A statement such as ALTER TABLE waits for
// that lock, and every later query of the table waits behind the statement.
package giveway

import (
	"context"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/postgres"
)

const (
	pollEvery = 200 * time.Millisecond
	// usualTimeout is how long a read may take to release its locks once it has been asked to.
	usualTimeout = time.Second
)

// Timeout returns how long a statement may wait for a read that has already been lost so many times in a row. From the
// third loss on the time doubles, so that the read ends even if migrations never do.
func Timeout(losses int) time.Duration { return usualTimeout << min(max(losses-2, 0), 16) }

// Watcher looks for statements that wait for a read. It connects only once a read has lasted for some time.
// It watches one read at a time.
type Watcher struct {
	db     config.Database
	log    *slog.Logger
	conn   *pgx.Conn
	warned bool
	// retryAt keeps a server that has no connection to spare from being asked at every poll.
	retryAt time.Time
}

// NewWatcher returns a watcher for reads of db.
func NewWatcher(db config.Database, log *slog.Logger) *Watcher { return &Watcher{db: db, log: log} }

// Close ends the watcher's connection. The watcher can be used again.
func (w *Watcher) Close() {
	if w.conn != nil {
		postgres.Close(w.conn)
		w.conn = nil
	}
}

// Read describes a read that is to be watched.
type Read struct {
	// PIDs are the server processes that hold its locks.
	PIDs []int32
	// Abort is called from another goroutine if a statement has waited for Timeout. It must end those processes.
	Abort   func()
	Timeout time.Duration
	// Resumable is set if the read can go on in a new transaction. It is then also asked to stop for a statement that
	// waits for its transaction to end, such as CREATE INDEX CONCURRENTLY.
	Resumable bool
}

// Outcome is what happened while a read was watched.
type Outcome struct {
	Aborted bool
	// TransactionAwaited is set if a statement waits for the read's transaction to end. No query waits behind that one.
	TransactionAwaited bool
}

// Watch is the watching of one read.
type Watch struct {
	asked, stop, done chan struct{}
	outcome           Outcome
}

// Watch begins to watch a read. The caller must call [Watch.End].
func (w *Watcher) Watch(ctx context.Context, read Read) *Watch {
	watch := &Watch{asked: make(chan struct{}), stop: make(chan struct{}), done: make(chan struct{})}
	go func() {
		defer close(watch.done)
		w.run(ctx, read, watch)
	}()
	return watch
}

// Asked is closed once the read should release its locks.
func (w *Watch) Asked() <-chan struct{} { return w.asked }

// End stops the watching.
func (w *Watch) End() Outcome {
	close(w.stop)
	<-w.done
	return w.outcome
}

func (w *Watcher) run(ctx context.Context, read Read, watch *Watch) {
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	asked := false
	var waitingSince time.Time
	for {
		select {
		case <-ticker.C:
		case <-watch.stop:
			return
		}
		lock, transaction := w.poll(ctx, read.PIDs)
		watch.outcome.TransactionAwaited = transaction
		if !asked && (lock || transaction && read.Resumable) {
			asked = true
			close(watch.asked)
		}
		switch {
		case !lock:
			waitingSince = time.Time{}
		case waitingSince.IsZero():
			waitingSince = time.Now()
		case time.Since(waitingSince) >= read.Timeout:
			watch.outcome.Aborted = true
			read.Abort()
			return
		}
	}
}

// poll reports whether a statement waits for a table lock of the processes, and whether a statement waits for
// their transactions.
func (w *Watcher) poll(ctx context.Context, pids []int32) (lock, transaction bool) {
	const sql = `
		WITH locks AS MATERIALIZED (SELECT * FROM pg_locks)
		SELECT coalesce(bool_or(waiting.locktype = 'relation'), false),
			coalesce(bool_or(waiting.locktype = 'virtualxid'), false)
		FROM locks waiting JOIN locks held USING (locktype)
		WHERE NOT waiting.granted AND held.granted AND held.pid = ANY ($1) AND (waiting.virtualxid = held.virtualxid OR
			locktype = 'relation' AND waiting.mode = 'AccessExclusiveLock'
			AND (waiting.database, waiting.relation) = (held.database, held.relation))`
	if time.Now().Before(w.retryAt) {
		return false, false
	}
	var err error
	if w.conn == nil {
		w.conn, err = postgres.Connect(ctx, w.db, "locks")
	}
	if err == nil {
		err = w.conn.QueryRow(ctx, sql, pids).Scan(&lock, &transaction)
	}
	if err == nil {
		return lock, transaction
	}
	w.Close()
	if ctx.Err() != nil {
		return false, false
	}
	w.retryAt = time.Now().Add(usualTimeout)
	if !w.warned {
		w.warned = true
		w.log.Warn("cannot see whether a migration waits for a table that is being read, and will try again", "error", err)
	}
	return false, false
}
