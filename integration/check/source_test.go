package check

import (
	"net"
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/stack"
	"github.com/walpost/walpost/internal/finding"
)

func TestOneReportIsEnoughToMendAPipeline(t *testing.T) {
	p := newPipeline(t, orders+`
		CREATE SCHEMA "Sales-EU"; CREATE TABLE "Sales-EU"."Order.Items" (id int PRIMARY KEY); INSERT INTO "Sales-EU"."Order.Items" VALUES (1);
		ALTER TABLE orders ENABLE ROW LEVEL SECURITY;
		CREATE TABLE audit (at int); INSERT INTO audit VALUES (1)`,
		properties{"signal.data.collection": "public.signals"})
	p.asNobody()
	p.addSink(false, properties{"tables.public.audit.write.mode": "append"})
	p.target.Exec(t, "CREATE ROLE "+p.target.Name+" LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC; CREATE TABLE orders (id int, total int)")

	r := p.check()
	r.has(finding.Error, finding.Grants, "REPLICATION;")
	r.has(finding.Error, finding.Grants, `GRANT USAGE ON SCHEMA "Sales-EU"`)
	r.has(finding.Error, finding.RowSecurity, "public.orders", "BYPASSRLS;")
	r.has(finding.Error, finding.Keys, "public.audit", "REPLICA IDENTITY FULL;")
	r.has(finding.Error, finding.Publication, "only after mending", "CREATE PUBLICATION")
	r.has(finding.Warning, finding.Signals, "CREATE TABLE")
	r.has(finding.Error, finding.Grants, "CREATE SCHEMA walpost")
	r.has(finding.Error, finding.Target, "CREATE UNIQUE INDEX ON public.orders (id);")
	p.untouched()
	if made := p.target.Rows(t, "SELECT FROM pg_namespace WHERE nspname = 'walpost' UNION ALL SELECT FROM pg_attribute WHERE attname = '__deleted'"); len(made) > 0 {
		t.Error("the check has changed the target")
	}

	r.obey()
	p.check().passes().has(finding.Note, finding.Keys, "public.audit", "no key")
	running := p.start("run")
	for _, table := range []string{"orders", "audit", `"Sales-EU"."Order.Items"`} {
		p.target.Await(t, "SELECT count(*) = 1 FROM "+table)
	}
	p.check().passes()
	p.quiet(running)
}

func TestWhatTheConnectorWillDoItselfIsNoFindingAndIsNotDone(t *testing.T) {
	p := newPipeline(t, orders+"CREATE TABLE audit (at int)", properties{"replica.identity.autoset.values": "public.audit:FULL"})
	r := p.check().passes()
	if len(r.Tables) != 2 || r.Tables[1].Table != "public.orders" || r.Tables[1].Topic != p.topic("orders") {
		t.Errorf("the tables are %+v", r.Tables)
	}
	p.untouched()
	if identity := stack.Value[string](t, p.db, "SELECT relreplident::text FROM pg_class WHERE relname = 'audit'"); identity != "d" {
		t.Errorf("the replica identity has become %s", identity)
	}
	text := p.start("check")
	text.Wait(t)
	mentions(t, text.Stdout(), "public.orders  id", "NOTE [keys] public.audit\n", "Ready to run: 0 errors, 0 warnings")
}

func TestThePublicationIsHeldAgainstTheIncludeListAndTheSignalTable(t *testing.T) {
	p := newPipeline(t, orders+`
		CREATE TABLE items (id int PRIMARY KEY); CREATE TABLE signals (id text PRIMARY KEY, type text, data text);
		CREATE TABLE stray (at int);
		CREATE PUBLICATION NAME FOR TABLE orders, stray WITH (publish = 'insert, update')`,
		properties{"table.include.list": "public.orders,public.items", "signal.data.collection": "public.signals"})
	p.asNobody()
	p.exec("ALTER ROLE NAME REPLICATION; GRANT SELECT ON orders TO NAME")
	r := p.check()
	r.has(finding.Warning, finding.Publication, "public.items", "ADD TABLE")
	r.has(finding.Warning, finding.Grants, "GRANT SELECT ON public.items")
	r.has(finding.Warning, finding.Publication, "delete, truncate")
	r.has(finding.Warning, finding.Signals, "not published")
	r.has(finding.Warning, finding.Signals, "GRANT INSERT")
	r.has(finding.Warning, finding.Keys, "public.stray", "refuse the application's")
	r.obey()
	p.check().passes()
}

func TestAPatternThatMatchesNothingIsToldWhatItMayMean(t *testing.T) {
	p := newPipeline(t, orders+"CREATE TABLE order_items (id int PRIMARY KEY, secret int); CREATE VIEW totals AS SELECT 1", properties{
		"table.include.list":  `PUBLIC\.ORDERS,public.order_itmes,order_items,public.totals,public.order*`,
		"column.exclude.list": "public.order_items.sekret",
	})
	r := p.check()
	r.has(finding.Warning, finding.Filters, "public.order_itmes in table.include.list", "the nearest is public.order_items")
	r.has(finding.Warning, finding.Filters, "order_items in", "the nearest is public.order_items", "with its schema")
	r.has(finding.Warning, finding.Filters, "public.totals", "that is a view")
	r.has(finding.Warning, finding.Filters, "public.order*", "is written .*")
	r.has(finding.Warning, finding.Filters, "column.exclude.list", "the nearest is public.order_items.secret")
	if n := len(r.Findings.Of(finding.Warning)); n != 5 {
		t.Errorf("there are %d warnings:\n%s", n, r.text)
	}
}

