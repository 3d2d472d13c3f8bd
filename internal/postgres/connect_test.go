package postgres_test

import (
	"context"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walpost/walpost/integration/stack"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/postgres"
)

func TestMain(m *testing.M) { stack.Main(m) }

func settings(db *stack.Database) config.Database {
	port, _ := strconv.ParseUint(db.Server.Port(), 10, 16)
	return config.Database{Host: db.Server.Host(), Port: uint16(port), User: "postgres", Name: db.Name}
}

func TestValuesHaveOneTextWhateverTheDefaults(t *testing.T) {
	t.Setenv("PGTZ", "Asia/Tokyo")
	t.Setenv("PGOPTIONS", "-c DateStyle=German")
	db := stack.NewDatabase(t, "ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
	for _, setting := range []string{
		"bytea_output = escape", "DateStyle = 'SQL, DMY'", "IntervalStyle = sql_standard", "TimeZone = 'America/Lima'",
		"extra_float_digits = -10", "statement_timeout = 1", "client_encoding = LATIN1",
	} {
		db.Server.Database("postgres").Exec(t, "ALTER DATABASE "+db.Name+" SET "+setting)
	}
	cfg := settings(db)
	cfg.InitialStatements = []string{"SET TimeZone = 'Asia/Kathmandu'"}
	conn, err := postgres.Connect(t.Context(), cfg, "test")
	stack.Check(t, "connecting", err)
	defer postgres.Close(conn)
	stream, err := postgres.ConnectReplication(t.Context(), cfg, "test", map[string]string{"not_in_this_version": "1"})
	stack.Check(t, "connecting for replication", err)
	defer postgres.Close(stream)

	const query = `SELECT concat_ws(' ', '\x00ff'::bytea, timestamptz '2024-01-02 03:04+01', interval '1 mon 2 s', 0.1::float8 + 0.2, chr(233), 1234.5::money, pg_sleep(0.02))`
	const want = `\x00ff 2024-01-02 02:04:00+00 P1MT2S 0.30000000000000004 é $1,234.50 `
	for name, session := range map[string]*pgconn.PgConn{"ordinary": conn.PgConn(), "replication": stream} {
		results, err := session.Exec(t.Context(), query).ReadAll()
		stack.Check(t, "querying", err)
		if got := string(results[0].Rows[0][0]); got != want {
			t.Errorf("the %s session gives %q", name, got)
		}
	}
}

func TestAnInterruptedStatementIsCancelledOnTheServer(t *testing.T) {
	db := stack.NewDatabase(t)
	conn, err := postgres.Connect(t.Context(), settings(db), "test")
	stack.Check(t, "connecting", err)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = conn.Exec(ctx, "SELECT pg_sleep(3600)")
		postgres.Close(conn)
	}()
	const sleepers = "SELECT count(*) = $1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'"
	db.Await(t, sleepers, 1)
	cancel()
	<-done
	db.Await(t, sleepers, 0)
}

func TestSideSessionsReachTheSameAddressUnwrapped(t *testing.T) {
	var wrapped atomic.Int32
	cfg := settings(stack.NewDatabase(t))
	cfg.SSLMode = config.SSLDisable
	cfg.WrapConn = func(conn net.Conn) net.Conn { wrapped.Add(1); return conn }
	stream, err := postgres.ConnectReplication(t.Context(), cfg, "test", nil)
	stack.Check(t, "connecting for replication", err)
	defer postgres.Close(stream)

	cfg.Host = "not a host name"
	side, err := postgres.Connect(t.Context(), postgres.SameServer(cfg, stream), "test")
	stack.Check(t, "connecting beside it", err)
	postgres.Close(side)
	if n := wrapped.Load(); n != 1 {
		t.Errorf("%d sockets were wrapped", n)
	}
}

func TestAFailureToConnectSaysWhetherItMayPass(t *testing.T) {
	db := stack.NewDatabase(t)
	_, closed, _ := net.SplitHostPort(stack.FreeAddr(t))
	port, _ := strconv.ParseUint(closed, 10, 16)
	for cure, c := range map[string]struct {
		change    func(*config.Database)
		transient bool
	}{
		"check that the server runs":                 {func(d *config.Database) { d.Port = uint16(port) }, true},
		"check the database in connection.url":       {func(d *config.Database) { d.Name, d.IsTarget = "no such & name", true }, false},
		"statement 2 of database.initial.statements": {func(d *config.Database) { d.InitialStatements = []string{"SELECT", "nonsense"} }, false},
	} {
		cfg := settings(db)
		c.change(&cfg)
		_, err := postgres.Connect(t.Context(), cfg, "test")
		if err == nil || !strings.Contains(err.Error(), cure) || postgres.Transient(err) != c.transient {
			t.Errorf("want %q and transient=%t, got: %v", cure, c.transient, err)
		}
	}
}
