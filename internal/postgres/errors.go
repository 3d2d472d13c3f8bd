package postgres

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walpost/walpost/internal/certs"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/retry"
)

// Code returns the SQLSTATE in err, or "".
func Code(err error) string {
	if server, ok := errors.AsType[*pgconn.PgError](err); ok {
		return server.Code
	}
	return ""
}

// Refused reports whether the server turned a statement down, and the session is still good.
func Refused(err error) bool {
	server, ok := errors.AsType[*pgconn.PgError](err)
	return ok && server.SeverityUnlocalized == "ERROR"
}

// Transient reports whether err may pass by itself: a lost connection, a restart, a deadlock.
func Transient(err error) bool {
	if errors.Is(err, errWrongRole) {
		return true
	}
	if refusal, ok := errors.AsType[*loginError](err); ok {
		return refusal.transient
	}
	if server, ok := errors.AsType[*pgconn.PgError](err); ok && fromProxy(server) {
		return true
	}
	if code := Code(err); code != "" {
		switch code {
		case "40001", "40P01", // serialization failure, deadlock
			"55006", LockNotAvailable, // the first is an object in use
			"25P03", "25P04", // the session was ended by a timeout
			"57014", "57P01", "57P02", "57P03", "57P05": // cancelled, shut down, crashed, starting, idle
			return true
		}
		// Connection exceptions but for a protocol violation, and a lack of resources.
		return (strings.HasPrefix(code, "08") && code != protocolViolation) || strings.HasPrefix(code, "53")
	}
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, context.DeadlineExceeded) || errors.Is(err, pgconn.ErrConnClosed)
}

// fromProxy reports whether a pooler or proxy has made up an error, as it does while it has no server to offer.
// PostgreSQL names the routine in each of its own. PgBouncer gives every cause the code 08P01; others use XX000.
func fromProxy(server *pgconn.PgError) bool {
	return server.Routine == "" && (server.Code == protocolViolation || server.Code == internalError)
}

const protocolViolation, internalError = "08P01", "XX000"

// names are the properties that a cure refers to, which a source and a sink call differently.
type names struct{ address, user, password, database, tlsPrefix string }

func namesFor(db config.Database) names {
	if db.IsTarget {
		return names{"connection.url", "connection.username", "connection.password", "the database in connection.url", "connection."}
	}
	return names{"database.hostname and database.port", "database.user", "database.password", "database.dbname", "database."}
}

// explain says in one line why no connection was made, and what to do. pgx has a line for each address, with and without TLS.
func explain(db config.Database, err error) error {
	return retry.Reword(err, "cannot connect to PostgreSQL at %s: %s", address(db), diagnose(db, err))
}

func diagnose(db config.Database, err error) string {
	n := namesFor(db)
	if statement, ok := errors.AsType[*initialStatementError](err); ok {
		return statement.Error()
	}
	if errors.Is(err, errPooledSource) {
		return errPooledSource.Error() + directAddress
	}
	if errors.Is(err, errWrongRole) && db.ServerType == config.ServerPrimary {
		return "it is a standby, and database.targetServerType asks for a primary"
	} else if errors.Is(err, errWrongRole) {
		return "it is a primary, and database.targetServerType asks for a standby"
	}
	tlsProperties := certs.Properties{
		Roots: n.tlsPrefix + "sslrootcert", SkipHostCheck: n.tlsPrefix + "sslmode=verify-ca", Identity: n.tlsPrefix + "sslcert",
	}
	handshake := tlsProperties.Explain(err)
	if server := furthest(err); server != nil && (server.Code != notAdmitted || handshake == "") {
		return server.Message + cure(db, n, server)
	} else if handshake != "" {
		return handshake
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return fmt.Sprintf("%s; check %s", lookup.Err, n.address)
	}
	if dial, ok := errors.AsType[*net.OpError](err); ok && dial.Op == "dial" {
		return fmt.Sprintf("%v; check that the server runs and listens there, and %s", dial.Err, n.address)
	}
	last := err.Error()[strings.LastIndexByte(err.Error(), '\t')+1:]
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Sprintf("there is no answer within %v; check %s, and any firewall on the way", connectTimeout, n.address)
	case (errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)) && db.TLS != nil && db.TLS.GetClientCertificate != nil:
		// Under TLS 1.3 a server judges the client after the handshake, and its reset can overtake its alert.
		return fmt.Sprintf("it has hung up, as it does on a client certificate that it rejects; set %s to one that it trusts", tlsProperties.Identity)
	case strings.Contains(last, "channel binding required"):
		return "channel_binding=require is set, but the server does not offer a SCRAM-SHA-256-PLUS login over TLS; " +
			"use the address that does, or set channel_binding=prefer"
	case strings.Contains(last, "require_auth"):
		return last + "; have the server ask for a method in require_auth"
	case strings.Contains(last, "server refused TLS"):
		return fmt.Sprintf("it has no TLS, which %ssslmode=%s demands; turn on ssl at the server, or lower the mode", n.tlsPrefix, db.SSLMode)
	}
	return fmt.Sprintf("%s; check that %s lead to a PostgreSQL server", last, n.address)
}

