package monitoring

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/integration/stack"
)

func TestATargetThatHoldsABatchStallsTheSinkAndNoCanaryOvertakesIt(t *testing.T) {
	for _, consistency := range []string{"eventual", "transaction"} {
		t.Run(consistency, func(t *testing.T) {
			p := newPipeline(t)
			connector := p.connect(properties{"provide.transaction.metadata": "true"})
			proxy, settings := p.targetBehind()
			sink := p.sink(settings, properties{"consistency": consistency, "transaction.topic": p.source.Name + ".transaction"})
			sink.AwaitMetric(t, 0, 2, "walpost_sink_freshness_seconds", `connector="source"`)

			proxy.Blackhole()
			p.source.Exec(t, "INSERT INTO orders SELECT generate_series(2, 101)")
			wantStall(t, sink, "target")
			sink.AwaitMetric(t, 100, 110, "walpost_sink_lag_records", `topic="`+p.topic()+`"`)
			sink.AwaitMetric(t, 3, unbounded, "walpost_sink_freshness_seconds")
			connector.Await(t, "/readyz", ok)

			proxy.Restore()
			wantRecovery(t, sink)
			sink.AwaitMetric(t, 0, 0, "walpost_sink_lag_records")
			sink.AwaitMetric(t, 0, 2, "walpost_sink_freshness_seconds")
		})
	}
}

func TestTheLagGrowsWhileTheTargetIsDown(t *testing.T) {
	p := newPipeline(t)
	p.connect()
	proxy, settings := p.targetBehind()
	sink := p.sink(settings)
	proxy.Refuse()
	p.source.Exec(t, "INSERT INTO orders VALUES (2)")
	sink.AwaitMetric(t, 2, unbounded, "walpost_retries_total", `stage="target"`)
	p.source.Exec(t, "INSERT INTO orders SELECT generate_series(3, 102)")
	sink.AwaitMetric(t, 101, 110, "walpost_sink_lag_records")
	wantStall(t, sink, "target", "cannot connect")
	proxy.Restore()
	wantRecovery(t, sink)
}

func TestATargetThatNeverAnswersStallsTheStart(t *testing.T) {
	p := newPipeline(t)
	proxy, settings := p.targetBehind()
	proxy.Blackhole()
	sink := p.launchSink(settings)
	wantStall(t, sink, "start")
	proxy.Restore()
	sink.Await(t, "/readyz", ok, "waiting for a topic")
}

func TestABrokerThatIsGoneStallsTheSink(t *testing.T) {
	p := newPipeline(t)
	p.connect()
	proxy := p.kafka.Proxy(t)
	sink := p.sink(properties{"bootstrap.servers": proxy.Addr})
	proxy.Blackhole()
	wantStall(t, sink, "kafka")
	proxy.Restore()
	wantRecovery(t, sink)
}

func TestAnotherProducersOpenTransactionStallsTheSink(t *testing.T) {
	p := newPipeline(t)
	p.connect()
	sink := p.sink()
	producer := p.kafka.Client(t, kgo.TransactionalID(p.source.Name))
	stack.Check(t, "beginning", producer.BeginTransaction())
	stack.Check(t, "producing", producer.ProduceSync(t.Context(), &kgo.Record{Topic: p.topic(), Key: []byte("{}")}).FirstErr())
	wantStall(t, sink, "kafka", "a transaction is open in topic "+p.topic())
	sink.AwaitMetric(t, 3, unbounded, "walpost_sink_freshness_seconds")

	stack.Check(t, "aborting", producer.EndTransaction(t.Context(), kgo.TryAbort))
	wantRecovery(t, sink)
	sink.AwaitMetric(t, 0, 0, "walpost_sink_lag_records")
}

func TestATableThatMustBeAlteredStallsTheSinkWithTheSQL(t *testing.T) {
	for _, consistency := range []string{"eventual", "transaction"} {
		t.Run(consistency, func(t *testing.T) {
			p := newPipeline(t)
			p.connect(properties{"provide.transaction.metadata": "true"})
			sink := p.sink(properties{"consistency": consistency, "transaction.topic": p.source.Name + ".transaction"})
			p.source.Exec(t, "ALTER TABLE orders DROP n; INSERT INTO orders VALUES (2)")
			const cure = "ALTER TABLE public.orders DROP COLUMN n;"
			wantStall(t, sink, "table", cure)
			sink.AwaitMetric(t, 3, unbounded, "walpost_sink_freshness_seconds")
			p.target.Exec(t, cure)
			wantRecovery(t, sink)
			sink.AwaitMetric(t, 1, 1, "walpost_events_total", `op="create"`)
		})
	}
}

func TestASinkWithoutPartitionsIsAHealthyStandby(t *testing.T) {
	p := newPipeline(t)
	p.connect(properties{"topic.creation.default.partitions": "1", "topic.creation.default.replication.factor": "1"})
	first, second := p.sink(), p.launchSink()
	second.Await(t, "/readyz", ok, ": standby")
	second.AwaitNoMetric(t, "walpost_sink_freshness_seconds")
	first.Stop(t)
	second.Await(t, "/readyz", ok, ": streaming")
	second.AwaitMetric(t, 0, 2, "walpost_sink_freshness_seconds")
}

func TestOnlyASinkThatGaveUpOnAPassingFaultAsksForARestart(t *testing.T) {
	p := newPipeline(t)
	proxy, behind := p.targetBehind()
	refusing := stack.NewDatabase(t)
	refusing.Exec(t, "CREATE TABLE orders (id int PRIMARY KEY, n int CHECK (n > 0))")
	name := p.source.Name
	walpost := stack.StartMonitored(t, "run", patience, stack.WriteFile(t, "pipeline.yaml", fmt.Sprintf(`
name: source
kafka: {bootstrap.servers: "%s"}
source: {database.hostname: %s, database.port: %s, database.user: postgres, database.dbname: %[4]s, slot.name: %[4]s, topic.prefix: %[4]s}
sinks:
  - {name: %[4]s_impatient, connection.url: "%s", errors.max.retries: 1}
  - {name: %[4]s_refused, connection.url: "%[6]s"}
`, p.kafka.Addr, p.source.Server.Host(), p.source.Server.Port(), name, behind["connection.url"], refusing.URL())))

	walpost.Await(t, "/readyz", unavailable, "_refused: failed: ", "check constraint", "_impatient: streaming", "source: streaming")
	walpost.AwaitMetric(t, 1, 1, "walpost_errors_total", `cause="fatal"`)
	stack.Check(t, "asking for health", walpost.Expect(t, "/healthz", ok))

	proxy.Refuse()
	p.source.Exec(t, "INSERT INTO orders VALUES (2)")
	walpost.Await(t, "/healthz", unavailable, "_impatient: failed: giving up")
}
