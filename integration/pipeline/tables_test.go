package pipeline

import (
	"slices"
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

// awaitMirror waits until a table's topic replays to the table.
func awaitMirror(r *audit.Rig, table string) {
	r.Helper()
	r.Await("a topic that replays to "+table, func() bool { return slices.Equal(audit.Replay(r.Events(table)), r.Rows("TABLE "+table)) })
}

func TestTableThatCannotBePublishedWithoutFailingItsUpdatesIsRefused(t *testing.T) {
	t.Parallel()
	for name, table := range map[string]string{
		"no key":           "CREATE TABLE log (id int)",
		"a deferrable key": "CREATE TABLE log (id int PRIMARY KEY DEFERRABLE)",
		"no identity":      "CREATE TABLE log (id int PRIMARY KEY); ALTER TABLE log REPLICA IDENTITY NOTHING",
	} {
		t.Run(name, func(t *testing.T) {
			r := audit.New(t, table+"; INSERT INTO log VALUES (1)")
			r.Launch()
			r.Fails("log", "refuse the application's updates", "REPLICA IDENTITY")
			r.Exec("UPDATE log SET id = 2")
			r.Equal("the slots that hold the log", len(r.DB.Rows(t, "SELECT FROM pg_replication_slots WHERE database = $1", r.DB.Name)), 0)
		})
	}
}

func TestTableThatIsDroppedOrTakenOutOfThePublicationIsReported(t *testing.T) {
	r := audit.New(t, orders+"CREATE TABLE items (id int PRIMARY KEY)", properties{"publication.autocreate.mode": "disabled"})
	r.Exec("CREATE PUBLICATION " + r.DB.Name + " FOR TABLE orders, items, fence")
	r.Start()
	r.Exec("DROP TABLE items; ALTER PUBLICATION " + r.DB.Name + " DROP TABLE orders")
	r.Exec("INSERT INTO orders VALUES (1, 'unpublished')")
	r.AwaitLine("level=WARN", "dropped", "public.items")
	r.AwaitLine("level=WARN", "not in the publication", "public.orders", "ADD TABLE")
	r.Exec("ALTER PUBLICATION " + r.DB.Name + " ADD TABLE orders")
	awaitMirror(r, "orders")
}

func TestTableThatIsWrittenUnderAnotherNameAndRenamedBackIsReadAgain(t *testing.T) {
	r := audit.New(t, orders+"INSERT INTO orders VALUES (1, 'old')", properties{"table.include.list": "public.orders,public.fence"})
	r.Start()
	r.Exec("ALTER TABLE orders RENAME TO away; UPDATE away SET status = 'changed'; ALTER TABLE away RENAME TO orders")
	r.AwaitLine("level=WARN", "another name", "public.orders")
	awaitMirror(r, "orders")
}

func TestTypesThatNoCapturedColumnHasAreNeverRead(t *testing.T) {
	r := audit.New(t, `
		CREATE TYPE nothing AS ENUM ();
		DO $$ BEGIN FOR i IN 1..1000 LOOP EXECUTE format('CREATE DOMAIN unrelated_%s AS int', i); END LOOP; END $$;
		CREATE TABLE orders (id int PRIMARY KEY, kind nothing); INSERT INTO orders VALUES (1)`)
	r.Valve().HoldAt("unrelated_") // The connector would hang on the first that it asked about.
	r.Start()
	r.Exec("INSERT INTO orders VALUES (2)")
	r.Expect("orders", `r {"id":1,"kind":null}`, `c {"id":2,"kind":null}`)
}

func TestTableThatIsAttachedAsAPartitionHasAllItsRowsAndChangesSent(t *testing.T) {
	t.Parallel()
	for topic, viaRoot := range map[string]string{"sales_3": "false", "sales": "true"} {
		t.Run("publish.via.partition.root="+viaRoot, func(t *testing.T) {
			r := audit.New(t, partitioned+"CREATE SCHEMA staging; CREATE TABLE staging.sales_3 (id int PRIMARY KEY)", properties{"publish.via.partition.root": viaRoot})
			r.Start()
			r.Exec("INSERT INTO staging.sales_3 VALUES (21)")
			r.Exec("ALTER TABLE staging.sales_3 SET SCHEMA public; ALTER TABLE sales ATTACH PARTITION sales_3 DEFAULT")
			r.Exec("INSERT INTO sales VALUES (22)")
			awaitMirror(r, topic)
			r.Exec("INSERT INTO sales VALUES (23)")
			r.Mirrors(topic)
		})
	}
}

func TestPartitionThatIsAttachedJustBeforeACrashIsReadThoughTheSlotHasPassedIt(t *testing.T) {
	r := audit.NewPrivate(t, nil, partitioned+"CREATE SCHEMA staging; CREATE TABLE staging.sales_3 (id int PRIMARY KEY); INSERT INTO staging.sales_3 VALUES (21)",
		properties{"publish.via.partition.root": "true"})
	looking := r.Valve().HoldAt("walpost watcher")
	r.Start()
	looking.Await()
	r.Exec("ALTER TABLE sales ATTACH PARTITION staging.sales_3 DEFAULT")
	r.Await("a slot that has passed the attachment", func() bool {
		r.Exec("CHECKPOINT") // It logs which transactions are running, and the slot goes by that.
		r.Flush()
		return stack.Value[bool](t, r.DB, "SELECT age(catalog_xmin) < age(i.xmin) FROM pg_replication_slots, pg_inherits i WHERE inhrelid = 'staging.sales_3'::regclass")
	})
	r.Kill()
	looking.Release()
	r.Start()
	awaitMirror(r, "sales")
}
