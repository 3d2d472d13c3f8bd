package worker_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/walpost/walpost/integration/stack"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/monitor"
	inprocess "github.com/walpost/walpost/internal/worker"
)

func TestAFailedConnectorLeavesTheRestAlone(t *testing.T) {
	t.Parallel()
	bad, good := newShop(t), newShop(t)
	w := startWorker(t, newGroup(t))
	w.run(t, "good", good.Connector())
	w.run(t, "bad", bad.Connector())
	bad.wantOrders(t, 1)
	good.wantOrders(t, 1)
	const reader = "SELECT active_pid FROM pg_replication_slots WHERE slot_name = $1"
	good.Await(t, "SELECT active FROM pg_replication_slots WHERE slot_name = $1", good.Name)
	before := stack.Value[int](t, good.Database, reader, good.Name)

	w.want(t, 204, "PUT", "/connectors/bad/stop", nil)
	w.await(t, "bad", "STOPPED")
	bad.DropSlot(t, bad.Name)
	w.want(t, 202, "PUT", "/connectors/bad/resume", nil)
	if trace := w.await(t, "bad", "RUNNING FAILED")[0].Trace; !strings.Contains(trace, "slot") {
		t.Errorf("the trace is %q", trace)
	}
	w.want(t, 200, "GET", "/health", nil)
	w.want(t, 200, "GET", "/healthz", nil)
	w.want(t, 503, "GET", "/readyz", nil, "connector bad: failed", "connector good: streaming")
	w.want(t, 200, "GET", "/metrics", nil, `name="good"`, `name="bad"`)

	w.want(t, 202, "POST", "/connectors/bad/restart?includeTasks=true&onlyFailed=true", nil, "RESTARTING")
	w.AwaitLogCount(t, "connector failed", 2)
	w.want(t, 202, "POST", "/connectors/good/restart?includeTasks=true&onlyFailed=true", nil)
	w.want(t, 200, "PUT", "/connectors/good/config", good.Connector())

	// The way out of a gap, through the API alone.
	w.want(t, 204, "PUT", "/connectors/bad/stop", nil)
	w.want(t, 200, "DELETE", "/connectors/bad/offsets", nil)
	w.want(t, 202, "PUT", "/connectors/bad/resume", nil)
	bad.wantOrders(t, 1, 1)

	good.order(t, 2)
	good.wantOrders(t, 1, 2)
	if after := stack.Value[int](t, good.Database, reader, good.Name); after != before {
		t.Errorf("the good connector was restarted")
	}
	w.want(t, 204, "DELETE", "/connectors/bad", nil)
	stack.Await(t, "an end to its metrics", func() bool { return !strings.Contains(w.do(t, "GET", "/metrics", nil).text, `name="bad"`) })
}

func TestAConnectorThatCouldNotStartIsRefusedUnlessItIsToStayStopped(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.Exec(t, "CREATE ROLE "+s.Name+" LOGIN")
	config, cure := stack.Merge(s.Connector(), props{"name": "orders", "database.user": s.Name}), "REPLICATION"
	w := startWorker(t, newGroup(t))
	found := decoded[struct {
		Configs []struct{ Value struct{ Errors []string } }
	}](t, w.want(t, 200, "PUT", "/connector-plugins/PostgresConnector/config/validate", config))
	if errors := fmt.Sprint(found.Configs); !strings.Contains(errors, cure) {
		t.Errorf("validation finds only %s", errors)
	}
	w.want(t, 400, "POST", "/connectors", request("orders", config), cure)
	w.want(t, 201, "POST", "/connectors", stoppedRequest("orders", config))
}

// tripwire is a log that panics, in the goroutine that writes to it, at the next line with a certain message.
type tripwire struct{ message *atomic.Value }

func (tripwire) Enabled(context.Context, slog.Level) bool { return true }
func (w tripwire) WithAttrs([]slog.Attr) slog.Handler     { return w }
func (w tripwire) WithGroup(string) slog.Handler          { return w }

