// Package monitoring tests metrics, the canary and the health checks, from the outside of running processes.
package monitoring

import (
	"math"
	"net/http"
	"testing"

	"github.com/walpost/walpost/integration/stack"
)

func TestMain(m *testing.M) { stack.Main(m) }

type properties = stack.Properties

const (
	ok          = http.StatusOK
	unavailable = http.StatusServiceUnavailable
	// patience is the least that --stall-after takes.
	patience = "--stall-after=3s"
)

var unbounded = math.Inf(1)

// orders is a table with one row, and a function that waits while [shutGate] says so.
const orders = `
	CREATE TABLE orders (id int PRIMARY KEY, n int); INSERT INTO orders VALUES (1, 0);
	CREATE FUNCTION gate() RETURNS boolean LANGUAGE sql AS 'SELECT pg_advisory_xact_lock_shared(1) IS NOT NULL'`

// shutGate holds a lock that takes no transaction id, and so keeps no other test from making its slot.
func shutGate(t *testing.T, db *stack.Database) (open func()) {
	return hold(t, db, "SELECT pg_advisory_xact_lock(1)")
}

// hold runs a statement in a transaction that stays open until release is called.
func hold(t *testing.T, db *stack.Database, sql string) (release func()) {
	t.Helper()
	conn := db.Conn(t)
	_, err := conn.Exec(t.Context(), "BEGIN; "+sql)
	stack.Check(t, sql, err)
	return func() { stack.Check(t, "hanging up", conn.Close(t.Context())) }
}

// pipeline is a source with the table orders. Its connector is called source, and its sinks have the source's name.
type pipeline struct {
	t              *testing.T
	source, target *stack.Database
	kafka          *stack.Kafka
}

func newPipeline(t *testing.T) *pipeline {
	t.Parallel()
	return pipelineOn(t, stack.NewDatabase(t))
}

func pipelineOn(t *testing.T, source *stack.Database) *pipeline {
	source.Exec(t, orders)
	return &pipeline{t: t, source: source, kafka: stack.SharedKafka(t)}
}

func (p *pipeline) topic() string { return p.source.Name + ".public.orders" }

func (p *pipeline) connectorFile(own ...properties) string {
	usual := []properties{p.source.Connector(), p.kafka.Properties(), {"canary.interval.ms": "500", "retriable.restart.connector.wait.ms": "500"}}
	return stack.ConnectorFile(p.t, "source", append(usual, own...)...)
}

func (p *pipeline) launch(own ...properties) *stack.Monitored {
	return stack.StartMonitored(p.t, "connect", p.connectorFile(own...), patience)
}

// connect returns a connector that is streaming.
func (p *pipeline) connect(own ...properties) *stack.Monitored {
	p.t.Helper()
	connector := p.launch(own...)
	connector.AwaitLog(p.t, "msg=streaming")
	connector.Await(p.t, "/readyz", ok, "connector source: streaming")
	return connector
}

// targetBehind returns the settings for a target that is reached through a proxy.
func (p *pipeline) targetBehind() (*stack.Proxy, properties) {
	p.target = stack.NewDatabase(p.t)
	proxy := stack.NewProxy(p.t, p.target.Server.Addr)
	return proxy, properties{"connection.url": "postgres://postgres@" + proxy.Addr + "/" + p.target.Name + "?sslmode=disable"}
}

func (p *pipeline) launchSink(own ...properties) *stack.Monitored {
	if p.target == nil {
		p.target = stack.NewDatabase(p.t)
	}
	usual := []properties{p.kafka.Properties(), {"connection.url": p.target.URL(), "topics.regex": p.source.Name + `\.public\..*`}}
	return stack.StartMonitored(p.t, "sink", stack.ConnectorFile(p.t, p.source.Name, append(usual, own...)...), patience)
}

// sink returns a sink that has applied the first row.
func (p *pipeline) sink(own ...properties) *stack.Monitored {
	p.t.Helper()
	sink := p.launchSink(own...)
	p.target.Await(p.t, "SELECT count(*) > 0 FROM orders")
	sink.AwaitMetric(p.t, 0, 0, "walpost_sink_lag_records")
	sink.Await(p.t, "/readyz", ok, ": streaming")
	return sink
}

// wantStall waits until readiness fails and names the stage, and checks that a restart is not asked for.
func wantStall(t *testing.T, walpost *stack.Monitored, stage string, parts ...string) {
	t.Helper()
	walpost.Await(t, "/readyz", unavailable, append(parts, "stalled at "+stage+" for ")...)
	walpost.AwaitMetric(t, 1, 1, "walpost_stalled", `stage="`+stage+`"`)
	walpost.AwaitLog(t, "stage="+stage)
	stack.Check(t, "asking for health", walpost.Expect(t, "/healthz", ok))
}

func wantRecovery(t *testing.T, walpost *stack.Monitored) {
	t.Helper()
	walpost.Await(t, "/readyz", ok, ": streaming")
	walpost.AwaitMetric(t, 0, 0, "walpost_stalled")
	walpost.AwaitLog(t, "no longer stalled")
}

func address(proxy *stack.Proxy) properties {
	return properties{"database.hostname": proxy.Host(), "database.port": proxy.Port()}
}
