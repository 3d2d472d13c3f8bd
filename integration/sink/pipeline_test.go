package sink

import (
	"fmt"
	"slices"
	"testing"

	"github.com/walpost/walpost/integration/stack"
)

// pipeline is a source database whose changes reach a target through a real connector.
type pipeline struct {
	t              *testing.T
	source, target *stack.Database
	kafka          *stack.Kafka
}

func newPipeline(t *testing.T, ddl string) *pipeline {
	t.Parallel()
	p := &pipeline{t: t, source: stack.NewDatabase(t), target: stack.NewDatabase(t), kafka: stack.SharedKafka(t)}
	p.source.Exec(t, ddl)
	return p
}

func (p *pipeline) properties(own []string) stack.Properties {
	return stack.Merge(p.source.Connector(), stack.Properties{
		"topic.creation.default.partitions": "3", "topic.creation.default.replication.factor": "1",
		"key.converter": jsonConverter, "value.converter": jsonConverter,
		"key.converter.schemas.enable": "false", "value.converter.schemas.enable": "false",
	}, propertiesOf(own))
}

const jsonConverter = "org.apache.kafka.connect.json.JsonConverter"

// connect starts walpost's connector, and waits until it streams.
func (p *pipeline) connect(properties ...string) *stack.Process {
	connector := stack.StartWalpost(p.t, "connect", stack.ConnectorFile(p.t, p.source.Name, p.kafka.Properties(), p.properties(properties)))
	connector.AwaitLog(p.t, "msg=streaming")
	return connector
}

// debezium does the same with Debezium.
func (p *pipeline) debezium(properties ...string) {
	stack.SharedConnect(p.t).Create(p.t, p.source.Name, p.properties(properties))
	p.source.Await(p.t, "SELECT count(*) > 0 FROM pg_stat_replication JOIN pg_replication_slots ON active_pid = pid WHERE slot_name = $1 AND state = 'streaming'", p.source.Name)
}

func (p *pipeline) sink(properties ...string) *stack.Process {
	return startSink(p.t, p.target, p.source.Name, properties...)
}

// awaitEqual waits until a query gives the same on both sides. The sink must delete rows for good.
func (p *pipeline) awaitEqual(sink *stack.Process, queries ...string) {
	p.t.Helper()
	for _, sql := range queries {
		awaitRows(p.t, sink, p.target, sql, p.source.Rows(p.t, sql)...)
	}
}

// large is an expression for 100 kB that do not compress.
const large = "(SELECT string_agg(md5(random()::text), '') FROM generate_series(1, 3200))"

func TestALargeValueSurvivesUpdatesAndAChangeOfKey(t *testing.T) {
	for _, mode := range []string{"placeholder", "reselect"} {
		t.Run(mode, func(t *testing.T) {
			p := newPipeline(t, "CREATE TABLE docs (id int PRIMARY KEY, n int, body text)")
			p.connect("unavailable.value.handling.mode=" + mode)
			p.source.Exec(t, "INSERT INTO docs VALUES (1, 0, "+large+"); UPDATE docs SET n = 1")
			p.kafka.Read(t, p.source.Name+".public.docs", 2) // so that both are in the sink's first batch
			sink := p.sink("delete.mode=hard")
			const query = "SELECT id, n, md5(body) FROM docs"
			for _, change := range []string{"SELECT", "UPDATE docs SET n = 2", "UPDATE docs SET id = 2"} {
				p.source.Exec(t, change)
				p.awaitEqual(sink, query)
			}
		})
	}
}

func TestCompactedTopicsReplayToTheSource(t *testing.T) {
	stack.NeedJava(t)
	p := newPipeline(t, "CREATE TABLE docs (id int PRIMARY KEY, n int, body text); CREATE TABLE emptied (id int PRIMARY KEY)")
	p.connect("topic.creation.default.partitions=6", "topic.creation.default.min.compaction.lag.ms=0",
		"topic.creation.default.min.cleanable.dirty.ratio=0", "topic.creation.default.segment.ms=100")
	settings := []string{"delete.mode=hard", "truncate.mode=apply"}
	queries := []string{"SELECT id, n, md5(body) FROM docs ORDER BY id", "SELECT id FROM emptied ORDER BY id"}
	p.source.Exec(t, "INSERT INTO docs VALUES (1, 0, "+large+"), (2, 0, 'doomed'); INSERT INTO emptied SELECT generate_series(1, 30)")
	sink := p.sink(settings...)
	p.awaitEqual(sink, queries...)
	sink.Stop(t)

	p.source.Exec(t, "UPDATE docs SET n = 1 WHERE id = 1; DELETE FROM docs WHERE id = 2; TRUNCATE emptied; INSERT INTO emptied SELECT generate_series(25, 40)")
	stack.Eventually(t, func() error {
		// A segment is compacted only once another follows it.
		p.source.Exec(t, "INSERT INTO docs SELECT id, 0 FROM generate_series(100, 140) id ON CONFLICT (id) DO UPDATE SET n = docs.n + 1")
		var left []string
		for _, record := range p.kafka.ReadAll(t, p.source.Name+".public.docs") {
			if key := string(record.Key); key == `{"id":1}` || key == `{"id":2}` {
				left = append(left, fmt.Sprint(key, record.Value == nil))
			}
		}
		if slices.Sort(left); !slices.Equal(left, []string{`{"id":1}false`, `{"id":2}true`}) {
			return fmt.Errorf("compaction has left %v, not just the update and the tombstone", left)
		}
		return nil
	})
	p.awaitEqual(p.sink(settings...), queries...)

	p.target = stack.NewDatabase(t)
	p.awaitEqual(p.sink(settings...), queries...)
}

func TestATableWithoutAKeyHasAHistoryOrAChosenKey(t *testing.T) {
	p := newPipeline(t, `CREATE TABLE log (line text); ALTER TABLE log REPLICA IDENTITY FULL;
		CREATE TABLE codes (code text, n int); ALTER TABLE codes REPLICA IDENTITY FULL`)
	p.connect("skipped.operations=none")
	sink := p.sink("tables.public.log.write.mode=append", "tables.public.codes.key=code", "delete.mode=hard", "truncate.mode=apply")
	p.source.Exec(t, `INSERT INTO log VALUES ('a'); UPDATE log SET line = 'b'; DELETE FROM log; TRUNCATE log;
		INSERT INTO codes VALUES ('a', 1), ('b', 2), ('c', 3); UPDATE codes SET code = 'z' WHERE n = 1; DELETE FROM codes WHERE n = 2`)
	awaitRows(t, sink, p.target, "SELECT __op, line FROM log ORDER BY __version_change", "c|a", "u|b", "d|b", "t|NULL")
	p.awaitEqual(sink, "SELECT code, n FROM codes ORDER BY code")
}
