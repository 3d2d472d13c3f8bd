package monitoring

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/integration/stack"
)

// awaitCanaries returns once the control topic has n, each later than the one before.
func (p *pipeline) awaitCanaries(n int) {
	p.t.Helper()
	var last envelope.Canary
	p.kafka.Reader(p.t, envelope.ControlTopic(p.source.Name)).Until(p.t, func(record *kgo.Record) bool {
		var control envelope.Control
		stack.Check(p.t, "reading a control record", json.Unmarshal(record.Value, &control))
		if canary := control.Canary; canary != nil {
			// Earlier releases refuse a higher format, and skip a record in which they know nothing.
			if control.Format != 1 || control.Table != nil || control.Floor != nil || canary.Connector != "source" || !canary.Time.After(last.Time) {
				p.t.Fatalf("after %+v comes %s", last, record.Value)
			}
			last, n = *canary, n-1
		}
		return n == 0
	})
}

// messagesIn counts the canaries' logical messages that a slot has yet to confirm.
func (p *pipeline) messagesIn(slot string) int {
	p.t.Helper()
	p.source.Await(p.t, "SELECT NOT active FROM pg_replication_slots WHERE slot_name = $1", slot)
	return stack.Value[int](p.t, p.source, `SELECT count(*) FROM pg_logical_slot_peek_binary_changes($1, NULL, NULL,
		'proto_version', '1', 'publication_names', $2, 'messages', 'true') WHERE position('__walpost.canary' IN data) > 0`, slot, p.source.Name)
}

func TestCanariesFlowFromAQuietDatabaseAndAreWrittenOnlyWhereThatIsHarmless(t *testing.T) {
	for name, c := range map[string]struct {
		prepare func(*pipeline) properties
		writes  bool
	}{
		"the only reader": {writes: true, prepare: func(*pipeline) properties { return nil }},
		"read.only":       {prepare: func(*pipeline) properties { return properties{"read.only": "true"} }},
		"another slot": {prepare: func(p *pipeline) properties {
			p.source.Exec(p.t, "SELECT pg_create_logical_replication_slot($1, 'pgoutput')", p.source.Name+"_other")
			return nil
		}},
		"a role that is read-only": {prepare: func(p *pipeline) properties {
			settings := p.reader()
			p.source.Exec(p.t, "ALTER ROLE "+settings["database.user"]+" SET default_transaction_read_only = on")
			return settings
		}},
		"a role without the function": {prepare: func(p *pipeline) properties {
			for _, function := range stack.Column[string](p.t, p.source, "SELECT oid::regprocedure::text FROM pg_proc WHERE proname = 'pg_logical_emit_message'") {
				p.source.Exec(p.t, "REVOKE EXECUTE ON FUNCTION "+function+" FROM PUBLIC")
			}
			return p.reader()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPipeline(t)
			// The slot then keeps all that was written, to be looked at afterwards.
			connector := p.connect(c.prepare(p), properties{"lsn.flush.mode": "manual", "canary.interval.ms": "100", "provide.transaction.metadata": "true"})
			p.awaitCanaries(4)
			if status := connector.Stop(t); status != 0 {
				t.Fatalf("the exit status is %d", status)
			}
			if messages := p.messagesIn(p.source.Name); (messages > 0) != c.writes {
				t.Errorf("the log has %d canaries", messages)
			}
			if topics := p.kafka.Topics(t, p.source.Name+"."); len(topics) != 1 || len(p.kafka.ReadAll(t, topics...)) != 1 {
				t.Errorf("the users' topics are %v, and should hold just the row of the snapshot", topics)
			}
		})
	}
}

// reader returns the settings of a role that may stream and select, and no more.
func (p *pipeline) reader() properties {
	role := p.source.Name + "_reader"
	p.source.Exec(p.t, "CREATE ROLE "+role+" LOGIN REPLICATION; GRANT SELECT ON orders TO "+role+"; CREATE PUBLICATION "+p.source.Name+" FOR TABLE orders")
	return properties{"database.user": role, "publication.autocreate.mode": "disabled"}
}

func TestCanariesFlowFromAStandbyServer(t *testing.T) {
	t.Parallel()
	primary := stack.StartPostgres(t, stack.PostgresConfig{})
	if primary.Version(t) < 16 {
		t.Skip("a standby has logical slots from PostgreSQL 16 on")
	}
	p := pipelineOn(t, primary.NewDatabase(t))
	settings := p.reader()
	standby := stack.StartPostgres(t, stack.PostgresConfig{CopyOf: primary, Settings: properties{"hot_standby_feedback": "on"}})
	connector := p.launch(settings, properties{"database.port": standby.Port()})
	connector.Eventually(t, func() error {
		p.source.Exec(t, "SELECT pg_log_standby_snapshot()") // which making the slot waits for
		if _, found := connector.Metric(t, "walpost_events_total"); !found {
			return errors.New("the snapshot has not come")
		}
		return nil
	})
	p.awaitCanaries(3)
	connector.AwaitMetric(t, 0, 1, "walpost_source_lag_seconds")
	connector.AwaitMetric(t, 0, 1000, "walpost_slot_lag_bytes")
	connector.Await(t, "/readyz", ok, "streaming")
}

func TestFreshnessShowsADeadConnectorButNotARetiredOne(t *testing.T) {
	for name, retire := range map[string]func(*pipeline){
		"reset": func(p *pipeline) {
			if status := stack.StartWalpost(p.t, "offsets", p.connectorFile(), "reset", "--yes").Wait(p.t); status != 0 {
				p.t.Fatalf("the exit status is %d", status)
			}
		},
		"turned off": func(p *pipeline) { p.connect(properties{"canary.interval.ms": "0"}) },
	} {
		t.Run(name, func(t *testing.T) {
			p := newPipeline(t)
			connector, sink := p.connect(), p.sink()
			sink.AwaitMetric(t, 0, 2, "walpost_sink_freshness_seconds")
			connector.Stop(t)
			sink.AwaitMetric(t, 3, unbounded, "walpost_sink_freshness_seconds")
			sink.Await(t, "/readyz", ok) // It has nothing to deliver.
			retire(p)
			sink.AwaitNoMetric(t, "walpost_sink_freshness_seconds")
		})
	}
}
