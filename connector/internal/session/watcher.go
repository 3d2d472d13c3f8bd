package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walpost/walpost/connector/internal/publication"
	"github.com/walpost/walpost/connector/internal/wal"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/postgres"
)

const (
	lookEvery = 3 * time.Second
	// longestLook is how long a look may take, however impatient the stream is.
	longestLook = 30 * time.Second
)

// watcher notices tables that come and go. It never waits for the loop.
type watcher struct {
	// changed says that there is something to take.
	changed chan struct{}

	mu     sync.Mutex
	keeper *publication.Keeper
	last   *publication.Survey

	// found is the latest survey with news, apart from mu so that the loop does not wait for a look. The surveys before
	// it do not matter: whatever happened to a table has left a trace in the catalog, or showed in the stream.
	found atomic.Pointer[publication.Survey]
	// horizon is that of the latest survey, and is stored after found.
	horizon atomic.Uint32

	// taken is the survey that the loop goes by. Only the loop uses it.
	taken *publication.Survey
}

func newWatcher(cfg *config.Source, log *slog.Logger) *watcher {
	return &watcher{keeper: publication.New(cfg, log), changed: make(chan struct{}, 1)}
}

// first returns the tables that later looks are compared with.
func (w *watcher) first(ctx context.Context, conn *pgx.Conn) ([]publication.Table, error) {
	tables, err := w.keeper.Ensure(ctx, conn)
	if err != nil {
		return nil, err
	}
	w.last, w.taken = w.keeper.Survey(), w.keeper.Survey()
	w.horizon.Store(w.last.Horizon)
	return tables, nil
}

func (w *watcher) look(ctx context.Context, conn *pgx.Conn) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, err := w.keeper.Ensure(ctx, conn)
	if errors.Is(err, publication.ErrGone) {
		return fmt.Errorf("%w; %w", publication.ErrGone, wal.ErrMoved) // The next start names the gap.
	}
	if err != nil {
		return err
	}
	survey := w.keeper.Survey()
	if !survey.Same(w.last) {
		w.found.Store(survey)
		w.wake()
	}
	w.last = survey
	w.horizon.Store(survey.Horizon)
	return nil
}

// take makes the latest news the loop's survey, and reports whether there was any.
func (w *watcher) take() bool {
	survey := w.found.Swap(nil)
	if survey != nil {
		w.taken = survey
	}
	return survey != nil
}

// settled returns a transaction ID before which the loop has taken all news, unless some is waiting.
func (w *watcher) settled() (uint32, bool) {
	horizon := w.horizon.Load()
	return horizon, w.found.Load() == nil
}

func (w *watcher) wake() {
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

// latest looks now, and returns the list whether or not it has changed.
func (w *watcher) latest(ctx context.Context, conn *pgx.Conn) ([]publication.Table, error) {
	err := w.look(ctx, conn)
	w.take()
	return w.taken.Tables, err
}

// run looks now and then, and in between keeps a read open on its session. A server that is shutting down ends that
// session at once, but waits for the walsender until we confirm all or hang up; so when this fails, we hang up.
//
// It is also what notices a server that hangs while the loop waits for a query, and so takes nothing from the stream.
func (w *watcher) run(ctx context.Context, db config.Database, patience time.Duration, also func(context.Context, *pgx.Conn) error) error {
	conn, err := postgres.Connect(ctx, db, "watcher")
	if err == nil {
		defer postgres.Close(conn)
	}
	for err == nil {
		wait, cancel := context.WithTimeout(ctx, lookEvery)
		err = conn.PgConn().WaitForNotification(wait)
		if cancel(); err == nil || pgconn.Timeout(err) {
			err = within(ctx, max(patience, longestLook), func(ctx context.Context) error { return cmp.Or(w.look(ctx, conn), also(ctx, conn)) })
		} else {
			err = fmt.Errorf("PostgreSQL ended a session: %w", err)
		}
	}
	if ctx.Err() != nil {
		return nil //nolint:nilerr // It failed because it was stopped.
	}
	return err
}

// within gives work a time limit, beyond which the server counts as silent.
func within(ctx context.Context, limit time.Duration, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := work(ctx)
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("%w for %s while its catalogs were read", wal.ErrSilent, limit)
	}
	return err
}
