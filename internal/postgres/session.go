package postgres

import (
	"context"
	"fmt"
	"maps"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// pinned is sent in the startup message, so that it holds before the first statement, which a role's
// statement_timeout could otherwise cancel. Every supported version must know each of these.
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

// prepareSession runs the user's statements and then applies the pinned settings, which those must not undo,
// with the given ones on top.
func prepareSession(statements []string, settings map[string]string) pgconn.AfterConnectFunc {
	return func(ctx context.Context, conn *pgconn.PgConn) error {
		for i, sql := range statements {
			if err := conn.Exec(ctx, sql).Close(); err != nil {
				return &initialStatementError{i + 1, err}
			}
		}
		all := maps.Clone(pinned)
		all["lc_monetary"] = "C"         // not at startup, so that the database's own can still be looked up
		all["transaction_timeout"] = "0" // since PostgreSQL 17
		if conn.ParameterStatus("server_encoding") == "SQL_ASCII" {
			// Such a database converts nothing, and would fail on the first value that is not UTF-8 already.
			all["client_encoding"] = "SQL_ASCII"
		}
		maps.Copy(all, settings)
		return conn.Exec(ctx, setKnown(all)).Close()
	}
}

type initialStatementError struct {
	number int
	cause  error
}

func (e *initialStatementError) Error() string {
	return fmt.Sprintf("statement %d of database.initial.statements fails: %v", e.number, e.cause)
}

func (e *initialStatementError) Unwrap() error { return e.cause }

// setKnown builds a statement that applies those settings that the server has. It takes no parameters,
// because a replication session does not.
func setKnown(settings map[string]string) string {
	rows := make([]string, 0, len(settings))
	for name, value := range settings {
		rows = append(rows, "("+Literal(name)+", "+Literal(value)+")")
	}
	return "SELECT pg_catalog.set_config(name, value, false) FROM (VALUES " + strings.Join(rows, ", ") +
		") AS s (name, value) WHERE pg_catalog.current_setting(name, true) IS NOT NULL"
}

// Identifier quotes a name, or the parts of a qualified one.
func Identifier(parts ...string) string { return pgx.Identifier(parts).Sanitize() }

// Literal quotes s as a string constant, for a session opened by this package.
func Literal(s string) string { return "'" + strings.ReplaceAll(s, "'", "''") + "'" }
