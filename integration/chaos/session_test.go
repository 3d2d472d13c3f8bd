//go:build chaos

package chaos

import (
	"context"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/integration/stack"
)

// session is a connection for those who poll. It outlasts crashes of its server, and is safe for concurrent use.
type session struct {
	db   *stack.Database
	mu   sync.Mutex
	conn *pgx.Conn
}

func newSession(t *testing.T, db *stack.Database) *session {
	s := &session{db: db}
	t.Cleanup(func() {
		if s.conn != nil {
			s.conn.Close(context.Background())
		}
	})
	return s
}

func (s *session) with(ctx context.Context, f func(*pgx.Conn) error) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conn == nil || s.conn.IsClosed() {
		if s.conn, err = pgx.Connect(ctx, s.db.URL()+"?lock_timeout=1s"); err != nil {
			return err
		}
	}
	return f(s.conn)
}

func (s *session) exec(ctx context.Context, sql string, args ...any) error {
	return s.with(ctx, func(conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, sql, args...)
		return err
	})
}

// number returns the only value of a query.
func (s *session) number(ctx context.Context, sql string, args ...any) (n int64, err error) {
	err = s.with(ctx, func(conn *pgx.Conn) error { return conn.QueryRow(ctx, sql, args...).Scan(&n) })
	return n, err
}
