//go:build soak

// Package soak has the tests of the connector that take minutes.
package soak

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

var (
	seed   = flag.Uint64("seed", 1, "decides the order of the faults")
	rounds = flag.Int("rounds", 60, "the number of faults")
)

func TestMain(m *testing.M) { audit.Main(m) }

func TestEveryChangeArrivesOnceThroughAnyMixOfFaultsAndSnapshots(t *testing.T) {
	t.Parallel()
	for _, readOnly := range []string{"false", "true"} {
		t.Run("read.only="+readOnly, func(t *testing.T) {
			r := audit.NewPrivate(t, nil, audit.Accounts(1000)+"CREATE TABLE signals (id serial PRIMARY KEY, type text, data text); ALTER TABLE signals ALTER id TYPE text",
				audit.Partitions(3), stack.Properties{
					"provide.transaction.metadata": "true", "heartbeat.interval.ms": "200", "snapshot.max.threads": "2",
					"signal.data.collection": "public.signals", "incremental.snapshot.chunk.size": "20", "read.only": readOnly,
				})
			kafka := r.Kafka.Proxy(t)
			r.Properties["bootstrap.servers"] = kafka.Addr
			sink, writers := r.NewSink(), r.Write(audit.Workload{Keys: 1000, Large: true})
			r.Start()
			sink.Launch("sink")
			ledger := r.Ledger()

			snapshot := func(kind string) func() {
				return func() {
					r.Exec("INSERT INTO signals (type, data) VALUES ('execute-snapshot', $1)",
						fmt.Sprintf(`{"type": %q, "data-collections": ["public.accounts"]}`, kind))
				}
			}
			faults := []func(){
				snapshot("incremental"),
				snapshot("blocking"),
				func() { r.Kill(); r.Start() },
				func() { r.Stop(); r.Start() },
				func() { sink.Process.Kill(t); sink.Launch("sink") },
				func() { r.DB.Server.Kill(t); r.DB.Server.Start(t) },
				func() { kafka.HoldReplies(); writers.Advance(10); kafka.Cut(); kafka.Restore() },
				func() {
					r.Exec("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name LIKE 'walpost%' ORDER BY random() LIMIT 1")
				},
			}
			random := rand.New(rand.NewPCG(*seed, 0))
			for range *rounds {
				faults[random.IntN(len(faults))]()
				writers.Advance(random.IntN(100))
			}
			writers.Stop()
			// Backfills run in turn, so all have ended when the one that the command follows has.
			r.Exits(r.Command("snapshot", "public.accounts"), 0)
			ledger.Check()
			r.CheckTransactions("accounts", "signals", "fence")
			sink.AwaitEqual("accounts", audit.AccountColumns)
		})
	}
}
