package session

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walpost/walpost/connector/internal/publication"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/postgres"
)

const lookEvery = 3 * time.Second

// watcher notices tables that come and go. It never waits for the loop.
type watcher struct {
	// changed says that there is something to take.
	changed chan struct{}

	mu     sync.Mutex
	keeper *publication.Keeper
	last   []publication.Table

	foundMu sync.Mutex // apart, so that take does not wait for a look
	// found holds each list that differed from the one before.
	found [][]publication.Table
}

func newWatcher(cfg *config.Source, log *slog.Logger) *watcher {
	return &watcher{keeper: publication.New(cfg, log), changed: make(chan struct{}, 1)}
}

// first returns the tables that later looks are compared with.
func (w *watcher) first(ctx context.Context, conn *pgx.Conn) ([]publication.Table, error) {
	var err error
	w.last, err = w.keeper.Ensure(ctx, conn)
	return w.last, err
}

func (w *watcher) look(ctx context.Context, conn *pgx.Conn) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	tables, err := w.keeper.Ensure(ctx, conn)
	if err != nil || slices.Equal(tables, w.last) {
		return err
	}
	w.foundMu.Lock()
	defer w.foundMu.Unlock()
	w.last, w.found = tables, append(w.found, tables)
	select {
	case w.changed <- struct{}{}:
	default:
	}
	return nil
}

func (w *watcher) take() [][]publication.Table {
	w.foundMu.Lock()
	defer w.foundMu.Unlock()
	found := w.found
	w.found = nil
	return found
}

// run looks now and then, and in between keeps a read open on its session. A server that is shutting down ends that
// session at once, but waits for the walsender until we confirm all or hang up; so when this fails, we hang up.
func (w *watcher) run(ctx context.Context, db config.Database) error {
	conn, err := postgres.Connect(ctx, db, "watcher")
	if err == nil {
		defer postgres.Close(conn)
	}
	for err == nil {
		wait, cancel := context.WithTimeout(ctx, lookEvery)
		err = conn.PgConn().WaitForNotification(wait)
		if cancel(); err == nil || pgconn.Timeout(err) {
			err = w.look(ctx, conn)
		} else {
			err = fmt.Errorf("PostgreSQL ended a session: %w", err)
		}
	}
	if ctx.Err() != nil {
		return nil //nolint:nilerr // It failed because it was stopped.
	}
	return err
}
