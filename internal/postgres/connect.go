// Package postgres opens connections to PostgreSQL, and explains its errors.
package postgres

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walpost/walpost/internal/awsiam"
	"github.com/walpost/walpost/internal/certs"
	"github.com/walpost/walpost/internal/config"
)

const (
	connectTimeout = 15 * time.Second
	closeTimeout   = 3 * time.Second
)

// keepAlive notices a dead link within a minute.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 20 * time.Second, Interval: 10 * time.Second, Count: 3}

// Connect opens a session whose settings are pinned, so that a value has one text form whatever the defaults
// of the server, database and role. The purpose shows in pg_stat_activity. A context that ends during a statement
// cancels it on the server too, and closes the session.
//
// The search_path is pg_catalog alone. [ApplicationSearchPath] gives one transaction the role's own.
// A target may be behind a pooler, so change its settings with [Set] and never with SET.
// Text from a SQL_ASCII database arrives as it is stored, and so may not be valid UTF-8.
func Connect(ctx context.Context, db config.Database, purpose string) (*pgx.Conn, error) {
	return connect(ctx, db, purpose, catalogOnly)
}

// ConnectAsApplication is [Connect] with the role's usual search_path, for SQL that the user wrote and for
// tables whose triggers and defaults expect it.
func ConnectAsApplication(ctx context.Context, db config.Database, purpose string) (*pgx.Conn, error) {
	return connect(ctx, db, purpose, nil)
}

