//go:build recovery

// Package recovery tests that a sink's target becomes right again after its topics or the target itself were harmed.
package recovery

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func TestMain(m *testing.M) { audit.Main(m) }

type properties = stack.Properties

const items = `CREATE TABLE items (id int PRIMARY KEY, v text);
	INSERT INTO items SELECT i, 'old' FROM generate_series(1, 100) i`

// changes leaves a mark on a copy that misses any of its statements.
const changes = `DELETE FROM items WHERE id % 10 = 0; UPDATE items SET v = 'new' WHERE id % 10 = 1;
	INSERT INTO items VALUES (101, 'new')`

var (
	// uncompacted gives topics that may be trimmed, and that the connector does not fill again by itself.
	uncompacted  = properties{"topic.creation.default.cleanup.policy": "delete"}
	transactions = properties{"provide.transaction.metadata": "true"}
	hard         = properties{"delete.mode": "hard"}
)

// pipeline is a connector, and a sink in a file of its own.
type pipeline struct {
	*audit.Rig
	target *stack.Database
	// settings are the sink's, and sink is its latest instance.
	settings properties
	sink     *stack.Monitored
}

// newPipeline makes t parallel, and starts nothing.
func newPipeline(t *testing.T, source properties, sink ...properties) *pipeline {
	t.Parallel()
	stack.NeedJava(t)
	return pipelineOn(t, stack.SharedKafka(t), source, sink...)
}

func pipelineOn(t *testing.T, kafka *stack.Kafka, source properties, sink ...properties) *pipeline {
	r := audit.Between(t, stack.NewDatabase(t), kafka, items,
		audit.Partitions(2), properties{"canary.interval.ms": "500"}, source)
	p := &pipeline{Rig: r, target: stack.NewDatabase(t)}
	p.settings = stack.Merge(kafka.Properties(), properties{
		"connection.url": p.target.URL(), "topics": r.Topic("items"), "consumer.override.session.timeout.ms": "6000",
	}, stack.Merge(sink...))
	if p.settings["consistency"] == "transaction" {
		p.settings["transaction.topic"] = p.transactionTopic()
	}
	return p
}

func (p *pipeline) transactionTopic() string { return p.DB.Name + ".transaction" }
func (p *pipeline) requestTopic() string     { return "__walpost-requests." + p.DB.Name }
func (p *pipeline) controlTopic() string     { return "__walpost-control." + p.DB.Name }

func (p *pipeline) sinkFile() string {
	var lines []string
	for key, value := range p.settings {
		lines = append(lines, fmt.Sprintf("    %s: %q\n", key, value))
	}
	return stack.WriteFile(p, "sink.yaml", "sinks:\n  - name: "+p.target.Name+"\n"+strings.Join(lines, ""))
}

func (p *pipeline) startSink() { p.sink = stack.StartMonitored(p, "sink", p.sinkFile()) }

func (p *pipeline) stopSink() {
	p.Helper()
	p.Equal("the sink's exit status", p.sink.Stop(p), 0)
}

// run starts both sides, and waits for the first copy.
func (p *pipeline) run() {
	p.Helper()
	p.Start()
	p.startSink()
	p.awaitRight()
}

// change runs SQL on the source, and returns once its changes are in Kafka.
func (p *pipeline) change(sql string) {
	p.Helper()
	p.Exec(sql)
	p.Flush()
}

const live = " t WHERE to_jsonb(t) -> '__deleted' IS DISTINCT FROM 'true'"

func (p *pipeline) awaitRows(query string, want ...string) {
	p.Helper()
	p.sink.Eventually(p, func() error {
		got, err := p.target.TryRows(p, query)
		if err == nil && !slices.Equal(got, want) {
			err = fmt.Errorf("%s (-want +got):\n%.1500s", query, cmp.Diff(want, got))
		}
		return err
	})
}

func (p *pipeline) awaitEqual() {
	p.Helper()
	p.awaitRows("SELECT id, v FROM items"+live+" ORDER BY id", p.DB.Rows(p, "SELECT id, v FROM items ORDER BY id")...)
}

func (p *pipeline) awaitReady() {
	p.Helper()
	p.sink.Await(p, "/readyz", http.StatusOK)
}

// awaitRight waits until the target equals the source, and still does once the sink is ready.
func (p *pipeline) awaitRight() {
	p.Helper()
	p.awaitEqual()
	p.awaitReady()
	p.awaitEqual()
}

func (p *pipeline) awaitRebuilding(parts ...string) {
	p.Helper()
	p.sink.Await(p, "/readyz", http.StatusServiceUnavailable, append(parts, "to be read again")...)
}

// requests returns the distinct IDs in the request topic.
func (p *pipeline) requests() (ids []string) {
	p.Helper()
	for _, record := range p.Records(p.requestTopic()) {
		ids = append(ids, string(record.Key))
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func (p *pipeline) awaitRequest() {
	p.Helper()
	stack.Await(p, "a request", func() bool { return len(p.requests()) > 0 })
}

// expectNoRebuild makes the sink apply one more change, and checks that it has never doubted its target.
func (p *pipeline) expectNoRebuild() {
	p.Helper()
	p.Exec("INSERT INTO items SELECT max(id) + 1, 'last' FROM items")
	p.awaitRight()
	p.Equal("the requests", p.requests(), []string(nil))
}

func (p *pipeline) ends(topic string) kadm.Offsets {
	p.Helper()
	ends, err := p.Kafka.Admin(p).ListEndOffsets(p.Context(), topic)
	stack.Check(p, "listing the ends", err)
	stack.Check(p, "listing the ends", ends.Error())
	return ends.Offsets()
}

// trim deletes all the records that a topic has now.
func (p *pipeline) trim(topic string) {
	p.Helper()
	deleted, err := p.Kafka.Admin(p).DeleteRecords(p.Context(), p.ends(topic))
	stack.Check(p, "deleting records", err)
	stack.Check(p, "deleting records", deleted.Error())
}

func (p *pipeline) deleteTopic(topic string) {
	p.Helper()
	_, err := p.Kafka.Admin(p).DeleteTopic(p.Context(), topic)
	stack.Check(p, "deleting topic "+topic, err)
}

// forbidDeletes makes the sink fail if it removes, even for a moment, a row that the source has.
func (p *pipeline) forbidDeletes() {
	p.Helper()
	ids := strings.Join(p.DB.Rows(p, "SELECT id FROM items"), ",")
	p.target.Exec(p, `CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS
		$$BEGIN RAISE 'row % is right, and was deleted', NEW.id; END$$;
		CREATE TRIGGER keep AFTER UPDATE ON items FOR EACH ROW WHEN (NEW.__deleted AND NEW.id IN (`+ids+`))
		EXECUTE FUNCTION refuse()`)
}

// snapshotAgain has a connector that runs take a new snapshot, which ends in a floor.
func (p *pipeline) snapshotAgain() {
	p.Helper()
	p.Stop()
	p.Exits(p.Command("offsets", "reset", "--yes"), 0)
	p.Start()
	p.Flush()
}
