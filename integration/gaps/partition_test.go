//go:build gaps

package gaps

import (
	"testing"

	"github.com/walpost/walpost/integration/audit"
)

const sales = `
	CREATE SCHEMA parts;
	CREATE TABLE sales (id int PRIMARY KEY, note text) PARTITION BY RANGE (id);
	CREATE TABLE parts.p0 PARTITION OF sales FOR VALUES FROM (0) TO (10);
	CREATE TABLE parts.p1 PARTITION OF sales FOR VALUES FROM (10) TO (20);`

// keyless has the shape of sales, without a key.
const keyless = `
	CREATE SCHEMA parts;
	CREATE TABLE sales (id int, note text) PARTITION BY RANGE (id);
	CREATE TABLE parts.p0 PARTITION OF sales FOR VALUES FROM (0) TO (10);
	ALTER TABLE sales REPLICA IDENTITY FULL; ALTER TABLE parts.p0 REPLICA IDENTITY FULL;
	CREATE PUBLICATION pub FOR TABLE sales, fence WITH (publish_via_partition_root);`

var (
	viaRoot   = properties{"publish.via.partition.root": "true"}
	noData    = properties{"snapshot.mode": "no_data"}
	truncates = properties{"skipped.operations": "none"}
)

// runningAndStopped runs a test twice. Its change runs statements under the running connector, or between two runs.
func runningAndStopped(t *testing.T, test func(t *testing.T, change func(*audit.Rig, ...string))) {
	t.Helper()
	t.Parallel()
	run := func(r *audit.Rig, statements ...string) {
		for _, sql := range statements {
			r.Exec(sql)
		}
	}
	t.Run("running", func(t *testing.T) { test(t, run) })
	t.Run("stopped", func(t *testing.T) {
		test(t, func(r *audit.Rig, statements ...string) {
			r.Stop()
			run(r, statements...)
			r.Start()
		})
	})
}

// awaitLook returns once the connector has acted on all that the catalog showed before the call.
func awaitLook(r *audit.Rig, marker string) {
	r.Helper()
	r.Exec("CREATE TABLE " + marker + " (id int PRIMARY KEY)")
	r.AwaitLine("capturing a new table", "public."+marker)
}

func readsNothing(r *audit.Rig) {
	r.Helper()
	if r.Logged("reading a table again") || r.Logged("reading the rows of a partition") {
		r.Fatal("a table is read again")
	}
}

func TestPartitionThatIsCreatedFilledAndAttachedInOneTransactionIsReadAlone(t *testing.T) {
	runningAndStopped(t, func(t *testing.T, change func(*audit.Rig, ...string)) {
		r := audit.New(t, sales+"INSERT INTO sales VALUES (1, 'old')", viaRoot, noData)
		r.Start()
		change(r, `CREATE TABLE parts.p2 (LIKE sales); INSERT INTO parts.p2 VALUES (21, 'brought');
			ALTER TABLE sales ATTACH PARTITION parts.p2 FOR VALUES FROM (20) TO (30)`)
		r.AwaitLine("backfill finished", "walpost-attach")
		r.Expect("sales", `r {"id":21,"note":"brought"}`)
	})
}

func TestSubtreeThatIsFilledAndThenAttachedIsRead(t *testing.T) {
	r := audit.New(t, sales, viaRoot)
	r.Start()
	r.Exec(`CREATE TABLE parts.p2 (LIKE sales) PARTITION BY HASH (id);
		CREATE TABLE parts.p2_a PARTITION OF parts.p2 FOR VALUES WITH (MODULUS 1, REMAINDER 0);
		INSERT INTO parts.p2 VALUES (21, 'brought');
		ALTER TABLE sales ATTACH PARTITION parts.p2 FOR VALUES FROM (20) TO (30)`)
	awaitMirror(r, "sales")
}

func TestAttachedPartitionWithItsOwnTopicIsReadUnderNoData(t *testing.T) {
	r := audit.New(t, sales, noData, properties{"table.include.list": `public\..*,parts\..*`})
	r.Start()
	r.Exec(`CREATE TABLE p2 (LIKE sales); INSERT INTO p2 VALUES (21, 'brought');
		ALTER TABLE sales ATTACH PARTITION p2 FOR VALUES FROM (20) TO (30)`)
	awaitMirror(r, "p2")
}

func TestKeylessRootIsReadAgainForAFilledPartitionButNotForAnOrdinaryOne(t *testing.T) {
	r := audit.New(t, keyless, usePub, noData)
	r.Start()
	r.Exec("CREATE TABLE parts.p1 PARTITION OF sales FOR VALUES FROM (10) TO (20); " +
		"INSERT INTO sales VALUES (11, 'streamed')")
	r.Exec("CREATE TABLE parts.p3 (LIKE sales); " +
		"ALTER TABLE sales ATTACH PARTITION parts.p3 FOR VALUES FROM (30) TO (40)")
	r.Exec("CREATE TABLE marker (id int PRIMARY KEY); ALTER PUBLICATION pub ADD TABLE marker")
	r.AwaitLine("capturing a new table", "public.marker")
	readsNothing(r)

	r.Exec(`CREATE TABLE parts.p2 AS SELECT 21 AS id, 'brought' AS note;
		ALTER TABLE sales ATTACH PARTITION parts.p2 FOR VALUES FROM (20) TO (30)`)
	r.AwaitEvent("sales", func(e audit.Event) bool { return e.After.Int("id") == 21 })
}

