package postgres

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/retry"
)

// accountKey names the credentials that a connection was configured with, before any renewal.
type accountKey struct {
	address, database, user, password string
	replication                       bool
}

// accounts has the *retry.Logins of each accountKey that has logged in.
var accounts sync.Map

// loginError is a login that the server, or a proxy before it, has refused.
type loginError struct {
	error
	// transient is set if the same credentials have worked before, or if a proxy has blamed itself.
	transient bool
}

func (e *loginError) Unwrap() error { return e.error }

// login calls dial with renewed credentials, and calls it again for a few seconds while a transient refusal lasts.
// Its error is explained.
func login(ctx context.Context, db config.Database, replication bool, dial func(config.Database) error) error {
	key, logins := accountKey{address(db), db.Name, db.User, string(db.Password), replication}, &retry.Logins{}
	if known, ok := accounts.Load(key); ok {
		logins = known.(*retry.Logins)
	}
	backoff := retry.Backoff{Min: 250 * time.Millisecond, Max: time.Second}
	for {
		err := dial(db.Renewed())
		if err == nil {
			logins.Accepted()
			accounts.Store(key, logins)
			return nil
		}
		if _, dialled := errors.AsType[*pgconn.ConnectError](err); !dialled {
			return err
		}
		server := furthest(err)
		if server == nil || !refusesLogin(server) {
			return explain(db, err)
		}
		blameless := proxyUnavailable(server)
		if !logins.Refused(blameless) || !backoff.Wait(ctx) {
			return &loginError{explain(db, err), blameless || logins.Worked()}
		}
	}
}

// refusesLogin reports whether an answer to the startup message may be about the credentials.
// A proxy uses one code for wrong credentials and for a server that it cannot reach.
func refusesLogin(server *pgconn.PgError) bool {
	const invalidAuthorization = "28"
	return strings.HasPrefix(server.Code, invalidAuthorization) || server.Code == internalError || fromProxy(server)
}

// blamesClient matches the messages in which a proxy objects to who the client is, or to what it asks for.
// Proxies word their messages in English, whatever lc_messages is.
var blamesClient = regexp.MustCompile(
	`(?i)password|auth|rejected|not found|no such|not exist|not allowed|unsupported|ssl|tls`)

// proxyUnavailable reports whether a proxy has refused a login for a reason of its own.
func proxyUnavailable(server *pgconn.PgError) bool {
	return (server.Code == internalError || fromProxy(server)) && !blamesClient.MatchString(server.Message)
}
