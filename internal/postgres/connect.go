// Package postgres opens connections to PostgreSQL, and explains its errors.
package postgres

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walpost/walpost/internal/config"
)

// Connect opens a session whose settings are pinned, so that a value has one text form whatever the defaults
// of the server, database and role. The purpose shows in pg_stat_activity. A cancelled context cancels the
// running statement on the server too.
func Connect(ctx context.Context, db config.Database, purpose string) (*pgx.Conn, error) {
	return nil, errors.ErrUnsupported
}

// ConnectReplication opens a logical replication session with the same settings, and the given ones on top.
func ConnectReplication(ctx context.Context, db config.Database, purpose string, settings map[string]string) (*pgconn.PgConn, error) {
	return nil, errors.ErrUnsupported
}

// Close ends a session without waiting long for a server that is gone.
func Close(conn interface{ Close(context.Context) error }) {}

// Code returns the SQLSTATE in err, or "".
func Code(err error) string { return "" }

// Transient reports whether err may pass by itself: a lost connection, a restart, a deadlock.
func Transient(err error) bool { return false }
