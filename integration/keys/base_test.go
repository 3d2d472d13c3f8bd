//go:build keys

package keys

import (
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func TestWholeTransactionsAreAppliedAfterAMoveToANewCluster(t *testing.T) {
	const schema = "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY);"
	r := audit.NewPrivate(t, nil, schema+"INSERT INTO a VALUES (1)", withTransactions)
	for range 3 { // The new cluster's LSNs must be lower.
		r.Exec("SELECT pg_logical_emit_message(false, 'filler', ''), pg_switch_wal()")
	}
	r.Start()
	sink := startSink(r, "", properties{"consistency": "transaction", "truncate.mode": "apply"})
	drain(r, sink)
	r.Stop()

	server := stack.StartPostgres(t, stack.PostgresConfig{})
	server.Database("postgres").Exec(t, "CREATE DATABASE "+r.DB.Name)
	r.DB, r.Properties["database.port"] = server.Database(r.DB.Name), server.Port()
	r.Exec(schema + "CREATE TABLE fence (id int PRIMARY KEY); INSERT INTO a VALUES (1), (2)")
	r.Exits(r.Command("offsets", "reset", "--yes"), 0)
	r.Start()
	sink.AwaitEqual("a", "id")

	r.Exec("INSERT INTO b SELECT id FROM a; TRUNCATE a")
	sink.AwaitEqual("b", "id")
	checkCopy(r, sink, "a", "id")
}
