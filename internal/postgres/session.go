package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walpost/walpost/internal/config"
)

// pinned is also sent in the startup message of a source, so that it holds before the first statement, which
// a role's statement_timeout could otherwise cancel. Every supported version must know each of these.
var pinned = map[string]string{
	"client_encoding":                     "UTF8",
	"DateStyle":                           "ISO",
	"IntervalStyle":                       "iso_8601",
	"TimeZone":                            "UTC",
	"extra_float_digits":                  "3",
	"bytea_output":                        "hex",
	"standard_conforming_strings":         "on",
	"quote_all_identifiers":               "off",
	"array_nulls":                         "on",
	"xmloption":                           "content",
	"row_security":                        "off",
	"statement_timeout":                   "0",
	"lock_timeout":                        "0",
	"idle_session_timeout":                "0",
	"idle_in_transaction_session_timeout": "0",
	"default_transaction_isolation":       "read committed",
}

var catalogOnly = map[string]string{"search_path": "pg_catalog"}

// errPooledSource refuses a source whose backends other clients may use too. The connector and the admin commands
// rely on session locks, exported snapshots and process IDs there.
var errPooledSource = errors.New("the address leads to a connection pooler")

// startupParameters returns the settings for the startup message.
func startupParameters(db config.Database, applicationName string) map[string]string {
	parameters := maps.Clone(pinned)
	if db.IsTarget { // A pooler refuses most parameters, or drops them.
		parameters = map[string]string{"client_encoding": pinned["client_encoding"]}
	} else if db.SearchPath != "" {
		parameters["search_path"] = db.SearchPath // which makes it the DEFAULT
	}
	parameters["application_name"] = applicationName
	if db.RoutingOptions != "" {
		parameters["options"] = db.RoutingOptions
	}
	return parameters
}

// prepareSession runs the user's statements and then applies the pinned settings, which those must not undo,
// with the given ones on top. The statement that applies them also finds out whether a pooler is in between.
func prepareSession(
	db config.Database, applicationName string, settings map[string]string, w *wire,
) pgconn.AfterConnectFunc {
	return func(ctx context.Context, conn *pgconn.PgConn) error {
		shared := sharedBackend(db, conn, applicationName)
		if err := runInitialStatements(ctx, conn, db.InitialStatements, shared); err != nil {
			return err
		}
		all := sessionSettings(db, conn, settings)
		// The first statement lifts a role's statement_timeout, where the startup message could not.
		sql := "SET LOCAL statement_timeout = 0; "
		if !db.IsTarget {
			sql += fmt.Sprintf(freezeMonetary, shared)
		}
		results, err := conn.Exec(ctx, sql+setKnown(all, shared)+"; SELECT "+shared).ReadAll()
		if err != nil || !lastIsTrue(results) {
			return err
		}
		if !db.IsTarget {
			return errPooledSource
		}
		all["application_name"] = applicationName // A sink finds a frozen instance by this name.
		w.pool(conn, all)
		return nil
	}
}

// freezeMonetary keeps the database's own lc_monetary, which decides what an amount of money is, whatever the user's
// initial statements or a reload of the server's configuration do.
const freezeMonetary = "SET LOCAL lc_monetary TO DEFAULT; " +
	"SELECT pg_catalog.set_config('lc_monetary', pg_catalog.current_setting('lc_monetary'), %s); "

func sessionSettings(db config.Database, conn *pgconn.PgConn, settings map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, db.Settings)
	if db.SearchPath != "" {
		all["search_path"] = db.SearchPath
	}
	for name, value := range pinned {
		all[strings.ToLower(name)] = value
	}
	all["transaction_timeout"] = "0" // since PostgreSQL 17
	if RawText(conn) {
		// Such a database converts nothing, and would fail on the first value that is not UTF-8 already.
		all["client_encoding"] = "SQL_ASCII"
	}
	maps.Copy(all, settings)
	return all
}

