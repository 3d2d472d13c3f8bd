//go:build compaction

package compaction

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

// bigRows of a page each make about ten ranges, and more records than the connector holds while Kafka takes none.
const bigRows = 5000

// The definitions of the table big.
const (
	keyed       = "CREATE TABLE big (id int PRIMARY KEY, n int, note text, pad text);"
	keyless     = "CREATE TABLE big (id int, n int, note text, pad text); ALTER TABLE big REPLICA IDENTITY FULL;"
	partitioned = `CREATE TABLE big (id int PRIMARY KEY, n int, note text, pad text) PARTITION BY RANGE (id);
		CREATE TABLE big_low PARTITION OF big FOR VALUES FROM (0) TO (1000); CREATE TABLE big_high PARTITION OF big DEFAULT;`
)

var (
	initialOnly = properties{"snapshot.mode": "initial_only"}
	twoThreads  = properties{"snapshot.max.threads": "2"}
	bigFirst    = properties{"table.include.list": `public\.big,public\..*`, "publish.via.partition.root": "true"}
)

// holdsBig asks whether a snapshot has locked the table big.
const holdsBig = `SELECT count(*) > 0 FROM pg_locks JOIN pg_stat_activity USING (pid)
	WHERE relation = 'big'::regclass AND datname = current_database() AND application_name = 'walpost snapshot'`

func fillBig(rows int) string {
	return fmt.Sprintf(`ALTER TABLE big ALTER pad SET STORAGE PLAIN;
		INSERT INTO big SELECT n, n, E'row ' || n || E'.\t\\\n', repeat('x', 4200) FROM generate_series(1, %d) n;`, rows)
}

// migrate runs a statement that must get its locks although the snapshot cannot end.
func migrate(r *audit.Rig, sql string) {
	r.Helper()
	r.Session("SET lock_timeout = '30s'").Exec(sql)
}

// stall starts the connector, and keeps Kafka from taking the snapshot of big until the gate is opened.
func stall(r *audit.Rig) *gate {
	r.Helper()
	gate, begun := newGate(r), r.Valve().HoldAt("row 1.")
	r.Launch()
	begun.Await()
	gate.hold(kmsg.Produce)
	begun.Release()
	return gate
}

// awaitCopy waits until the rows of a table's topic that no floor voids are those of the table, in two of its columns.
func awaitCopy(r *audit.Rig, table string, hasKey bool) {
	r.Helper()
	if r.Properties["snapshot.mode"] == "initial_only" {
		r.Exits(r.Walpost, 0)
	} else {
		r.AwaitLine("msg=streaming")
	}
	want := stack.Column[string](r, r.DB, "SELECT format('%s %s %s', id, n, note) FROM "+table)
	slices.Sort(want)
	r.Walpost.Eventually(r, func() error {
		floors, rows := r.Floors(), map[any]string{}
		for i, e := range r.Events(table) {
			var key any = i
			if hasKey {
				key = e.Key
			}
			delete(rows, key)
			void := func(f audit.Floor) bool { return f.Topic == r.Topic(table) && f.Voids(e) }
			if e.After != "" && !slices.ContainsFunc(floors, void) {
				rows[key] = fmt.Sprintf("%d %d %s", e.After.Int("id"), e.After.Int("n"), e.After.Text("note"))
			}
		}
		if got := slices.Sorted(maps.Values(rows)); !slices.Equal(got, want) {
			return fmt.Errorf("the topic differs (-table +topic):\n%.1000s", gocmp.Diff(want, got))
		}
		return nil
	})
}

func TestSnapshotLocksOnlyTheTableThatItReads(t *testing.T) {
	r := audit.New(t, items(2)+"CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (1)",
		properties{"table.include.list": "public.items,public.later,public.fence"})
	reading := r.Valve().HoldAt("row 2.")
	r.Launch()
	reading.Await()
	r.Exec("BEGIN; LOCK TABLE later NOWAIT; ALTER TABLE later ALTER id TYPE bigint; COMMIT")
	reading.Release()
	r.AwaitLine("msg=streaming")
	r.Expect("items", `r {"id":1,"v":"row 1."}`, `r {"id":2,"v":"row 2."}`)
	r.Expect("later", `r {"id":1}`)
}