func TestRowsThatLeaveARootWithoutAnEventLeaveItsTopic(t *testing.T) {
	runningAndStopped(t, func(t *testing.T, change func(*audit.Rig, ...string)) {
		r := audit.New(t, sales+`
			CREATE TABLE parts.p2 PARTITION OF sales FOR VALUES FROM (20) TO (30);
			CREATE TABLE parts.p3 PARTITION OF sales FOR VALUES FROM (30) TO (40);
			INSERT INTO sales VALUES (1), (11), (21), (31), (32)`, viaRoot, truncates)
		r.Start()
		for _, sql := range []string{
			"DROP TABLE parts.p0",
			"ALTER TABLE sales DETACH PARTITION parts.p1",
			"TRUNCATE parts.p2",
			`ALTER TABLE sales DETACH PARTITION parts.p3; DELETE FROM parts.p3 WHERE id = 31;
			ALTER TABLE sales ATTACH PARTITION parts.p3 FOR VALUES FROM (30) TO (40)`,
		} {
			change(r, sql)
			awaitMirror(r, "sales")
		}
	})
}

func TestDroppedPartitionWithItsOwnTopicLeavesTheTopicEmpty(t *testing.T) {
	runningAndStopped(t, func(t *testing.T, change func(*audit.Rig, ...string)) {
		r := audit.New(t, sales+"CREATE TABLE p2 PARTITION OF sales DEFAULT; INSERT INTO sales VALUES (21), (22)",
			truncates)
		r.Start()
		r.AwaitAny("p2")
		change(r, "DROP TABLE p2")
		r.Await("an empty topic", func() bool { return len(audit.Replay(r.Events("p2"))) == 0 })
	})
}

func TestDroppedPartitionKeepsItsRowsWhileTruncatesAreSkipped(t *testing.T) {
	r := audit.New(t, sales+"INSERT INTO sales VALUES (1), (11)", viaRoot)
	r.Start()
	r.Exec("DROP TABLE parts.p0; TRUNCATE parts.p1")
	r.AwaitLine("level=WARN", "dropped or detached", "skipped.operations")
	awaitLook(r, "marker")
	readsNothing(r)
}

func TestTruncateOfAWholeRootCostsNoRead(t *testing.T) {
	runningAndStopped(t, func(t *testing.T, change func(*audit.Rig, ...string)) {
		r := audit.New(t, sales+"INSERT INTO sales VALUES (1), (11)", viaRoot, truncates)
		r.Start()
		change(r, "TRUNCATE sales; INSERT INTO sales VALUES (2)")
		awaitLook(r, "first")
		r.Flush()
		awaitLook(r, "second")
		readsNothing(r)
	})
}

func TestPostgreSQL14SendsTheChangesOfAPartitionThatWasWrittenBeforeItWasAttached(t *testing.T) {
	r := onVersion(t, 14, sales+"CREATE TABLE parts.p2 (LIKE sales INCLUDING ALL)", viaRoot)
	r.Start()
	r.Exec("INSERT INTO parts.p2 VALUES (21, 'brought'); INSERT INTO sales VALUES (1, 'streamed')")
	r.Exec("ALTER TABLE sales ATTACH PARTITION parts.p2 FOR VALUES FROM (20) TO (30); " +
		"INSERT INTO sales VALUES (22, 'unsent')")
	r.AwaitLine("backfill finished", "walpost-attach")
	r.Exec("INSERT INTO sales VALUES (23, 'streamed')")
	r.Mirrors("sales")
}

func TestRowsOfAPartitionThatCameAndWentWhileStoppedLeaveTheTopic(t *testing.T) {
	r := audit.New(t, sales+"INSERT INTO sales VALUES (1)", viaRoot, truncates)
	r.Start()
	r.Stop()
	r.Exec("CREATE TABLE parts.p2 PARTITION OF sales DEFAULT; INSERT INTO sales VALUES (21)")
	r.Exec("DROP TABLE parts.p2")
	r.Start()
	r.Flush()
	awaitMirror(r, "sales")
}

func TestEarlyRowsOfAPartitionThatIsPublishedByNameAreReadUnderNoData(t *testing.T) {
	r := audit.New(t, "CREATE TABLE sales (id int) PARTITION BY RANGE (id)", noData)
	r.Start()
	r.Exec("CREATE TABLE p PARTITION OF sales (PRIMARY KEY (id)) DEFAULT; INSERT INTO sales VALUES (1)")
	awaitMirror(r, "p")
}
