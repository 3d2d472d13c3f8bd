package postgres

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walpost/walpost/internal/config"
)

// Code returns the SQLSTATE in err, or "".
func Code(err error) string {
	if server, ok := errors.AsType[*pgconn.PgError](err); ok {
		return server.Code
	}
	return ""
}

// Transient reports whether err may pass by itself: a lost connection, a restart, a deadlock.
func Transient(err error) bool {
	if code := Code(err); code != "" {
		switch code {
		case "40001", "40P01", // serialization failure, deadlock
			"55006", "55P03", // object in use, lock not available
			"25P03", "25P04", // the session was ended by a timeout
			"57014", "57P01", "57P02", "57P03", "57P05": // cancelled, shut down, crashed, starting, idle
			return true
		}
		// Connection exceptions but for a protocol violation, and a lack of resources.
		return (strings.HasPrefix(code, "08") && code != "08P01") || strings.HasPrefix(code, "53")
	}
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, context.DeadlineExceeded) || errors.Is(err, pgconn.ErrConnClosed)
}

func explain(db config.Database, err error) error {
	return fmt.Errorf("cannot connect to PostgreSQL at %s: %w", address(db), err)
}
