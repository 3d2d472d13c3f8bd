//go:build hosted

package hosted

import (
	"bytes"
	"net"
	"net/netip"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/integration/stack"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/postgres"
)

func databaseAt(address string, db *stack.Database) config.Database {
	at := netip.MustParseAddrPort(address)
	return config.Database{
		Host: at.Addr().String(), Port: at.Port(), User: "postgres", Name: db.Name, SSLMode: config.SSLDisable,
	}
}

func TestEveryKindOfRequestThroughAPoolerHasOurSettings(t *testing.T) {
	t.Parallel()
	db := stack.NewDatabase(t)
	awkwardDefaults(t, db)
	pooler := stack.StartPgBouncer(t, db.Server, poolers["transaction mode"])
	cfg := databaseAt(pooler.Addr, db)
	cfg.IsTarget = true
	ctx := t.Context()
	conn, err := postgres.Connect(ctx, cfg, "test")
	stack.Check(t, "connecting", err)
	defer postgres.Close(conn)
	stack.Check(t, "setting", postgres.Set(ctx, conn, map[string]string{"default_transaction_read_only": "on"}))

	const query = `SELECT concat_ws(' ', '\x00'::bytea, current_setting('transaction_isolation'),
		current_setting('transaction_read_only'))`
	var got string
	for kind, request := range map[string]func() error{
		"simple":   func() error { return conn.QueryRow(ctx, query, pgx.QueryExecModeSimpleProtocol).Scan(&got) },
		"extended": func() error { return conn.QueryRow(ctx, query).Scan(&got) },
		"batch": func() error {
			batch := &pgx.Batch{}
			batch.Queue(query).QueryRow(func(row pgx.Row) error { return row.Scan(&got) })
			return conn.SendBatch(ctx, batch).Close()
		},
		"transaction": func() error {
			return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error { return tx.QueryRow(ctx, query).Scan(&got) })
		},
	} {
		// The first fails before the settings are applied, and the second after.
		for sql, code := range map[string]string{"nonsense": "42601", "SELECT 1 / 0": "22012"} {
			if _, err := conn.Exec(ctx, sql); postgres.Code(err) != code {
				t.Errorf("%s gives %v", sql, err)
			}
		}
		got = ""
		if err := request(); err != nil || got != `\x00 read committed on` {
			t.Errorf("%s: got %q, %v", kind, got, err)
		}
	}
	checkNothingLeftBehind(t, pooler, db)
}

// otherProcessID changes the process ID that a server announces, as a proxy does that routes cancel requests.
type otherProcessID struct{ net.Conn }

func (c otherProcessID) Read(p []byte) (int, error) {
	const backendKeyData = "K\x00\x00\x00\x0c"
	n, err := c.Conn.Read(p)
	if at := bytes.Index(p[:n], []byte(backendKeyData)); at >= 0 {
		p[at+len(backendKeyData)] ^= 0x40
	}
	return n, err
}

func TestAProxyThatGivesEachClientABackendMayServeASource(t *testing.T) {
	t.Parallel()
	db := stack.NewDatabase(t)
	cfg := databaseAt(db.Server.Addr, db)
	cfg.WrapConn = func(conn net.Conn) net.Conn { return otherProcessID{conn} }
	conn, err := postgres.ConnectReplication(t.Context(), cfg, "test", nil)
	stack.Check(t, "connecting", err)
	defer postgres.Close(conn)
	results, err := conn.Exec(t.Context(), "SHOW search_path").ReadAll()
	stack.Check(t, "reading a setting", err)
	if path := string(results[0].Rows[0][0]); path != "pg_catalog" || conn.PID() < 1<<30 {
		t.Errorf("process %d has the search_path %s", conn.PID(), path)
	}
}
