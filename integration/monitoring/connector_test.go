package monitoring

import (
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/walpost/walpost/integration/stack"
)

// These would hold up the other tests of a server, so they take turns on one of their own.
func TestStallsOfAWholeServer(t *testing.T) {
	t.Parallel()
	server := stack.StartPostgres(t, stack.PostgresConfig{})

	t.Run("an open transaction stalls the start, and is named", func(t *testing.T) {
		p := pipelineOn(t, server.NewDatabase(t))
		end := hold(t, p.source, "SET LOCAL application_name = 'forgotten'; SELECT pg_current_xact_id()")
		connector := p.launch()
		wantStall(t, connector, "start", "open transaction", "forgotten")
		end()
		wantRecovery(t, connector)
	})

	t.Run("a frozen walsender stalls the source, though no table is written", func(t *testing.T) {
		p := pipelineOn(t, server.NewDatabase(t))
		connector := p.connect()
		pid := stack.Value[int](t, p.source, "SELECT active_pid FROM pg_replication_slots WHERE slot_name = $1", p.source.Name)
		stack.Check(t, "freezing", syscall.Kill(pid, syscall.SIGSTOP))
		thaw := func() { _ = syscall.Kill(pid, syscall.SIGCONT) } // It may be gone.
		defer thaw()
		wantStall(t, connector, "source", "walsender")
		connector.AwaitMetric(t, 3, unbounded, "walpost_source_lag_seconds")
		thaw()
		wantRecovery(t, connector)
	})

	t.Run("a lock on a table whose value is read again stalls encoding", func(t *testing.T) {
		p := pipelineOn(t, server.NewDatabase(t))
		p.source.Exec(t, "ALTER TABLE orders ADD body text; UPDATE orders SET body = (SELECT string_agg(md5(g::text), '') FROM generate_series(1, 1000) g)")
		connector := p.connect()
		connector.Freeze(t)
		p.source.Exec(t, "UPDATE orders SET n = 1")
		unlock := hold(t, p.source, "LOCK orders")
		connector.Thaw(t)
		wantStall(t, connector, "encode")
		unlock()
		wantRecovery(t, connector)
	})
}

func TestASourceThatIsGoneStallsTheConnector(t *testing.T) {
	for name, fault := range map[string]func(*stack.Proxy){"silent": (*stack.Proxy).Blackhole, "refusing": (*stack.Proxy).Refuse} {
		t.Run(name, func(t *testing.T) {
			p := newPipeline(t)
			proxy := stack.NewProxy(t, p.source.Server.Addr)
			connector := p.connect(address(proxy))
			fault(proxy)
			wantStall(t, connector, "source")
			if name == "refusing" {
				connector.AwaitMetric(t, 2, unbounded, "walpost_retries_total", `stage="source"`)
			}
			proxy.Restore()
			wantRecovery(t, connector)
		})
	}
}

func TestABrokerThatIsGoneStallsTheConnectorAndItsLagsGrow(t *testing.T) {
	p := newPipeline(t)
	proxy := p.kafka.Proxy(t)
	connector := p.connect(properties{"bootstrap.servers": proxy.Addr})
	proxy.Blackhole()
	p.source.Exec(t, "INSERT INTO orders SELECT generate_series(2, 1001)")

	wantStall(t, connector, "kafka")
	connector.AwaitMetric(t, 3, unbounded, "walpost_source_lag_seconds")
	connector.AwaitMetric(t, 1000*50, unbounded, "walpost_slot_lag_bytes", `slot="`+p.source.Name+`"`)
	connector.AwaitMetric(t, 1000*100, unbounded, "walpost_queue_bytes")
	if early, _ := connector.Metric(t, "walpost_events_total", `op="create"`); early > 0 {
		t.Errorf("%g inserts are counted before Kafka has them", early)
	}

	proxy.Restore()
	wantRecovery(t, connector)
	connector.AwaitMetric(t, 1000, 1000, "walpost_events_total", `op="create"`)
	connector.AwaitMetric(t, 0, 1, "walpost_source_lag_seconds")
	connector.AwaitMetric(t, 0, 1000*10, "walpost_slot_lag_bytes")
	connector.AwaitMetric(t, 0, 0, "walpost_queue_bytes")
}

