//go:build recovery

package recovery

import (
	"encoding/json"
	"fmt"
	"regexp"
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

// debezium has Debezium write the pipeline's topics, and waits until it streams.
func (p *pipeline) debezium() {
	p.Helper()
	p.Exec("CREATE TABLE IF NOT EXISTS signals (id text PRIMARY KEY, type text NOT NULL, data text)")
	settings := stack.Merge(p.Properties, properties{
		"signal.data.collection":         "public.signals",
		"value.converter.schemas.enable": "true", "key.converter.schemas.enable": "true",
	})
	delete(settings, "bootstrap.servers")
	stack.SharedConnect(p).Create(p, p.DB.Name, settings)
	p.DB.Await(p, `SELECT count(*) > 0 FROM pg_stat_replication JOIN pg_replication_slots ON active_pid = pid
		WHERE slot_name = $1 AND state = 'streaming'`, p.DB.Name)
}

func (p *pipeline) awaitRecords(n int) {
	p.Helper()
	stack.Await(p, fmt.Sprint(n, " records"), func() bool { return len(p.Records(p.Topic("items"))) >= n })
}

// followAdvice does what `walpost status` says for a table that no walpost connector can be asked for.
func (p *pipeline) followAdvice() {
	p.Helper()
	p.target.Await(p, "SELECT bool_or(advice <> '') FROM walpost.rebuilds")
	p.sink.AwaitLog(p, "execute-snapshot")
	p.awaitRebuilding()
	status := p.Spawn("status", p.sinkFile(), "--json")
	p.Exits(status, 1)
	var report struct{ Problems []string }
	stack.Check(p, "reading the status", json.Unmarshal([]byte(status.Stdout()), &report))
	steps := regexp.MustCompile(`run on the target: (.*;) Have .* snapshot .* run on the target: (.*;)$`).
		FindStringSubmatch(report.Problems[0])
	if steps == nil {
		p.Fatalf("no steps in %q", report.Problems)
	}
	p.target.Exec(p, steps[1])
	p.Exec(`INSERT INTO signals VALUES ('again', 'execute-snapshot', '{"data-collections": ["public.items"]}')`)
	p.awaitRows("SELECT count(*) FROM items WHERE __version_commit > 0", p.DB.Rows(p, "SELECT count(*) FROM items")...)
	p.target.Exec(p, steps[2])
}

func TestAdviceRestoresATargetWhoseTopicDebeziumWrites(t *testing.T) {
	p := newPipeline(t, audit.Partitions(1))
	p.debezium()
	p.startSink()
	p.awaitRight()

	t.Log("A topic that is whole fills a dropped target by itself.")
	p.stopSink()
	p.target.Exec(t, "DROP TABLE items")
	p.startSink()
	p.awaitRight()

	p.stopSink()
	p.Exec(changes)
	p.awaitRecords(100 + 10*2 + 10 + 1)
	p.trim(p.Topic("items"))
	p.forbidDeletes()
	p.startSink()
	p.followAdvice()
	p.awaitRight()
}

// That is so when Debezium takes over from a walpost that has raised its versions after a move to another cluster.
func TestAdviceRestoresATargetWhoseVersionsAreAboveDebeziums(t *testing.T) {
	p := newPipeline(t, audit.Partitions(1), hard)
	p.Exec("CREATE TABLE signals (id text PRIMARY KEY, type text NOT NULL, data text)")
	p.run()
	p.stopSink()
	p.Stop()
	p.DropSlot()
	p.Properties["snapshot.mode"] = "no_data"
	p.debezium()
	p.Exec("INSERT INTO fence VALUES (0)") // Debezium's first transaction has only half a version.
	// as if the changes so far had come from a cluster with a far longer log, an hour ago
	p.target.Exec(t, `UPDATE items SET (__version_commit, __version_change) = (1::int8 << 50, 1::int8 << 50);
		UPDATE walpost.positions SET version_commit = 1::int8 << 50, version_ms = version_ms - 3600000`)
	p.Exec(changes)
	p.awaitRecords(100 + 10*2 + 10 + 1)
	p.startSink()
	p.awaitRebuilding("versions")
	p.target.Await(t, "UPDATE walpost.rebuilds SET asked_at = now() - interval '1h' WHERE asks > 0 RETURNING true")
	p.followAdvice()
	p.awaitRight()
	p.Exec("UPDATE items SET v = 'last' WHERE id = 2")
	p.awaitRight()
}
