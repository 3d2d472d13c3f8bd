package pipeline

import (
	"testing"

	"github.com/walpost/walpost/integration/audit"
)

func TestChangesKeepTheColumnsThatTheyWereMadeWith(t *testing.T) {
	r := audit.New(t, orders)
	r.Start()
	r.Stop()
	for _, sql := range []string{
		"INSERT INTO orders VALUES (1, '10')",
		"ALTER TABLE orders ADD total int NOT NULL DEFAULT 0; INSERT INTO orders VALUES (2, '20', 5)",
		"ALTER TABLE orders RENAME status TO state; INSERT INTO orders VALUES (3, NULL, 6)",
		"ALTER TABLE orders ALTER state TYPE int USING state::int; INSERT INTO orders VALUES (4, 40, 7)",
		"UPDATE orders SET state = 0 WHERE id = 3; ALTER TABLE orders ALTER state SET NOT NULL, DROP total; INSERT INTO orders VALUES (5, 50)",
	} {
		r.Exec(sql)
	}
	r.Start()
	r.Expect("orders", `c {"id":1,"status":"10"}`, `c {"id":2,"status":"20","total":5}`, `c {"id":3,"state":null,"total":6}`,
		`c {"id":4,"state":40,"total":7}`, `u {"id":3,"state":0,"total":6}`, `c {"id":5,"state":50}`)
}

func TestChangesKeepTheirKeyWhenItsColumnIsRenamedOrItsTableDropped(t *testing.T) {
	r := audit.New(t, orders+"CREATE TABLE gone (id int PRIMARY KEY)")
	r.Start()
	r.Stop()
	r.Exec("INSERT INTO orders VALUES (1, 'new'); INSERT INTO gone VALUES (1)")
	r.Exec("ALTER TABLE orders RENAME id TO number; DELETE FROM orders; DROP TABLE gone")
	r.Start()
	keys := func(e audit.Event) audit.Row { return e.Key }
	r.AwaitLine("sweep finished", "public.orders")
	events := r.Settled("orders")
	r.Equal("the keys", audit.Map(events, keys), []audit.Row{`{"id":1}`, `{"number":1}`, `{"number":1}`, `{"id":1}`})
	r.Equal("the old key's last record", events[3].Op, audit.Tombstone)
	r.Equal("the keys", audit.Map(r.Settled("gone"), keys), []audit.Row{`{"id":1}`})
}

func TestColumnThatChangesRowsWithoutEventsIsReported(t *testing.T) {
	r := audit.New(t, orders+"INSERT INTO orders VALUES (1, 'old')")
	r.Start()
	r.Exec("ALTER TABLE orders ADD region text DEFAULT 'eu'; INSERT INTO orders VALUES (2)")
	r.AwaitLine("public.orders", "walpost snapshot")
}

const partitioned = `
	CREATE TABLE sales (id int PRIMARY KEY) PARTITION BY RANGE (id);
	CREATE TABLE sales_1 PARTITION OF sales FOR VALUES FROM (0) TO (10);
	CREATE TABLE sales_2 PARTITION OF sales FOR VALUES FROM (10) TO (20);
	INSERT INTO sales VALUES (1), (11);`

const moveAndGrow = "UPDATE sales SET id = 12 WHERE id = 1; CREATE TABLE sales_3 PARTITION OF sales DEFAULT; INSERT INTO sales VALUES (21)"

func TestPartitionsHaveTheirOwnTopics(t *testing.T) {
	r := audit.New(t, partitioned)
	r.Start()
	r.Exec(moveAndGrow)
	r.Expect("sales")
	r.Expect("sales_1", `r {"id":1}`, `d {"id":1}`, `- {"id":1}`)
	r.Expect("sales_2", `r {"id":11}`, `c {"id":12}`)
	r.Equal("the first event of the new partition", r.Mirrors("sales_3")[0].String(), `c {"id":21}`)
}

func TestPartitionsShareTheTopicOfTheirRootWhenAsked(t *testing.T) {
	r := audit.New(t, partitioned, properties{"publish.via.partition.root": "true", "table.include.list": "public.sales,public.fence"})
	r.Start()
	r.Exec(moveAndGrow)
	if r.DB.Server.Version(t) >= 15 { // 14 goes on sending a detached table's changes
		r.Exec("ALTER TABLE sales DETACH PARTITION sales_3; INSERT INTO sales_3 VALUES (22)")
	}
	r.Expect("sales", `r {"id":1}`, `r {"id":11}`, `d {"id":1}`, `- {"id":1}`, `c {"id":12}`, `c {"id":21}`)
	r.Equal("the topics", r.Kafka.Topics(t, r.Topic("sales")), []string{r.Topic("sales")})
}

func TestInheritedRowsAreReadOnce(t *testing.T) {
	r := audit.New(t, `
		CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (PRIMARY KEY (id)) INHERITS (parent);
		INSERT INTO parent VALUES (1); INSERT INTO child VALUES (2)`)
	r.Start()
	r.Exec("UPDATE parent SET id = id")
	r.Expect("parent", `r {"id":1}`, `u {"id":1}`)
	r.Expect("child", `r {"id":2}`, `u {"id":2}`)
}
