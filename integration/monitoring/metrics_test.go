package monitoring

import (
	"net"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/walpost/walpost/integration/stack"
)

func TestEventsAreCountedByTableAndOperation(t *testing.T) {
	p := newPipeline(t)
	const odd = `public.a \"b\"`
	p.source.Exec(t, `CREATE TABLE "a ""b""" (id int PRIMARY KEY, body text)`)
	p.kafka.CreateTopic(t, p.source.Name+".public.a__b_", 1, properties{"max.message.bytes": "20000"})
	connector, sink := p.connect(properties{"errors.tolerance": "all"}), p.sink()
	p.source.Exec(t, `INSERT INTO orders SELECT generate_series(2, 8); INSERT INTO "a ""b""" VALUES (1, ''), (2, repeat('x', 30000))`)
	p.source.Exec(t, "UPDATE orders SET n = 1 WHERE id <= 3; DELETE FROM orders WHERE id > 6")

	for _, walpost := range []*stack.Monitored{connector, sink} {
		for op, n := range map[string]float64{"read": 1, "create": 7, "update": 3, "delete": 2} {
			walpost.AwaitMetric(t, n, n, "walpost_events_total", `table="public.orders"`, `op="`+op+`"`)
		}
		walpost.AwaitMetric(t, 1, 1, "walpost_events_total", `table="`+odd+`"`)
		walpost.AwaitMetric(t, 2, unbounded, "walpost_commits_total")
		walpost.AwaitMetric(t, 2, unbounded, "walpost_commit_duration_seconds_count")
		walpost.AwaitMetric(t, 14*100, unbounded, "walpost_committed_bytes_total")

		_, page, err := stack.Get(t, "http://"+walpost.Addr+"/metrics")
		stack.Check(t, "scraping", err)
		if problems, err := promlint.New(strings.NewReader(page)).Lint(); err != nil || len(problems) > 0 {
			t.Errorf("the metrics go against Prometheus's conventions: %v, %v", problems, err)
		}
	}
	connector.AwaitMetric(t, 2, 2, "walpost_captured_tables")
	connector.AwaitMetric(t, 1, 1, "walpost_errors_total", `cause="dropped"`)
	connector.AwaitMetric(t, 2, 4, "walpost_source_transactions_total") // Before PostgreSQL 15 the empty ones are sent too.
}

func TestAnAddressThatCannotBeServedIsRefusedWithTheCure(t *testing.T) {
	p := newPipeline(t)
	taken, err := net.Listen("tcp", stack.FreeAddr(t))
	stack.Check(t, "listening", err)
	defer taken.Close()
	for _, c := range []struct {
		flag, message string
		status        int
	}{
		{"--http=9464", "give host:port", 2},
		{"--http=http://127.0.0.1:9464", "give host:port", 2},
		{"--http=127.0.0.1:99999", "give host:port", 2},
		{"--http=" + taken.Addr().String(), "give --http a free port", 1},
		{"--stall-after=1s", "at least 3s", 2},
		{"--set=canary.interval.ms=5", "at least 100", 2},
	} {
		walpost := stack.StartWalpost(t, "connect", p.connectorFile(), c.flag)
		if status := walpost.Wait(t); status != c.status || !strings.Contains(walpost.Log(), c.message) {
			t.Errorf("%s gives status %d and %q", c.flag, status, walpost.Log())
		}
	}
}
