//go:build failover

package failover

import (
	"slices"
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

const documents = `
	CREATE TABLE documents (id int PRIMARY KEY, n int, body text);
	ALTER TABLE documents ALTER body SET STORAGE EXTERNAL;
	INSERT INTO documents SELECT i, 0, repeat(md5(i::text), 200) FROM generate_series(1, 3) i;`

// matchEveryone has commits wait for whoever reads the log, once the connector streams.
func matchEveryone(r *audit.Rig) {
	r.Helper()
	r.Start()
	configure(r, r.DB, "synchronous_standby_names", "*")
	r.AwaitLine("level=WARN", "synchronous_standby_names matches walpost")
}

func TestCommitsWaitForTheRealStandbyAndNotForKafkaThoughTheSettingMatchesBoth(t *testing.T) {
	r := audit.NewPrivate(t, nil, documents)
	kafka := r.Kafka.Proxy(t)
	r.Properties["bootstrap.servers"] = kafka.Addr
	matchEveryone(r) // Of two that match, the server takes the one that came first.
	r.Exec("SET synchronous_commit = local; SELECT pg_create_physical_replication_slot('standby', true)")
	stack.StartPostgres(t, stack.PostgresConfig{CopyOf: r.DB.Server, Settings: properties{"primary_slot_name": "standby"}})
	r.DB.Await(t, "SELECT count(*) = 1 FROM pg_stat_replication WHERE application_name = 'walreceiver' AND state = 'streaming'")

	kafka.Blackhole()
	for range 10 {
		r.Exec("UPDATE documents SET n = n + 1")
	}
	kafka.Restore()
	r.Mirrors("documents")
	written := stack.Value[string](t, r.DB, "SELECT pg_current_wal_flush_lsn()::text")
	r.DB.Await(t, "SELECT confirmed_flush_lsn >= $2::pg_lsn FROM pg_replication_slots WHERE slot_name = $1", r.DB.Name, written)
}

func TestLargeValuesOfACommitThatWaitsForTheConnectorFollowIt(t *testing.T) {
	r := audit.NewPrivate(t, nil, documents)
	sink := r.NewSink()
	matchEveryone(r)
	sink.Launch("sink")

	// This change is visible, but its table is locked by a commit that waits behind it.
	sink.AwaitEqual("documents", "id, n, body")
	r.Walpost.Freeze(t)
	r.Exec("SET synchronous_commit = local; UPDATE documents SET n = 2 WHERE id = 2")
	altered := r.Session("SELECT").Go("ALTER TABLE documents ALTER n SET DEFAULT 0")
	r.DB.Await(t, "SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'")
	r.Walpost.Thaw(t)
	<-altered

	// Each returns only once the connector has confirmed it.
	r.Exec("UPDATE documents SET n = 1")
	r.AwaitLine("level=WARN", "placeholders", "public.documents")
	r.Exec("UPDATE documents SET id = 4 WHERE id = 1")
	r.Exec("INSERT INTO documents VALUES (5, 0, repeat('five', 2000)); UPDATE documents SET id = 6 WHERE id = 5")

	sink.AwaitEqual("documents", "id, n, body")
	r.Await("a topic that replays to whole rows", func() bool { return slices.Equal(audit.Replay(r.Events("documents")), r.Rows("TABLE documents")) })
}

func TestSnapshotsEndThoughEveryCommitWaitsForTheConnector(t *testing.T) {
	r := audit.NewPrivate(t, nil, audit.Accounts(200)+signals, properties{"signal.data.collection": "public.signals"})
	matchEveryone(r)
	ledger, writers := r.Ledger(), r.Write(audit.Workload{Keys: 200})
	writers.Advance(10)
	signal(r, "whole", "blocking")
	r.Walpost.AwaitLogCount(t, "snapshot finished", 2)
	signal(r, "chunks", "incremental")
	r.AwaitLine("backfill finished", "chunks")
	writers.Stop()
	ledger.Check()
}