func TestColumnsThatWouldNotArriveAsMeant(t *testing.T) {
	p := newPipeline(t, `CREATE TYPE pair AS (a int, b int); CREATE TABLE orders (id int PRIMARY KEY, size pair, pin int, shop int NOT NULL)`,
		properties{"column.mask.with.4.chars": "public.orders.pin", "message.key.columns": "public.orders:shop"})
	r := p.check()
	r.has(finding.Warning, finding.Columns, "public.orders.size", "public.pair", "include.unknown.datatypes=true")
	r.has(finding.Error, finding.Keys, `"shop"`, "REPLICA IDENTITY FULL;")
	r.obey()
	p.check("--set", "include.unknown.datatypes=true", "--set", "column.exclude.list=public.orders.pin").passes()
}

func TestLargeValues(t *testing.T) {
	p := newPipeline(t, `CREATE TABLE orders (id int PRIMARY KEY, code varchar(20), doc jsonb);
		INSERT INTO orders VALUES (1, 'a', to_jsonb(repeat('x', 1500000)))`)
	const roomy = "topic.creation.default.max.message.bytes=4194304"
	r := p.check("--set", "topic.creation.default.max.message.bytes=1048588")
	r.has(finding.Warning, finding.LargeValues, "takes about 15000", "max.message.bytes=3145728")
	r.has(finding.Note, finding.LargeValues, "public.orders.doc", "reads it from the table")
	if strings.Contains(r.text, `"code"`) {
		t.Errorf("a short column counts as large:\n%s", r.text)
	}
	r = p.check("--set", roomy, "--set", "unavailable.value.handling.mode=placeholder")
	r.has(finding.Warning, finding.LargeValues, "placeholder", "compaction")
	r.obey()
	p.check("--set", roomy).passes().lacks(finding.LargeValues)
	p.check("--set", "topic.creation.default.max.message.bytes=2000000").has(finding.Warning, finding.LargeValues, "its old and new row")
}

func TestTheServersSettings(t *testing.T) {
	t.Parallel()
	server := stack.StartPostgres(t, stack.PostgresConfig{Settings: properties{
		"wal_level": "replica", "max_replication_slots": "1", "max_wal_senders": "1", "synchronous_standby_names": "*", "synchronous_commit": "local",
	}})
	p := on(t, server.NewDatabase(t), orders)
	p.exec("SELECT pg_create_physical_replication_slot('backup')")
	r := p.check()
	r.has(finding.Error, finding.Server, "wal_level is replica")
	r.has(finding.Error, finding.Server, "all replication slots are in use")
	r.has(finding.Warning, finding.Server, "max_wal_senders is 1")
	r.has(finding.Warning, finding.Server, "synchronous_standby_names")
	keep := r.has(finding.Note, finding.Server, "max_slot_wal_keep_size")
	p.check("--set", "snapshot.mode=initial_only").passes()

	r.obey()
	p.exec(keep.SQL[0])
	p.exec("ALTER SYSTEM SET synchronous_standby_names = ''")
	server.Restart(t)
	p.check().passes().lacks(finding.Server)

	// Here, since on a shared server the open transaction would hold up the slots of other tests.
	t.Run("a locked table holds no check up", func(t *testing.T) {
		p := on(t, server.NewDatabase(t), "CREATE TABLE orders (id int PRIMARY KEY, note text DEFAULT 'none')")
		_, err := p.db.Conn(t).Exec(t.Context(), "BEGIN; TRUNCATE orders")
		stack.Check(t, "locking", err)
		p.check().passes()
	})
}

func TestAServerThatIsDownHidesNothingOfTheOthers(t *testing.T) {
	p := newPipeline(t, orders, properties{"table.include.list": "public.orders,public.absent", "database.password": "s3cret"})
	p.addSink(false)
	closed := stack.FreeAddr(t)
	_, port, _ := net.SplitHostPort(closed)
	r := p.check("--set", "bootstrap.servers="+closed)
	r.has(finding.Error, finding.Connection, "cannot connect to Kafka")
	r.has(finding.Warning, finding.Filters, "public.absent")
	if f := r.has(finding.Error, finding.Connection, p.target.Name, "does not exist"); f.Sink != p.target.Name || f.Property != "connection.url" {
		t.Errorf("the sink's finding is %+v", f)
	}
	if n := len(r.Findings.Of(finding.Error)); n != 2 || strings.Contains(r.text, "s3cret") {
		t.Errorf("there are %d errors, or the password:\n%s", n, r.text)
	}
	r = p.check("--source", "--set", "database.port="+port, "--set", "topic.creation.default.replication.factor=9")
	r.has(finding.Error, finding.Connection, "cannot connect to PostgreSQL")
	r.has(finding.Error, finding.Topics, "topic.creation.default.replication.factor")
}

func TestMistakesInTheFileAreFindingsInJSONAndStatusTwo(t *testing.T) {
	t.Parallel()
	process := stack.StartWalpost(t, "check", "--json", stack.WriteFile(t, "a.properties", "name=a\nsnapshot.mode=often\n"))
	if status := process.Wait(t); status != 2 {
		t.Errorf("the status is %d", status)
	}
	mentions(t, process.Stdout(), `"ok": false`, `"check": "config"`, `"property": "snapshot.mode"`, `"property": "database.hostname"`)
}