func (w tripwire) Handle(_ context.Context, record slog.Record) error {
	if w.message.CompareAndSwap(record.Message, "") {
		panic("tripped over " + record.Message)
	}
	return nil
}

func TestAPanicFailsOnlyItsConnector(t *testing.T) {
	t.Parallel()
	bad, good, target := newShop(t), newShop(t), stack.NewDatabase(t)
	w, wire := newWorker(t, newGroup(t)), tripwire{new(atomic.Value)}
	cfg, err := config.LoadWorker(w.file, nil)
	stack.Check(t, "loading", err)
	ended := make(chan error)
	go func() { ended <- inprocess.Run(t.Context(), cfg, monitor.New(0, "test"), slog.New(wire)) }()
	t.Cleanup(func() { stack.Check(t, "running the worker", <-ended) })
	stack.Eventually(t, func() error {
		_, err := w.try(t, "GET", "/health", nil)
		return err
	})
	w.run(t, "good", good.Connector())
	w.awaitText(t, "/readyz", "good: streaming")
	good.order(t, 2)
	good.wantOrders(t, 1, 2)

	for _, c := range []struct {
		name, message string
		config        props
	}{
		{"bad", "streaming", bad.Connector()},
		{"bad", "heartbeat.action.query failed", stack.Merge(bad.Connector(), props{"heartbeat.interval.ms": "50", "heartbeat.action.query": "SELECT 1/0"})},
		{target.Name, "partitions assigned", good.sinkInto(target)},
	} {
		wire.message.Store(c.message)
		w.do(t, "PUT", "/connectors/"+c.name+"/config", c.config)
		if trace := w.await(t, c.name, "RUNNING FAILED")[0].Trace; !strings.Contains(trace, "tripped over "+c.message) || !strings.Contains(trace, "goroutine") {
			t.Errorf("the trace is %q", trace)
		}
	}
	good.order(t, 3)
	good.wantOrders(t, 1, 2, 3)

	bad.order(t, 2)
	for _, name := range []string{"bad", target.Name} {
		w.want(t, 204, "POST", "/connectors/"+name+"/tasks/0/restart", nil)
	}
	bad.wantOrders(t, 1, 2)
	awaitRows(t, target, 3)
}

func TestAWorkerThatStartsBeforeItsDatabaseWaitsForIt(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	proxy := stack.NewProxy(t, s.Server.Addr)
	_, port, _ := strings.Cut(proxy.Addr, ":")
	w := startWorker(t, newGroup(t))
	w.run(t, "orders", s.Connector(), props{"database.port": port, "retriable.restart.connector.wait.ms": "200"})
	s.wantOrders(t, 1)
	w.Stop(t)

	proxy.Refuse()
	s.order(t, 2)
	w.start(t, nil, "--stall-after=3s")
	if trace := w.await(t, "orders", "RUNNING FAILED")[0].Trace; !strings.Contains(trace, "cannot connect to PostgreSQL") {
		t.Errorf("the trace is %q", trace)
	}
	proxy.Restore()
	s.wantOrders(t, 1, 2)
	w.await(t, "orders", "RUNNING RUNNING")
}

func TestOnlyAStopDropsASlotThatIsToBeDroppedOnStop(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	w := startWorker(t, newGroup(t))
	w.run(t, "orders", s.Connector(), props{"slot.drop.on.stop": "true"})
	s.wantOrders(t, 1)
	w.want(t, 202, "PUT", "/connectors/orders/pause", nil)
	w.await(t, "orders", "PAUSED PAUSED")
	s.order(t, 2)
	w.want(t, 202, "PUT", "/connectors/orders/resume", nil)
	s.wantOrders(t, 1, 2)
	w.want(t, 204, "PUT", "/connectors/orders/stop", nil)
	s.Await(t, "SELECT count(*) = 0 FROM pg_replication_slots WHERE slot_name = $1", s.Name)
}