// RawText reports whether conn leads to a SQL_ASCII database, whose text need not be UTF-8.
func RawText(conn *pgconn.PgConn) bool { return conn.ParameterStatus("server_encoding") == "SQL_ASCII" }

// sharedBackend returns an SQL condition that holds if conn's backend may serve other clients too.
//
// A pooler makes up the process ID that it gives a client. So do some proxies that start a backend for each client.
// Such a backend has our application_name from its startup message. A target needs no such distinction.
func sharedBackend(db config.Database, conn *pgconn.PgConn, applicationName string) string {
	condition := fmt.Sprintf("pg_catalog.pg_backend_pid() <> %d", conn.PID())
	if db.IsTarget {
		return condition
	}
	return condition + " AND (SELECT reset_val FROM pg_catalog.pg_settings WHERE name = 'application_name') <> " +
		Literal(applicationName)
}

func lastIsTrue(results []*pgconn.Result) bool {
	return string(results[len(results)-1].Rows[0][0]) == "t"
}

func runInitialStatements(ctx context.Context, conn *pgconn.PgConn, statements []string, shared string) error {
	if len(statements) == 0 {
		return nil
	}
	results, err := conn.Exec(ctx, "SELECT "+shared).ReadAll()
	if err != nil {
		return err
	} else if lastIsTrue(results) {
		return errPooledSource
	}
	for i, sql := range statements {
		if err := conn.Exec(ctx, sql).Close(); err != nil {
			return &initialStatementError{i + 1, err}
		}
	}
	return nil
}

// Set changes settings for the rest of conn's life. It takes the place of SET, which a pooler would pass on to its
// other clients. Call it outside a transaction.
func Set(ctx context.Context, conn *pgx.Conn, settings map[string]string) error {
	if w := pooledWire(conn.PgConn()); w != nil {
		w.pool(conn.PgConn(), settings)
		return nil
	}
	return conn.PgConn().Exec(ctx, setKnown(settings, "false")).Close()
}

// ApplicationSearchPath returns the statement that gives one transaction the search_path of [ConnectAsApplication].
func ApplicationSearchPath(db config.Database) string {
	if db.SearchPath == "" {
		return "SET LOCAL search_path TO DEFAULT"
	}
	return "SELECT pg_catalog.set_config('search_path', " + Literal(db.SearchPath) + ", true)"
}

type initialStatementError struct {
	number int
	cause  error
}

func (e *initialStatementError) Error() string {
	return fmt.Sprintf("statement %d of database.initial.statements fails: %v", e.number, e.cause)
}

func (e *initialStatementError) Unwrap() error { return e.cause }

// setKnown builds a statement that applies those settings that the server has, and custom ones, whose names have
// a dot. They last for the transaction if the SQL condition local holds, and else for the session.
// The statement takes no parameters, because a replication session does not.
func setKnown(settings map[string]string, local string) string {
	rows := make([]string, 0, len(settings))
	for name, value := range settings {
		rows = append(rows, "("+escapedLiteral(name)+", "+escapedLiteral(value)+")")
	}
	return "SELECT pg_catalog.count(pg_catalog.set_config(name, value, " + local + ")) FROM (VALUES " +
		strings.Join(rows, ", ") + ") AS s (name, value) " +
		"WHERE pg_catalog.current_setting(name, true) IS NOT NULL OR pg_catalog.strpos(name, '.') > 0"
}

// escapedLiteral is [Literal] for a statement that is parsed before standard_conforming_strings is pinned.
func escapedLiteral(s string) string { return "E" + Literal(strings.ReplaceAll(s, `\`, `\\`)) }

// Identifier quotes a name, or the parts of a qualified one.
func Identifier(parts ...string) string { return pgx.Identifier(parts).Sanitize() }

// Literal quotes s as a string constant, for a session opened by this package.
func Literal(s string) string { return "'" + strings.ReplaceAll(s, "'", "''") + "'" }
