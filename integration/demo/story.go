package main

import (
	"bytes"
	_ "embed"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/integration/stack"
)

var (
	//go:embed shop.sql
	shopSQL string
	//go:embed pipeline.yaml
	pipelineYAML string
)

// demo has a method for each chapter. Every claim that one prints, it has checked.
type demo struct {
	*stack.Script
	*screen
	shop    shop
	replica *stack.Database
	kafka   *stack.Kafka
	file    string
	walpost *stack.Process
}

func (d *demo) start() {
	d.chapter("A shop, and an empty replica")
	server := stack.StartPostgres(d.Script, stack.PostgresConfig{Version: stack.InstalledPostgres(d.Script)})
	for _, name := range []string{"shop", "replica"} {
		server.Database("postgres").Exec(d.Script, "CREATE DATABASE "+name)
	}
	d.shop.db, d.replica = server.Database("shop"), server.Database("replica")
	d.shop.db.Exec(d.Script, shopSQL)
	d.kafka = stack.StartEmbeddedKafka(d.Script)
	d.say("PostgreSQL %d is at %s and an embedded Kafka broker at %s.\nThis file is all that walpost needs:",
		server.Version(d.Script), server.Addr, d.kafka.Addr)

	pipeline := os.Expand(pipelineYAML, func(name string) string {
		return map[string]string{"KAFKA": d.kafka.Addr, "PORT": server.Port()}[name]
	})
	d.file = stack.WriteFile(d.Script, "pipeline.yaml", pipeline)
	d.listing(pipeline)
}

func (d *demo) run() {
	d.typed("$", "walpost run pipeline.yaml")
	d.walpost = stack.StartWalpost(d.Script, "run", d.file)
}

// awaitEqual waits until the replica has the shop's rows, and returns each table's count.
func (d *demo) awaitEqual(tables ...table) []int {
	counts := make([]int, len(tables))
	for i, t := range tables {
		d.walpost.Eventually(d.Script, func() (err error) {
			counts[i], err = t.compare(d.Script, d.shop.db, d.replica)
			return err
		})
	}
	return counts
}

func (d *demo) snapshot() {
	d.chapter("The first snapshot")
	stack.Binary(d.Script) // a build is no part of the time
	began := time.Now()
	d.run()
	counts := d.awaitEqual(tables...)
	d.say("It makes the publication, the slot, the topics and the replica's tables, and copies what is there.")
	d.passed("%s customers, %s products and %s orders are in the replica after %.1f s",
		stack.Grouped(counts[0]), stack.Grouped(counts[1]), stack.Grouped(counts[2]), time.Since(began).Seconds())
}

func (d *demo) envelopes() {
	d.chapter("Each change becomes a Debezium envelope")
	orders := tables[2]
	reader := d.kafka.Reader(d.Script, orders.topic())
	next := func() *kgo.Record {
		records := reader.Until(d.Script, func(r *kgo.Record) bool { return bytes.Contains(r.Key, []byte("10001")) })
		return records[len(records)-1]
	}
	show := func(sql string, members ...string) {
		d.typed("shop=#", sql+";")
		d.shop.change(d.Script, sql)
		record := next()
		value, err := spread(record.Value, members...)
		stack.Check(d.Script, "reading an envelope", err)
		d.listing(d.paint(faint, fmt.Sprintf("topic %s, key %s", record.Topic, record.Key)) + "\n" + value)
	}
	show("INSERT INTO orders VALUES (DEFAULT, 42, 7, 'paid', now())")
	show("UPDATE orders SET status = 'shipped' WHERE id = 10001", "after", "op")
	show("DELETE FROM orders WHERE id = 10001", "after", "op")
	if tombstone := next(); tombstone.Value != nil {
		d.Fatalf("a tombstone should follow the delete, not %s", tombstone.Value)
	}
	d.awaitEqual(orders)
	d.say("A tombstone follows the delete, so that compaction can forget the key. The replica marks the row:")
	const query = "SELECT id, __deleted FROM orders WHERE id = 10001"
	d.typed("replica=#", query+";")
	d.replica.Await(d.Script, "SELECT __deleted FROM orders WHERE id = 10001")
	d.table("id\t__deleted", strings.ReplaceAll(d.replica.Rows(d.Script, query)[0], "|", "\t"))
}