const directAddress = " such as PgBouncer, which cannot serve a source; set database.hostname and database.port " +
	"to the server itself (a hosted service calls that the direct connection)"

// notAdmitted is the code of a refusal by pg_hba.conf, which one of the attempts with and without TLS often meets.
const notAdmitted = "28000"

// furthest returns the server's answer to the attempt that got furthest, or nil.
func furthest(err error) *pgconn.PgError {
	best, _ := errors.AsType[*pgconn.PgError](err)
	var attempts interface{ Unwrap() []error }
	if errors.As(err, &attempts) {
		for _, attempt := range attempts.Unwrap() {
			if server, ok := errors.AsType[*pgconn.PgError](attempt); ok && best.Code == notAdmitted && server.Code != notAdmitted {
				best = server
			}
		}
	}
	return best
}

// cure goes by the routine where a code has several causes, since the message may be in any language.
func cure(db config.Database, n names, server *pgconn.PgError) string {
	role := Identifier(db.User)
	switch code, routine := server.Code, server.Routine; {
	case code == "28P01" && db.IAM != nil:
		return "; check that the role has been granted rds_iam, and the AWS identity rds-db:connect"
	case code == "28P01" && db.Password == "":
		return fmt.Sprintf("; set %s", n.password)
	case code == "28P01":
		return fmt.Sprintf("; check %s and %s", n.user, n.password)
	case code == notAdmitted && routine == "InitializeSessionUserId":
		return fmt.Sprintf("; check %s, and that the role has LOGIN", n.user)
	case code == notAdmitted:
		return fmt.Sprintf("; check the line for this role, database and client in pg_hba.conf, against %[1]ssslmode and %[1]ssslcert", n.tlsPrefix)
	case code == "3D000":
		return "; check " + n.database
	case code == InsufficientPrivilege && routine == "CheckMyDatabase":
		return fmt.Sprintf("; run: GRANT CONNECT ON DATABASE %s TO %s", Identifier(db.Name), role)
	case code == InsufficientPrivilege:
		return fmt.Sprintf("; run: ALTER ROLE %[1]s REPLICATION (on Amazon RDS: GRANT rds_replication TO %[1]s)", role)
	case code == "42704" && strings.Contains(server.Message, "idle_session_timeout"):
		return "; walpost needs PostgreSQL 14 or later"
	case code == "53300":
		return "; end some sessions, or raise the limit that it names"
	case code == protocolViolation && !db.IsTarget && strings.Contains(server.Message, "startup parameter"):
		return "; " + errPooledSource.Error() + directAddress
	case fromProxy(server):
		return fmt.Sprintf("; a pooler or proxy says so: check its log, %s and %s", n.user, n.password)
	}
	return ""
}
