package pipeline

import (
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func TestStreamGoesOnAfterPostgresRestartsOrCrashes(t *testing.T) {
	r := audit.NewPrivate(t, nil, audit.Accounts(100))
	r.Start()
	ledger, writers := r.Ledger(), r.Write(audit.Workload{Keys: 100, Large: true})
	for i, end := range []func(stack.T){r.DB.Server.Stop, r.DB.Server.Kill} { // a crash takes the slot back in time
		writers.Advance(100)
		end(t)
		r.DB.Server.Start(t)
		r.Walpost.AwaitLogCount(t, "msg=streaming", i+2)
	}
	writers.Advance(50)
	writers.Stop()
	ledger.Check()
}

func TestPostgresShutsDownWhileKafkaIsAway(t *testing.T) {
	r := audit.NewPrivate(t, properties{"wal_sender_timeout": "0"}, orders)
	kafka := r.Kafka.Proxy(t)
	r.Properties["bootstrap.servers"] = kafka.Addr
	r.Start()
	kafka.Blackhole()
	r.Exec("INSERT INTO orders VALUES (1, 'new')")
	r.DB.Server.Stop(t) // it waits for a confirmation that cannot come, unless we hang up
	r.DB.Server.Start(t)
	kafka.Restore()
	r.Expect("orders", `c {"id":1,"status":"new"}`)
}

func TestStreamGoesOnAfterLinksBreak(t *testing.T) {
	r := audit.New(t, audit.Accounts(100), audit.Partitions(3))
	kafka, postgres := r.Kafka.Proxy(t), stack.NewProxy(t, r.DB.Server.Addr)
	r.Properties["bootstrap.servers"], r.Properties["database.port"] = kafka.Addr, postgres.Port()
	r.Start()
	ledger, writers := r.Ledger(), r.Write(audit.Workload{Keys: 100, Large: true})
	for _, link := range []*stack.Proxy{kafka, postgres} {
		// Held replies that are then lost leave the outcome of a write or a commit unknown.
		for _, fault := range []func(){link.Refuse, link.HoldReplies, link.HoldReplies, link.Blackhole} {
			fault()
			writers.Advance(40)
			link.Cut()
			link.Restore()
			r.Flush()
		}
	}
	writers.Stop()
	ledger.Check()
}

func TestRetriesEndWhereTheUserSays(t *testing.T) {
	r := audit.New(t, orders, properties{"errors.max.retries": "2"})
	postgres := stack.NewProxy(t, r.DB.Server.Addr)
	r.Properties["database.port"] = postgres.Port()
	r.Start()
	postgres.Refuse()
	r.Fails("giving up after 2 retries")
}

func TestTerminationDoesNotWaitForAServerThatIsAway(t *testing.T) {
	r := audit.New(t, orders)
	kafka, postgres := r.Kafka.Proxy(t), stack.NewProxy(t, r.DB.Server.Addr)
	r.Properties["bootstrap.servers"], r.Properties["database.port"] = kafka.Addr, postgres.Port()
	r.Start()
	kafka.Blackhole()
	written := stack.Value[string](t, r.DB, "INSERT INTO orders VALUES (1, 'new') RETURNING pg_current_wal_insert_lsn()::text")
	r.DB.Await(t, "SELECT sent_lsn > $2::pg_lsn FROM pg_stat_replication JOIN pg_replication_slots ON pid = active_pid WHERE slot_name = $1",
		r.DB.Name, written)
	postgres.Blackhole()
	r.Stop()
	for _, link := range []*stack.Proxy{kafka, postgres} {
		link.Refuse()
		link.Restore()
	}
	r.Start()
	r.Expect("orders", `c {"id":1,"status":"new"}`)
}
