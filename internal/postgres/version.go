package postgres

import (
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// Version returns the major version of a session's server.
func Version(conn *pgconn.PgConn) int {
	version := conn.ParameterStatus("server_version")
	major, _ := strconv.Atoi(strings.TrimSuffix(version, strings.TrimLeft(version, "0123456789")))
	return major
}

// Standby reports whether a session's server was in recovery at the end of the session's last statement.
func Standby(conn *pgconn.PgConn) bool { return conn.ParameterStatus("in_hot_standby") == "on" }
