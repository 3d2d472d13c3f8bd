package stack

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
)

// Database is one database of a server. Each statement gets a new superuser connection, so a handle is safe for
// concurrent use and outlasts a restart; for transactions and tight loops take a [Database.Conn].
type Database struct {
	Name   string
	Server *Postgres
}

// UniqueName returns a name that is valid for a database, a role, a slot, a publication and a topic prefix.
func UniqueName() string { return "t" + strings.ToLower(rand.Text()[:11]) }

// NewDatabase creates a database on the shared server; see [Postgres.NewDatabase].
// The shared broker's topics that have the database's name in theirs are deleted with it.
func NewDatabase(t T, options ...string) *Database {
	t.Helper()
	return SharedPostgres(t).NewDatabase(t, options...)
}

// URL returns the superuser's connection string.
func (db *Database) URL() string { return db.Server.URL(db.Name) }

// Connector returns the properties with which Debezium or walpost captures this database,
// using its name for the slot, the publication and the topic prefix.
func (db *Database) Connector() Properties {
	return Properties{
		"connector.class":   "io.debezium.connector.postgresql.PostgresConnector",
		"plugin.name":       "pgoutput",
		"database.hostname": db.Server.Host(),
		"database.port":     db.Server.Port(),
		"database.user":     "postgres",
		"database.dbname":   db.Name,
		"slot.name":         db.Name,
		"publication.name":  db.Name,
		"topic.prefix":      db.Name,
	}
}

// Conn returns a connection that is closed when t ends.
func (db *Database) Conn(t T) *pgx.Conn {
	t.Helper()
	ctx, cancel := step(t)
	defer cancel()
	conn, err := pgx.Connect(ctx, db.URL())
	Check(t, "connecting to PostgreSQL", err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) }) // the server may be gone
	return conn
}

func (db *Database) session(t T, f func(context.Context, *pgx.Conn) error) error {
	ctx, cancel := step(t)
	defer cancel()
	conn, err := pgx.Connect(ctx, db.URL())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return f(ctx, conn)
}

// Exec runs a statement or, without args, several in one transaction.
func (db *Database) Exec(t T, sql string, args ...any) {
	t.Helper()
	Check(t, sql, db.TryExec(t, sql, args...))
}

// TryExec is like Exec, but returns the error.
func (db *Database) TryExec(t T, sql string, args ...any) error {
	return db.session(t, func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, sql, args...)
		return err
	})
}

// DropSlot drops a replication slot, if it exists, and ends the walsender that holds it.
func (db *Database) DropSlot(t T, name string) {
	t.Helper()
	Eventually(t, func() error {
		db.Exec(t, "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE slot_name = $1 AND active", name)
		return db.TryExec(t, "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1", name)
	})
}

func query[V any](t T, db *Database, scan pgx.RowToFunc[V], sql string, args ...any) (values []V, err error) {
	err = db.session(t, func(ctx context.Context, conn *pgx.Conn) error {
		rows, _ := conn.Query(ctx, sql, args...) // CollectRows returns the error
		values, err = pgx.CollectRows(rows, scan)
		return err
	})
	return values, err
}

// Rows returns each row of a query as its values' text joined by "|", with NULL as "NULL".
func (db *Database) Rows(t T, sql string, args ...any) []string {
	t.Helper()
	rows, err := db.TryRows(t, sql, args...)
	Check(t, sql, err)
	return rows
}

// TryRows is like Rows, but returns the error: the table may be one that a sink has yet to create.
func (db *Database) TryRows(t T, sql string, args ...any) ([]string, error) {
	return query(t, db, rowText, sql, append([]any{pgx.QueryResultFormats{pgx.TextFormatCode}}, args...)...)
}

func rowText(row pgx.CollectableRow) (string, error) {
	var texts []string
	for _, value := range row.RawValues() {
		if value == nil {
			value = []byte("NULL")
		}
		texts = append(texts, string(value))
	}
	return strings.Join(texts, "|"), nil
}

// Await waits until a query returns true. Until then it may also fail or return no row.
func (db *Database) Await(t T, sql string, args ...any) {
	t.Helper()
	Eventually(t, func() error {
		rows, err := db.TryRows(t, sql, args...)
		if err != nil {
			return fmt.Errorf("%s: %w", sql, err)
		}
		if len(rows) != 1 || rows[0] != "t" {
			return fmt.Errorf("%s returns %q", sql, rows)
		}
		return nil
	})
}

// Column returns the only column of a query.
func Column[V any](t T, db *Database, sql string, args ...any) []V {
	t.Helper()
	values, err := query(t, db, pgx.RowTo[V], sql, args...)
	Check(t, sql, err)
	return values
}

// Value returns the only value of a query.
func Value[V any](t T, db *Database, sql string, args ...any) V {
	t.Helper()
	values := Column[V](t, db, sql, args...)
	if len(values) != 1 {
		t.Fatalf("%s returns %d rows, not one", sql, len(values))
	}
	return values[0]
}
