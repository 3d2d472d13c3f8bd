//go:build gaps

package gaps

import (
	"net/http"
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

const publishAll = "CREATE PUBLICATION pub FOR ALL TABLES;"

func TestRowsWrittenWhileTheStreamDidNotCoverATableAreRead(t *testing.T) {
	const (
		write   = "INSERT INTO t VALUES (2); DELETE FROM t WHERE id = 1;"
		text    = "CREATE TABLE t (id int PRIMARY KEY, v text);"
		numbers = "CREATE TABLE t (id int PRIMARY KEY, v int);" // It has no TOAST table.
		listed  = text + "CREATE PUBLICATION pub FOR TABLE t, fence;"
		bulk    = "ALTER TABLE t SET UNLOGGED;" + write + "ALTER TABLE t SET LOGGED;"
	)
	t.Parallel()
	for name, c := range map[string]struct{ schema, sql string }{
		"unlogged":               {text + publishAll, bulk},
		"unlogged without TOAST": {numbers + publishAll, bulk},
		"truncated and unlogged": {numbers + publishAll, "TRUNCATE t;" + bulk},
		"unlogged and then emptied": {
			numbers + publishAll, "ALTER TABLE t SET UNLOGGED; DELETE FROM t; ALTER TABLE t SET LOGGED",
		},
		"unlogged partition": {
			`CREATE TABLE t (id int PRIMARY KEY, v text) PARTITION BY RANGE (id); CREATE TABLE p PARTITION OF t DEFAULT;
			CREATE PUBLICATION pub FOR TABLE t, fence WITH (publish_via_partition_root);`,
			"ALTER TABLE p SET UNLOGGED;" + write + "ALTER TABLE p SET LOGGED",
		},
		"partition with its own topic that was detached": {
			`CREATE TABLE root (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
			CREATE TABLE t PARTITION OF root DEFAULT;
			CREATE PUBLICATION pub FOR TABLE root, fence;`,
			"ALTER TABLE root DETACH PARTITION t;" + write + "ALTER TABLE root ATTACH PARTITION t DEFAULT",
		},
		"out of the schema": {
			text + "CREATE SCHEMA away; CREATE PUBLICATION pub FOR TABLES IN SCHEMA public;",
			"ALTER TABLE t SET SCHEMA away; SET LOCAL search_path = away;" + write + "ALTER TABLE t SET SCHEMA public",
		},
		"fewer operations": {
			listed,
			"ALTER PUBLICATION pub SET (publish = 'update');" + write +
				"ALTER PUBLICATION pub SET (publish = 'insert, update, delete, truncate')",
		},
		"row filter": {
			listed, "ALTER PUBLICATION pub SET TABLE t WHERE (id > 9), fence;" + write +
				"ALTER PUBLICATION pub SET TABLE t, fence",
		},
		"column list": {
			listed, "ALTER PUBLICATION pub SET TABLE t (id), fence;" + write + "ALTER PUBLICATION pub SET TABLE t, fence",
		},
		"other name": {
			listed, "ALTER TABLE t RENAME TO u; INSERT INTO u VALUES (2); DELETE FROM u WHERE id = 1; ALTER TABLE u RENAME TO t",
		},
	} {
		t.Run(name, func(t *testing.T) {
			runningAndStopped(t, func(t *testing.T, change func(*audit.Rig, ...string)) {
				r := audit.New(t, c.schema, usePub, noData)
				r.Start()
				r.Exec("INSERT INTO t VALUES (1)")
				r.Flush()
				change(r, c.sql)
				awaitMirror(r, "t")
			})
		})
	}
}

// The server is private, since open transactions in other databases would make the rows look too young.
func TestVacuumFullAndTruncateCostNoRead(t *testing.T) {
	r := audit.NewPrivate(t, nil, orders+sales+`
		CREATE TABLE counts (id int PRIMARY KEY); CREATE TABLE queue (id int PRIMARY KEY);
		INSERT INTO counts VALUES (1); INSERT INTO sales VALUES (1);
		CREATE PUBLICATION pub FOR ALL TABLES WITH (publish_via_partition_root)`, usePub, truncates)
	r.Start()
	r.Exec("VACUUM FULL orders, counts, sales")
	r.Exec("TRUNCATE orders, queue; INSERT INTO queue VALUES (1)")
	r.Exec("GRANT SELECT ON orders TO PUBLIC; ALTER TABLE counts ADD note text")
	awaitLook(r, "first")
	r.Flush()
	awaitLook(r, "second")
	readsNothing(r)
}

func TestTableThatCannotBeFollowedIsNamedUntilItIsFixed(t *testing.T) {
	const foreign = `CREATE FOREIGN DATA WRAPPER nothing; CREATE SERVER nowhere FOREIGN DATA WRAPPER nothing;`
	t.Parallel()
	for name, c := range map[string]struct{ schema, spoil, named, fix string }{
		"unlogged": {
			"CREATE TABLE t (id int PRIMARY KEY);" + publishAll,
			"ALTER TABLE t SET UNLOGGED; INSERT INTO t VALUES (1)", "unlogged", "ALTER TABLE t SET LOGGED",
		},
		"unlogged partition": {
			`CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id);
			CREATE PUBLICATION pub FOR TABLE t, fence WITH (publish_via_partition_root)`,
			"CREATE UNLOGGED TABLE p PARTITION OF t DEFAULT; INSERT INTO t VALUES (1)",
			"public.p", "ALTER TABLE p SET LOGGED",
		},
		"foreign partition": {
			foreign + `CREATE TABLE t (id int) PARTITION BY RANGE (id);
			CREATE PUBLICATION pub FOR TABLE t, fence WITH (publish_via_partition_root)`,
			"CREATE FOREIGN TABLE p PARTITION OF t DEFAULT SERVER nowhere", "foreign table", "DROP FOREIGN TABLE p",
		},
		"inheritance child": {
			"CREATE TABLE t (id int PRIMARY KEY);" + publishAll,
			"CREATE TABLE child (PRIMARY KEY (id)) INHERITS (t)", "public.child", "ALTER TABLE child NO INHERIT t",
		},
		"taken out of the publication": {
			"CREATE TABLE t (id int PRIMARY KEY); CREATE PUBLICATION pub FOR TABLE t, fence",
			"ALTER PUBLICATION pub DROP TABLE t; INSERT INTO t VALUES (1)",
			"ADD TABLE", "ALTER PUBLICATION pub ADD TABLE t",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := audit.New(t, c.schema, usePub, noData, properties{"table.include.list": "public.t,public.fence"})
			connector := stack.StartMonitored(t, "connect", r.File())
			r.Walpost = connector.Process
			connector.Await(t, "/readyz", http.StatusOK, "streaming")

			r.Exec(c.spoil)
			connector.Await(t, "/readyz", http.StatusServiceUnavailable, "cannot follow public.t")
			connector.AwaitMetric(t, 1, 1, "walpost_stalled", `stage="table"`)
			r.Flush() // The other tables go on.
			r.Exits(r.Command("status"), 1, "public.t", c.named)
			r.Exits(r.Command("check"), 1, c.named)

			r.Exec(c.fix)
			connector.Await(t, "/readyz", http.StatusOK)
			awaitMirror(r, "t")
			r.Flush()
			r.Exits(r.Command("status"), 0)
		})
	}
}

func TestMissedRowsAreReadOnceTheRoleMay(t *testing.T) {
	r := audit.New(t, orders+publishAll, usePub, noData)
	role := r.Role("")
	connector := stack.StartMonitored(t, "connect", r.File())
	r.Walpost = connector.Process
	connector.Await(t, "/readyz", http.StatusOK, "streaming")
	r.Exec("ALTER TABLE orders SET UNLOGGED; INSERT INTO orders VALUES (1); ALTER TABLE orders SET LOGGED")
	connector.Await(t, "/readyz", http.StatusServiceUnavailable, "cannot follow public.orders")
	r.Exec("GRANT SELECT ON orders TO " + role)
	awaitMirror(r, "orders")
	connector.Await(t, "/readyz", http.StatusOK)
}
