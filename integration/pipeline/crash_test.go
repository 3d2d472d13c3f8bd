package pipeline

import (
	"math/rand/v2"
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func TestEveryChangeArrivesOnceThroughKillsOfEitherSide(t *testing.T) {
	const rows, rounds = 5000, 8
	r := audit.New(t, audit.Accounts(rows), audit.Partitions(3), properties{"provide.transaction.metadata": "true"})
	writers := r.Write(audit.Workload{Keys: rows / 2, Large: true})
	midSnapshot := r.Valve().HoldAt("row 4900.")
	r.Launch()
	ledger := r.Ledger()
	sink := r.NewSink()
	sink.Launch("sink")
	midSnapshot.Await()
	writers.Advance(50)
	r.Kill()
	midSnapshot.Release()
	r.Start()

	random := rand.New(rand.NewPCG(3, 3))
	for range rounds {
		writers.Advance(random.IntN(120))
		switch random.IntN(4) {
		case 0:
			if sink.Process.Exited() {
				t.Fatal("the sink ended by itself")
			}
			sink.Process.Kill(t)
			sink.Launch("sink")
		case 1:
			r.Kill()
			r.Launch() // the next kill may fall inside its start
		default:
			r.Kill()
			r.Start()
		}
	}
	writers.Stop()
	ledger.Check()
	sink.AwaitEqual("accounts", audit.AccountColumns)
	r.CheckTransactions("accounts", "fence")
}

func TestOneProcessKeepsASecondDatabaseEqualThroughKills(t *testing.T) {
	r := audit.New(t, audit.Accounts(500), audit.Partitions(3), properties{"value.converter.schemas.enable": "true"})
	writers := r.Write(audit.Workload{Keys: 500, Large: true})
	sink := r.NewSink()
	sink.Launch("run")
	ledger := r.Ledger()
	for range 3 {
		sink.Process.AwaitLog(t, "msg=streaming")
		writers.Advance(100)
		sink.Process.Kill(t)
		sink.Launch("run")
	}
	writers.Stop()
	r.Walpost = sink.Process
	ledger.Check()
	sink.AwaitEqual("accounts", audit.AccountColumns)
	r.Stop()
}

// The server is private, since another test's open transaction would delay the slot, and that logs a warning.
func TestTerminationUnderLoadIsClean(t *testing.T) {
	r := audit.NewPrivate(t, nil, audit.Accounts(100))
	r.Start()
	ledger, writers := r.Ledger(), r.Write(audit.Workload{Keys: 100, Large: true})
	for range 3 {
		writers.Advance(60)
		r.Stop()
		if r.Logged("level=ERROR") || r.Logged("level=WARN") {
			t.Errorf("a clean stop logged:\n%s", r.Walpost.Log())
		}
		open, err := r.Kafka.Admin(t).DescribeTransactions(t.Context(), "walpost."+r.DB.Name+"."+r.DB.Name)
		stack.Check(t, "describing the connector's transaction", err)
		for _, transaction := range open {
			if transaction.State == "Ongoing" {
				t.Error("a Kafka transaction was left open, which holds up every reader")
			}
		}
		r.Start()
	}
	writers.Stop()
	ledger.Check()
}

func TestSecondCopyWaitsAndTakesOver(t *testing.T) {
	r := audit.New(t, audit.Accounts(100))
	r.Start()
	leader, ledger, writers := r.Walpost, r.Ledger(), r.Write(audit.Workload{Keys: 100})
	standby := r.Launch()
	r.AwaitLine("waiting as a standby")
	writers.Advance(100)
	r.Flush()
	if r.Logged("msg=streaming") {
		t.Fatal("the second copy streams beside the first")
	}
	r.Walpost = leader
	if r.Logged("level=WARN") || r.Logged("level=ERROR") {
		t.Fatal("the second copy disturbed the first")
	}
	r.Kill()
	r.Walpost = standby
	r.AwaitLine("msg=streaming")
	writers.Advance(50)
	writers.Stop()
	ledger.Check()
}

func TestWaitingCopyStopsOnTermination(t *testing.T) {
	r := audit.New(t, orders)
	r.Start()
	r.Launch()
	r.AwaitLine("waiting as a standby")
	r.Stop()
}

func TestFrozenCopyThatWakesAfterATakeOverAddsNothing(t *testing.T) {
	r := audit.New(t, audit.Accounts(100))
	r.Start()
	zombie, ledger, writers := r.Walpost, r.Ledger(), r.Write(audit.Workload{Keys: 100})
	writers.Advance(50)
	zombie.Freeze(t)
	writers.Advance(50) // these wait in its socket
	r.Exec("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE slot_name = $1", r.DB.Name)
	r.Start()
	r.Flush()
	zombie.Thaw(t)
	zombie.AwaitLog(t, "waiting as a standby")
	writers.Advance(50)
	writers.Stop()
	ledger.Check()
	if r.Logged("level=WARN") {
		t.Error("the woken copy disturbed its successor")
	}
}
