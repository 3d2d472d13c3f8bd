package sink

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/integration/stack"
)

func (p *pipeline) transactionalSink(properties ...string) *stack.Process {
	return p.sink(append(properties, "consistency=transaction", "transaction.topic="+p.source.Name+".transaction", "delete.mode=hard")...)
}

// repeat calls f until the returned function is called.
func repeat(t *testing.T, f func(ctx context.Context) error) (stop func()) {
	var stopped atomic.Bool
	var running sync.WaitGroup
	running.Go(func() {
		for !stopped.Load() {
			if err := f(context.WithoutCancel(t.Context())); err != nil {
				t.Error(err)
				return
			}
		}
	})
	stop = func() { stopped.Store(true); running.Wait() }
	t.Cleanup(stop)
	return stop
}

func TestMoneyAlwaysSumsToTheSameTotalThroughKills(t *testing.T) {
	p := newPipeline(t, `
		CREATE TABLE checking AS SELECT id, 1000 AS balance FROM generate_series(0, 49) id;
		CREATE TABLE savings AS TABLE checking;
		ALTER TABLE checking ADD PRIMARY KEY (id); ALTER TABLE savings ADD PRIMARY KEY (id);
		CREATE TABLE unread (id serial PRIMARY KEY)`)
	const metadata, total = "provide.transaction.metadata=true", "SELECT (SELECT sum(balance) FROM checking) + (SELECT sum(balance) FROM savings)"
	connector := p.connect(metadata)
	start := func() *stack.Process {
		return p.transactionalSink("topics.regex=" + p.source.Name + `\.public\.(checking|savings)`)
	}
	sink := start()
	p.awaitEqual(sink, total)

	writer, reader, random := p.source.Conn(t), p.target.Conn(t), rand.New(rand.NewPCG(1, 2))
	stopWriting := repeat(t, func(ctx context.Context) error {
		_, err := writer.Exec(ctx, fmt.Sprintf(`UPDATE checking SET balance = balance - %d WHERE id = %d; INSERT INTO unread DEFAULT VALUES;
			UPDATE savings SET balance = balance + %[1]d WHERE id = %[3]d; SELECT pg_sleep(0.005)`, 1+random.IntN(99), random.IntN(50), random.IntN(50)))
		return err
	})
	repeat(t, func(ctx context.Context) error {
		var sum int
		err := reader.QueryRow(ctx, total+" FROM pg_sleep(0.003)").Scan(&sum)
		if err == nil && sum != 100_000 {
			err = fmt.Errorf("a reader saw a total of %d", sum)
		}
		return err
	})
	awaitProgress := func() {
		const saved = "SELECT sum(balance) FROM savings"
		now := stack.Value[int64](t, p.source, saved)
		awaitRows(t, sink, p.target, fmt.Sprintf("SELECT (%s) > %d", saved, now+1000), "t")
	}
	for range 2 {
		standby := start()
		standby.AwaitLog(t, "sink started")
		awaitProgress()
		sink.Kill(t)
		connector.Kill(t)
		sink, connector = standby, p.connect(metadata)
		awaitProgress()
	}
	// One transaction that is several batches long.
	stopWriting()
	p.source.Exec(t, "INSERT INTO checking SELECT id, -1 FROM generate_series(100, 20099) id; UPDATE savings SET balance = balance + 20000 WHERE id = 0")
	p.awaitEqual(sink, "SELECT count(*), sum(id * balance) FROM checking", "SELECT id, balance FROM savings ORDER BY id")
}

func TestForeignAndUniqueKeysHoldInTransactionOrder(t *testing.T) {
	const ddl = `
		CREATE TABLE parent (id int PRIMARY KEY, code text UNIQUE, body text);
		CREATE TABLE child (id int PRIMARY KEY, parent int NOT NULL REFERENCES parent ON UPDATE CASCADE ON DELETE CASCADE)`
	for _, connector := range []string{"walpost", "Debezium"} {
		t.Run(connector, func(t *testing.T) {
			// The children's snapshot comes first.
			p := newPipeline(t, ddl+"; INSERT INTO parent SELECT id, id FROM generate_series(100, 109) id; INSERT INTO child SELECT id + 1, id FROM parent")
			p.target.Exec(t, ddl)
			if connector == "walpost" {
				p.connect("provide.transaction.metadata=true")
			} else {
				p.debezium("provide.transaction.metadata=true", "skipped.operations=none", "topic.creation.groups=tx",
					`topic.creation.tx.include=.*\.transaction`, "topic.creation.tx.partitions=1")
			}
			sink := p.transactionalSink("truncate.mode=apply", "topics.regex="+p.source.Name+`\..*`)
			for _, transactions := range [][]string{{
				"INSERT INTO parent SELECT id, id FROM generate_series(1, 9) id; INSERT INTO child SELECT id + 1, id FROM generate_series(1, 9) id",
				"UPDATE parent SET code = 'x' WHERE id = 1; UPDATE parent SET code = '1' WHERE id = 2; UPDATE parent SET code = '2' WHERE id = 1",
				"UPDATE parent SET body = " + large + " WHERE id = 3",
				"UPDATE parent SET id = 30 WHERE id = 3",
				"SELECT pg_logical_emit_message(true, 'note', 'counted, but no row'); UPDATE child SET parent = 5 WHERE id = 2",
				"DELETE FROM parent WHERE id = 4; INSERT INTO parent VALUES (40, '4')",
			}, {
				"TRUNCATE parent, child; INSERT INTO parent VALUES (50, '5'); INSERT INTO child VALUES (1, 50)",
			}, {
				"TRUNCATE child",
			}} {
				for _, sql := range transactions {
					p.source.Exec(t, sql)
				}
				p.awaitEqual(sink, "SELECT id, code, md5(body) FROM parent ORDER BY id", "SELECT id, parent FROM child ORDER BY id")
			}
		})
	}
}

func TestATransactionWithMissingEventsIsNotApplied(t *testing.T) {
	r := newRig(t)
	r.describe("items", 1, 1, "id integer")
	transactions := r.prefix + ".transaction"
	r.createTopic(transactions, 1)
	commit := func(xid, count int) {
		record := r.record("items", event{op: 'c', id: xid, at: uint64(10 * xid)})
		record.Value = fmt.Appendf(nil, `{"after":{"id":%d},"source":{"name":%q,"schema":"public","table":"items","txId":%[1]d,"sequence":"[\"%[1]d0\",\"%[1]d1\"]"},`+
			`"transaction":{"total_order":1},"op":"c"}`, xid, r.prefix)
		r.produce(record, &kgo.Record{Topic: transactions, Value: fmt.Appendf(nil,
			`{"status":"END","id":"%d:%d0","data_collections":[{"data_collection":"public.items","event_count":%d}],"ts_ms":1}`, xid, xid+1, count)})
	}
	settings := []string{"consistency=transaction", "transaction.topic=" + transactions}
	commit(1, 1)
	sink := r.start(settings...)
	r.expect(sink, "items", "SELECT id FROM items", "1")
	commit(2, 2)
	commit(3, 1)
	sink.AwaitExit(t, 1, "1 of the 2 events of transaction 2")
	checkRows(t, r.target, "SELECT id FROM items", "1")

	r.target.Exec(t, advice(t, sink))
	r.expect(r.start(settings...), "items", "SELECT id FROM items ORDER BY id", "1", "2", "3")
}
