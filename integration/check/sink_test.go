package check

import (
	"testing"

	"github.com/walpost/walpost/integration/stack"
	"github.com/walpost/walpost/internal/finding"
)

func TestATargetThatWouldRefuseRows(t *testing.T) {
	p := newPipeline(t, orders+"CREATE TABLE audit (at int); ALTER TABLE audit REPLICA IDENTITY FULL; CREATE TABLE items (id int PRIMARY KEY)")
	p.addSink(true, properties{"tables.public.items.target": "public.orders"})
	p.target.Exec(t, "CREATE TABLE orders (id int PRIMARY KEY, total int UNIQUE)")
	r := p.check()
	r.has(finding.Error, finding.Target, "public.audit has no key", "write.mode")
	r.has(finding.Error, finding.Target, "orders_total_key", "consistency=transaction")
	r.has(finding.Error, finding.Target, "would both fill it")

	p.target.Exec(t, "ALTER DATABASE "+p.target.Name+" SET default_transaction_read_only = on")
	p.check().has(finding.Error, finding.Target, "default_transaction_read_only")
}

func TestASinkAloneIsCheckedAgainstTheControlTopicAndItsPositions(t *testing.T) {
	p := newPipeline(t, orders)
	connector := p.stream()
	p.addSink(true, properties{"topics.regex": "absent", "schema.evolution": "none"})
	p.source = nil
	p.check().has(finding.Warning, finding.Topics, "no topic for the sink")

	p.sinks[0]["topics.regex"] = p.topic(".*")
	r := p.check()
	r.has(finding.Error, finding.Target, "schema.evolution is off", "CREATE TABLE public.orders (id integer, total integer")
	r.obey()
	p.check().passes()
	sink := p.start("sink")
	p.target.Await(t, "SELECT count(*) = 1 FROM orders")
	p.check().passes()
	p.quiet(sink)

	p.exec("ALTER TABLE orders DROP total; INSERT INTO orders VALUES (2)")
	p.kafka.Read(t, p.topic("orders"), 2)
	p.check().has(finding.Error, finding.Target, "no longer has column total", "DROP COLUMN total;")

	stack.NeedJava(t)
	connector.Stop(t)
	p.target.Exec(t, "UPDATE walpost.positions SET topic_id = 'another'")
	p.check().has(finding.Warning, finding.Position, "the topic was made again")
}

func TestASinkThatPointsAtTheSource(t *testing.T) {
	p := newPipeline(t, orders, properties{"table.include.list": "public.*"})
	p.sinks = []properties{{"name": p.db.Name, "connection.url": p.db.URL()}}
	p.check().has(finding.Error, finding.Target, "public.orders", "the source's own database")
	p.check("--set", "collection.name.format=copies.${source.table}").passes()
}