func TestSnapshotGivesWayToAMigrationOfItsTable(t *testing.T) {
	t.Parallel()
	const rewrite = "ALTER TABLE big ALTER n TYPE bigint USING n * 100"
	for name, c := range map[string]struct {
		schema, migration string
		properties        properties
		// table is the one that has the rows afterwards, if that is not big.
		table string
	}{
		"new column":              {schema: keyed, migration: "ALTER TABLE big ADD extra int", properties: twoThreads},
		"new column without key":  {schema: keyless, migration: "ALTER TABLE big ADD extra int"},
		"rewrite":                 {schema: keyed, migration: rewrite},
		"rewrite without key":     {schema: keyless, migration: rewrite},
		"rewrite without stream":  {schema: keyed, migration: rewrite, properties: initialOnly},
		"truncate":                {schema: keyed, migration: "TRUNCATE big; INSERT INTO big VALUES (1, 7, 'new')"},
		"truncate of a partition": {schema: partitioned, migration: "TRUNCATE big_low", properties: initialOnly},
		"rename":                  {schema: keyed, migration: "ALTER TABLE big RENAME TO large", table: "large"},
		"rename without stream": {
			schema: keyed, migration: "ALTER TABLE big RENAME TO large", table: "large", properties: initialOnly,
		},
		"swapped columns": {
			schema:    keyless,
			migration: "ALTER TABLE big RENAME note TO was; ALTER TABLE big ADD note text NOT NULL DEFAULT 'new'",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := audit.New(t, c.schema+fillBig(bigRows), bigFirst, c.properties)
			gate := stall(r)
			migrate(r, c.migration)
			gate.open()
			awaitCopy(r, cmp.Or(c.table, "big"), c.schema != keyless)
			// A snapshot that had to be aborted repeats rows. That takes a machine too slow to read a range in a second.
			if r.Logged("gave way") && !r.Logged("taking another snapshot") {
				r.Equal("the number of records", len(r.Events("big")), bigRows)
			}
		})
	}
}

func TestSnapshotGoesOnWithTheOtherTablesAfterItsTableIsDropped(t *testing.T) {
	r := audit.New(t, keyed+fillBig(bigRows)+items(1), bigFirst)
	gate := stall(r)
	migrate(r, "DROP TABLE big")
	gate.open()
	r.AwaitLine("msg=streaming")
	r.Expect("items", `r {"id":1,"v":"row 1."}`)
}

func TestSnapshotEndsThoughAMigrationComesWheneverItLocksItsTable(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]properties{"with a stream": twoThreads, "alone": initialOnly} {
		t.Run(name, func(t *testing.T) {
			r := audit.New(t, keyed+fillBig(bigRows), bigFirst, settings)
			gate := stall(r)
			migrate(r, "VACUUM FULL big")
			gate.open()
			for round := 0; ; round++ {
				ended := false
				stack.Await(t, "the snapshot's lock or its end", func() bool {
					ended = r.Logged("snapshot finished") || r.Walpost.Exited()
					return ended || stack.Value[bool](t, r.DB, holdsBig)
				})
				if ended {
					break
				}
				migrate(r, []string{"VACUUM FULL big", fmt.Sprintf("ALTER TABLE big ADD extra_%d int", round)}[round%2])
			}
			awaitCopy(r, "big", true)
		})
	}
}

// Each attempt is stalled in the middle of the table's only range, and then loses that range to a rewrite.
func TestSnapshotOfAKeylessTableEndsUnderRepeatedRewrites(t *testing.T) {
	r := audit.New(t, keyless+fillBig(100), bigFirst)
	valve := r.Valve()
	reading := valve.HoldAt("row 50.")
	r.Launch()
	const attempts = 3
	for attempt := 1; attempt <= attempts; attempt++ {
		reading.Await()
		stalled := reading
		if attempt < attempts {
			reading = valve.HoldAt("row 50.")
		}
		migrate(r, "VACUUM FULL big")
		stalled.Release()
	}
	awaitCopy(r, "big", false)
	r.Equal("the snapshots that were lost", strings.Count(r.Walpost.Log(), "taking another snapshot"), attempts-1)
}

func TestSnapshotGivesWayToAnIndexThatIsBuiltConcurrently(t *testing.T) {
	r := audit.New(t, keyed+fillBig(bigRows)+items(1), bigFirst)
	gate := stall(r)
	built := r.Session("SELECT").Go("CREATE INDEX CONCURRENTLY ON items (v)")
	r.DB.Await(t, "SELECT NOT ("+holdsBig+")")
	gate.open()
	<-built
	awaitCopy(r, "big", true)
	r.Equal("the number of records", len(r.Events("big")), bigRows)
}

func TestSlowChunkGivesWayToAMigration(t *testing.T) {
	r := audit.New(t, items(3)+signalTable, withSignals, properties{"snapshot.mode": "no_data"})
	r.Start()
	slow := r.Session("SELECT pg_advisory_lock(1)")
	r.Exec(`INSERT INTO signals VALUES ('slow', 'execute-snapshot', '{"data-collections": ["public.items"],
		"additional-conditions": [{"data-collection": "public.items",
			"filter": "pg_advisory_xact_lock_shared(1) IS NOT NULL"}]}')`)
	slow.AwaitWaiter()
	migrate(r, "ALTER TABLE items ADD extra int")
	slow.Exec("SELECT pg_advisory_unlock(1)")
	r.AwaitLine("backfill finished")
	r.Mirrors("items")
}