func TestASnapshotThatGetsNoRowsStalls(t *testing.T) {
	p := newPipeline(t)
	p.source.Exec(t, "ALTER TABLE orders ADD pad text DEFAULT repeat('x', 500); INSERT INTO orders SELECT generate_series(2, 2000); ANALYZE orders")
	open := shutGate(t, p.source)
	connector := p.launch(properties{
		"snapshot.select.statement.overrides":               "public.orders",
		"snapshot.select.statement.overrides.public.orders": "SELECT * FROM public.orders WHERE CASE WHEN id < 2000 THEN true ELSE public.gate() END",
	})
	wantStall(t, connector, "snapshot")
	connector.AwaitMetric(t, 1, 1, "walpost_snapshot_tables_remaining", `type="blocking"`)
	connector.AwaitMetric(t, 1, 1999, "walpost_snapshot_rows", `table="public.orders"`)
	connector.AwaitMetric(t, 1000, 4000, "walpost_snapshot_estimated_rows", `table="public.orders"`)

	open()
	wantRecovery(t, connector)
	connector.AwaitMetric(t, 2000, 2000, "walpost_events_total", `op="read"`)
	connector.AwaitMetric(t, 0, 0, "walpost_snapshot_tables_remaining")
	connector.AwaitNoMetric(t, "walpost_snapshot_rows")
}

func TestABackfillThatGetsNoRowsStallsUnlessItIsPaused(t *testing.T) {
	p := newPipeline(t)
	p.source.Exec(t, "CREATE TABLE signals (id text PRIMARY KEY, type text NOT NULL, data text)")
	connector := p.connect(properties{"signal.data.collection": "public.signals", "read.only": "true"})
	shutGate(t, p.source)
	p.source.Exec(t, `INSERT INTO signals VALUES ('a', 'execute-snapshot',
		'{"data-collections": ["public.orders"], "additional-conditions": [{"data-collection": "public.orders", "filter": "public.gate()"}]}')`)
	wantStall(t, connector, "backfill")
	connector.AwaitMetric(t, 1, 1, "walpost_snapshot_tables_remaining", `type="incremental"`)

	p.source.Exec(t, "INSERT INTO signals VALUES ('b', 'pause-snapshot', '{}')")
	wantRecovery(t, connector)
	connector.AwaitMetric(t, 1, 1, "walpost_snapshot_paused")
}

// registryBehind returns the settings for Avro values, with a registry that is reached through a proxy.
func registryBehind(t *testing.T, registry *srfake.Registry) (*stack.Proxy, properties) {
	proxy := stack.NewProxy(t, strings.TrimPrefix(registry.URL(), "http://"))
	return proxy, properties{"value.converter": "io.confluent.connect.avro.AvroConverter", "value.converter.schema.registry.url": "http://" + proxy.Addr}
}

// Each attempt connects and commits before it fails again, which must not pass for progress.
func TestARegistryThatIsGoneStallsBothSides(t *testing.T) {
	p := newPipeline(t)
	registry := srfake.New()
	t.Cleanup(registry.Close)
	writing, writerSettings := registryBehind(t, registry)
	reading, readerSettings := registryBehind(t, registry)
	connector, sink := p.connect(writerSettings), p.sink(readerSettings)

	writing.Refuse()
	reading.Refuse()
	p.source.Exec(t, "ALTER TABLE orders ADD note text; INSERT INTO orders VALUES (2, 0, 'new')")
	wantStall(t, connector, "registry", writing.Addr)
	writing.Restore()
	wantRecovery(t, connector)

	wantStall(t, sink, "registry", reading.Addr)
	reading.Restore()
	wantRecovery(t, sink)
}

func TestAStandbyIsHealthyAndSaysWhatItIs(t *testing.T) {
	p := newPipeline(t)
	leader := p.connect()
	proxy := stack.NewProxy(t, p.source.Server.Addr)
	standby := p.launch(address(proxy))
	standby.Await(t, "/readyz", ok, "connector source: standby")
	standby.Await(t, "/healthz", ok, "connector source: standby")
	standby.AwaitMetric(t, 1, 1, "walpost_state", `state="standby"`)
	standby.AwaitMetric(t, 0, unbounded, "walpost_slot_lag_bytes")
	standby.AwaitNoMetric(t, "walpost_source_lag_seconds")

	// One that could not take over is not ready.
	proxy.Blackhole()
	wantStall(t, standby, "source")
	proxy.Restore()
	standby.Await(t, "/readyz", ok, "standby")

	leader.Kill(t)
	standby.Await(t, "/readyz", ok, "connector source: streaming")
	standby.AwaitMetric(t, 0, 1, "walpost_source_lag_seconds")
}
