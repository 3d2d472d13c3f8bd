package pipeline

import (
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func TestEverydayConfigRunsUnderTheLeastPrivileges(t *testing.T) {
	t.Parallel()
	server := stack.StartPostgres(t, stack.PostgresConfig{HBA: []string{"host all cdc 127.0.0.1/32 scram-sha-256"}})
	r := audit.On(t, server.NewDatabase(t), audit.Accounts(3000)+`
		CREATE TABLE signals (id varchar(42) PRIMARY KEY, type varchar(32) NOT NULL, data varchar(2048));
		CREATE ROLE cdc LOGIN REPLICATION PASSWORD 'open sesame';
		GRANT SELECT ON accounts, fence TO cdc;
		GRANT INSERT ON signals TO cdc;
		CREATE PUBLICATION ready FOR TABLE accounts, fence, signals`)
	r.Properties = properties{
		"connector.class":              "io.debezium.connector.postgresql.PostgresConnector",
		"plugin.name":                  "pgoutput",
		"database.hostname":            server.Host(),
		"database.port":                server.Port(),
		"database.user":                "cdc",
		"database.password":            "${file:" + stack.WriteFile(t, "secrets.properties", "password=open sesame\n") + ":password}",
		"database.dbname":              r.DB.Name,
		"slot.name":                    r.DB.Name,
		"publication.name":             "ready",
		"topic.prefix":                 r.DB.Name,
		"table.include.list":           "public.accounts,public.fence",
		"snapshot.mode":                "initial",
		"heartbeat.interval.ms":        "1000",
		"signal.data.collection":       "public.signals",
		"provide.transaction.metadata": "true",
		"bootstrap.servers":            r.Kafka.Addr,
	}
	r.Start()
	ledger, writers := r.Ledger(), r.Write(audit.Workload{Keys: 3000, Large: true})
	r.Exec(`INSERT INTO signals VALUES ('fill', 'execute-snapshot', '{"data-collections": ["public.accounts"]}')`)
	r.AwaitLine("backfill finished")
	writers.Advance(20)
	writers.Stop()
	if reads := audit.Count(ledger.Check(), "r"); reads < 5000 {
		t.Errorf("the snapshot and the backfill of 3000 rows read %d", reads)
	}
	r.CheckTransactions("accounts", "signals", "fence")
	r.Kafka.Read(t, "__debezium-heartbeat."+r.DB.Name, 1)
	r.Stop()
	if r.Logged("level=WARN") || r.Logged("level=ERROR") || r.Logged("sesame") {
		t.Error("the log has a complaint or the password")
	}
}

func TestMissingGrantIsNamedWithItsCure(t *testing.T) {
	t.Parallel()
	const ready = "CREATE PUBLICATION ready FOR TABLE orders, fence;"
	for cure, grants := range map[string]string{
		"GRANT SELECT ON public.orders TO": ready + "GRANT SELECT ON fence TO %[1]s",
		"CREATE PUBLICATION ready FOR":     "GRANT SELECT ON orders, fence TO %[1]s",
		"REPLICATION":                      ready + "GRANT SELECT ON orders, fence TO %[1]s; ALTER ROLE %[1]s NOREPLICATION",
	} {
		t.Run(cure, func(t *testing.T) {
			r := audit.New(t, orders, properties{"publication.name": "ready"})
			role := r.Role(grants)
			r.Launch()
			r.Fails(cure, role)
			r.Equal("the slots left behind", len(r.DB.Rows(t, "SELECT FROM pg_replication_slots WHERE database = $1", r.DB.Name)), 0)
		})
	}
}