func (d *demo) backfill() {
	d.chapter("A backfill, while the shop trades")
	d.shop.open(d.Script, time.Millisecond)
	d.say("The shop opens: orders are placed, shipped and cancelled. Then somebody slips up in the replica.")
	const slip = "DELETE FROM customers WHERE id > 500"
	d.typed("replica=#", slip+";")
	d.replica.Exec(d.Script, slip)

	d.say("One row in the signal table has walpost read the table again, in chunks, beside the stream.")
	const signal = "INSERT INTO signals VALUES ('mend-customers', 'execute-snapshot',\n" +
		`  '{"data-collections": ["public.customers"]}')`
	d.typed("shop=#", signal+";")
	d.shop.db.Exec(d.Script, signal)
	d.walpost.AwaitLog(d.Script, "backfill finished")
	d.passed("all %s customers are back", stack.Grouped(d.awaitEqual(tables[0])[0]))
}

func (d *demo) crash() {
	d.chapter("A crash, while the shop trades")
	d.shop.awaitChanges(d.Script, 500)
	d.typed("$", fmt.Sprintf("kill -9 %d", d.walpost.Pid()))
	d.walpost.Kill(d.Script)
	before := d.shop.changes.Load()
	d.shop.awaitChanges(d.Script, 1000)
	d.say("The shop makes %s changes with nobody listening.", stack.Grouped(d.shop.changes.Load()-before))

	d.run()
	d.walpost.AwaitLog(d.Script, "streaming")
	d.passed("the connector streams again, from the offset that it committed with its last records")
	d.say("Kafka hands the sink its partitions once the dead copy's session has timed out, in six seconds…")
	d.walpost.AwaitLog(d.Script, "partitions assigned")
	d.passed("the sink goes on from the position that it committed with its last rows")
	d.shop.awaitChanges(d.Script, 500)
}

func (d *demo) compare() {
	d.chapter("Source and replica, row by row")
	d.shop.close()
	d.say("The shop closes. Every column of every row is compared, and the topics are read from their start.")
	rows := []string{"table\trows, all equal\tchanges in Kafka\trepeated"}
	var published, repeated int64
	for i, count := range d.awaitEqual(tables...) {
		changes, repeats := tables[i].streamedChanges(d.Script, d.kafka)
		published, repeated = published+changes, repeated+repeats
		rows = append(rows, fmt.Sprintf("%s\t%15s\t%16s\t%8d", tables[i].name, stack.Grouped(count), stack.Grouped(changes), repeats))
	}
	d.table(rows...)
	if made := d.shop.changes.Load(); published != made || repeated > 0 {
		d.Fatalf("the shop made %d changes, but Kafka has %d, of which %d are repeats", made, published, repeated)
	}
	d.passed("the replica equals the shop, and each of the shop's %s changes is in Kafka exactly once", stack.Grouped(published))
}

func (d *demo) stay() {
	d.chapter("Your turn")
	d.shop.open(d.Script, time.Second)
	d.say("The shop is open again, at one transaction a second. In another terminal, try:")
	d.table(
		"psql "+d.shop.db.URL(),
		"psql "+d.replica.URL(),
		"kcat -b "+d.kafka.Addr+" -C -q -t "+tables[2].topic()+" -o -5",
		stack.Binary(d.Script)+" tail "+d.file+" public.orders")
	d.say("Ctrl-C stops and removes everything.")
	select {
	case <-d.Context().Done():
	case <-d.walpost.Done():
		d.Fatalf("walpost ended with status %d", d.walpost.Wait(d.Script))
	}
}

func (d *demo) leave() {
	if status := d.walpost.Stop(d.Script); status != 0 {
		d.Fatalf("walpost stopped with status %d", status)
	}
	d.say("That is all. The servers and their files go with the demo.\n" +
		"To keep it running for your own psql and kcat:  make demo ARGS=--stay\n")
}