func connect(ctx context.Context, db config.Database, purpose string, settings map[string]string) (*pgx.Conn, error) {
	db, err := choose(ctx, db)
	if err != nil {
		return nil, err
	}
	var conn *pgx.Conn
	err = login(ctx, db, false, func(db config.Database) error {
		cfg, err := configure(ctx, db, purpose, settings)
		if err == nil {
			conn, err = pgx.ConnectConfig(ctx, cfg)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	conn.PgConn().CustomData()[hostKey] = config.Host{Name: db.Host, Port: db.Port}
	return conn, nil
}

// ConnectReplication opens a logical replication session with the same settings, and the given ones on top.
// A setting that the server's version does not have is left out.
func ConnectReplication(ctx context.Context, db config.Database, purpose string, settings map[string]string) (*pgconn.PgConn, error) {
	db, err := choose(ctx, db)
	if err != nil {
		return nil, err
	}
	all := maps.Clone(catalogOnly)
	maps.Copy(all, settings)
	db.InitialStatements = nil
	var conn *pgconn.PgConn
	err = login(ctx, db, true, func(db config.Database) error {
		cfg, err := configure(ctx, db, purpose, all)
		if err == nil {
			cfg.RuntimeParams["replication"], cfg.DialFunc = "database", dialFunc(db, true)
			conn, err = pgconn.ConnectConfig(ctx, &cfg.Config)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	conn.CustomData()[hostKey] = config.Host{Name: db.Host, Port: db.Port}
	return conn, nil
}

// hostKey is where a session's custom data has the host that was chosen for it.
const hostKey = "walpost host"

// SameServer returns db tied to the address that conn has reached, so that a list of hosts, a name with several
// addresses, or one that is moved to another server, cannot lead further sessions elsewhere. It also drops db.WrapConn.
func SameServer(db config.Database, conn *pgconn.PgConn) config.Database {
	if host, ok := conn.CustomData()[hostKey].(config.Host); ok {
		db = only(db, host)
	}
	if remote, ok := conn.Conn().RemoteAddr().(*net.TCPAddr); ok {
		db.Address = remote.AddrPort().Addr().Unmap()
	}
	db.WrapConn = nil
	return db
}

func configure(
	ctx context.Context, db config.Database, purpose string, settings map[string]string,
) (*pgx.ConnConfig, error) {
	// pgx fills the gaps from the PG* variables. Each that could change where or how we connect is closed here,
	// which leaves PGPASSWORD and ~/.pgpass for a missing password.
	query := url.Values{
		"host": {db.Host}, "port": {strconv.Itoa(int(db.Port))}, "user": {db.User}, "dbname": {db.Name},
		"sslmode": {"disable"}, "sslrootcert": {""}, "sslcert": {""}, "sslkey": {""}, "sslnegotiation": {"postgres"},
		"target_session_attrs": {"any"},
	}
	cfg, err := pgx.ParseConfig("postgres:///?" + strings.ReplaceAll(query.Encode(), "+", "%20"))
	if err != nil {
		return nil, fmt.Errorf("PostgreSQL at %s: %w", address(db), err)
	}
	if db.Password != "" || db.OwnPassword {
		cfg.Password = string(db.Password)
	}
	if db.IAM != nil {
		if cfg.Password, err = awsiam.RDSToken(ctx, *db.IAM, address(db), db.User); err != nil {
			return nil, fmt.Errorf("cannot connect to PostgreSQL at %s: %w", address(db), err)
		}
	}
	cfg.ConnectTimeout, cfg.ValidateConnect = connectTimeout, demandRole(db.ServerType)
	cfg.ChannelBinding = cmp.Or(db.ChannelBinding, cfg.ChannelBinding)
	cfg.RequireAuth = cmp.Or(db.RequireAuth, cfg.RequireAuth)
	applicationName, w := "walpost "+purpose, &wire{}
	cfg.RuntimeParams = startupParameters(db, applicationName)
	cfg.AfterConnect = prepareSession(db, applicationName, settings, w)
	if db.IsTarget {
		// This mode names no prepared statement, and takes no more round trips than the default.
		cfg.BuildFrontend, cfg.DefaultQueryExecMode = w.frontend, pgx.QueryExecModeCacheDescribe
	}
	route(&cfg.Config, db)
	return cfg, nil
}

// route sets where cfg dials, and in which order it tries with and without TLS.
func route(cfg *pgconn.Config, db config.Database) {
	if db.Address.IsValid() {
		cfg.LookupFunc = func(context.Context, string) ([]string, error) { return []string{db.Address.String()}, nil }
	}
	cfg.DialFunc = dialFunc(db, false)
	if db.SSLMode == config.SSLDisable || isSocket(db) {
		return
	}
	secure := &tls.Config{InsecureSkipVerify: true} // Only the verify-* modes check the server, and those set db.TLS.
	if db.TLS != nil {
		secure = db.TLS
	}
	secure = certs.ForHost(secure, db.Host)
	if db.DirectTLS {
		secure.NextProtos, cfg.SSLNegotiation = []string{"postgresql"}, "direct"
	}
	switch db.SSLMode {
	case config.SSLAllow:
		cfg.Fallbacks = []*pgconn.FallbackConfig{{Host: cfg.Host, Port: cfg.Port, TLSConfig: secure}}
	case config.SSLPrefer, "":
		cfg.TLSConfig, cfg.Fallbacks = secure, []*pgconn.FallbackConfig{{Host: cfg.Host, Port: cfg.Port}}
	default:
		cfg.TLSConfig = secure
	}
}

func dialFunc(db config.Database, replication bool) pgconn.DialFunc {
	dialer := &net.Dialer{KeepAliveConfig: keepAlive}
	if replication {
		dialer.Control = func(network, address string, socket syscall.RawConn) error {
			err := limitUnacknowledged(network, address, socket)
			return errors.Join(err, narrowLocalStream(network, address, socket))
		}
	} else if !db.IsTarget { // A target that waits for a lock rightly stops taking what a sink sends.
		dialer.Control = limitUnacknowledged
	}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dialer.DialContext(ctx, network, address)
		if err == nil && db.WrapConn != nil {
			conn = db.WrapConn(conn)
		}
		return conn, err
	}
}

func isSocket(db config.Database) bool { return strings.HasPrefix(db.Host, "/") }

func address(db config.Database) string {
	return net.JoinHostPort(db.Host, strconv.Itoa(int(db.Port)))
}

// Close ends a session without waiting long for a server that is gone.
func Close(conn interface{ Close(context.Context) error }) {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	_ = conn.Close(ctx) // The socket is closed whatever the result.

	// pgx cancels an interrupted statement in the background. A process that exits first leaves it running.
	var done chan struct{}
	switch c := conn.(type) {
	case *pgx.Conn:
		done = c.PgConn().CleanupDone()
	case *pgconn.PgConn:
		done = c.CleanupDone()
	default:
		return
	}
	select {
	case <-done:
	case <-ctx.Done():
	}
}
