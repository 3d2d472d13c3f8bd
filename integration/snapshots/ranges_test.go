package snapshots

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

// keyKinds are the columns and values of keys that only the server can put in order. Values are made from i.
var keyKinds = map[string]struct{ columns, key, values string }{
	"negative integers": {"k bigint", "k", "i * 1000003::bigint - 9223372036854775807"},
	"uuids":             {"k uuid", "k", "md5(i::text)::uuid"},
	"collated text":     {`k text COLLATE shuffled`, "k", `(ARRAY['', 'a', 'B', 'é', ' ', '''', E'\\', E'\t'])[i % 8 + 1] || i`},
	"enum and text":     {"t text, k size", "k, t", "(i / 3)::text, (enum_range(NULL::size))[i % 3 + 1]"},
}

// keyTypes falls back on the order of bytes where PostgreSQL was built without ICU.
const keyTypes = `
	CREATE TYPE size AS ENUM ('small', 'medium', 'large');
	DO $$ BEGIN
		CREATE COLLATION shuffled (provider = icu, locale = 'en-u-kn');
	EXCEPTION WHEN feature_not_supported THEN
		CREATE COLLATION shuffled FROM "POSIX";
	END $$;`

func TestThreadsShareOneTableWhateverItsKey(t *testing.T) {
	t.Parallel()
	const rows = "FROM generate_series(1, 5000) i; ANALYZE t"
	schemas := map[string]string{"no key": `
		CREATE TABLE t (n int, note text) WITH (fillfactor = 10); ALTER TABLE t REPLICA IDENTITY FULL;
		INSERT INTO t SELECT i / 2, rpad('a note', 300) ` + rows}
	for name, kind := range keyKinds {
		schemas[name] = keyTypes + "CREATE TABLE t (" + kind.columns + ", note text, PRIMARY KEY (" + kind.key + ")) WITH (fillfactor = 10);" +
			"INSERT INTO t SELECT " + kind.values + ", rpad('a note', 300) " + rows
	}
	for name, schema := range schemas {
		t.Run(name, func(t *testing.T) {
			r := audit.New(t, schema, properties{"snapshot.max.threads": "3"})
			// Whichever reader gets a row first is stalled, and the rows that arrive are another's.
			first := r.Valve().HoldAt("a note")
			r.Launch()
			first.Await()
			r.AwaitAny("t")
			first.Release()
			r.AwaitLine("msg=streaming")
			events := r.Settled("t")
			r.Equal("the rows", audit.Afters(events), r.Rows("TABLE t"))
			markers := slices.Compact(audit.Map(events, func(e audit.Event) string { return e.Source.Snapshot }))
			r.Equal("the markers", markers, []string{"first", "true", "last"})
		})
	}
}

func TestKilledSnapshotRepeatsOnlyItsUnfinishedRanges(t *testing.T) {
	t.Parallel()
	for _, threads := range []string{"1", "3"} {
		t.Run(threads+" threads", func(t *testing.T) {
			const rows = 12_000
			r := audit.New(t, orders+audit.Accounts(rows)+spread("accounts"), audit.Partitions(3),
				properties{"snapshot.max.threads": threads, "table.include.list": `public\.orders,public\..*`})
			late := r.Valve().HoldAt("row 11990.")
			r.Launch()
			ledger := r.Ledger()
			late.Await()
			r.Await("most rows", func() bool { return len(r.Records(r.Topic("accounts"))) > rows*8/10 })
			r.Kill()
			late.Release()

			r.Exec(`UPDATE accounts SET stamp = nextval('audit.stamps') WHERE id % 100 = 1;
				DELETE FROM accounts WHERE id % 100 = 2;
				UPDATE accounts SET id = 30000 WHERE id = 3;    -- from a finished range to the unfinished one
				UPDATE accounts SET id = -1 WHERE id = 11995;   -- and the other way`)
			writers := r.Write(audit.Workload{Keys: rows, Large: true})
			writers.Advance(30)
			r.Start()
			writers.Stop()
			events := slices.DeleteFunc(ledger.Check(), func(e audit.Event) bool { return e.Op != "r" })
			// Ranges are cut by a sample, so only the log knows how many rows the finished ones had.
			var finished int
			_, line, _ := strings.Cut(r.Walpost.Log(), `resuming a table's snapshot" table=public.accounts rows=`)
			_, err := fmt.Sscan(line, &finished)
			stack.Check(t, "reading how far the snapshot had come", err)
			first := events[0].Source.Sequence
			resumed := len(slices.DeleteFunc(events, func(e audit.Event) bool { return e.Source.Sequence == first }))
			const inserted = 200 // more than the writers add
			if finished < rows/10 || resumed > rows-finished+inserted {
				t.Errorf("%d of %d rows were in finished ranges, and the restart read %d", finished, rows, resumed)
			}
			r.Expect("orders", order1, order2)
		})
	}
}

func TestKilledSnapshotReadsAKeylessTableWhole(t *testing.T) {
	r := audit.New(t, `
		CREATE TABLE log (n int, line text) WITH (fillfactor = 10); ALTER TABLE log REPLICA IDENTITY FULL;
		INSERT INTO log SELECT i, rpad('line ' || i || '.', 100) FROM generate_series(1, 10000) i`)
	late := r.Valve().HoldAt("line 9900.")
	r.Launch()
	late.Await()
	r.Await("most rows", func() bool { return len(r.Records(r.Topic("log"))) > 7000 })
	r.Kill()
	late.Release()
	r.Exec("VACUUM FULL log") // every row moves
	r.Start()
	events := r.Settled("log")
	r.Equal("the last attempt's rows", audit.Afters(events[len(events)-10000:]), r.Rows("TABLE log"))
}

func TestKilledSnapshotOutlastsAChangeOfTheTablesKey(t *testing.T) {
	r := audit.New(t, audit.Accounts(10000)+spread("accounts"))
	late := r.Valve().HoldAt("row 9990.")
	r.Launch()
	late.Await()
	r.Await("most rows", func() bool { return len(r.Records(r.Topic("accounts"))) > 7500 })
	r.Kill()
	late.Release()
	r.Exec("ALTER TABLE accounts ALTER id TYPE text") // the stored bounds now sort in another way
	r.Start()
	// The first attempt's keys have other bytes, and are removed after the snapshot.
	rows := r.Rows("TABLE accounts")
	r.Await("a topic that replays to its table", func() bool {
		return slices.Equal(audit.Replay(r.Settled("accounts")), rows)
	})
}

func TestTerminationEndsASnapshotThatThenResumes(t *testing.T) {
	r := audit.New(t, audit.Accounts(5000))
	midway := r.Valve().HoldAt("row 4000.")
	r.Launch()
	ledger := r.Ledger()
	midway.Await()
	r.Stop()
	midway.Release()
	r.DB.Await(t, "SELECT count(*) = 0 FROM pg_stat_activity WHERE datname = $1 AND application_name LIKE 'walpost%'", r.DB.Name)
	r.Start()
	ledger.Check()
	r.DB.Await(t, "SELECT count(*) = 1 FROM pg_replication_slots WHERE database = $1", r.DB.Name)
}

func TestLongSnapshotLogsItsProgress(t *testing.T) {
	r := audit.New(t, audit.Accounts(5000))
	r.Valve().HoldAt("row 4000.")
	r.Launch()
	r.AwaitLine("public.accounts", "rows=", "time_left=")
	if strings.ContainsAny(r.Walpost.Log(), "\r\x1b") {
		t.Error("a progress bar was drawn into a pipe")
	}
}

func TestFinishedRangeIsRecordedThoughTheNextRowIsSlowToCome(t *testing.T) {
	r := audit.New(t, orders+audit.Accounts(8000)+spread("accounts"),
		properties{"table.include.list": "public.orders,public.accounts,public.fence", "snapshot.max.threads": "1"})
	valve := r.Valve()
	nextTable, nextRange := valve.HoldAt("row 1."), valve.HoldAt(`WHERE (("id") > (`)
	r.Launch()
	r.AwaitLine("table copied", "public.orders")
	nextTable.Release()
	nextRange.Await()
	r.Await("the first range", func() bool {
		return slices.ContainsFunc(r.Records("__walpost-offsets."+r.DB.Name), func(record *kgo.Record) bool {
			return strings.Contains(string(record.Value), `"left":[{"after"`)
		})
	})
	r.Kill()
	nextRange.Release()
	r.Start()
	r.Equal("the rows that were sent", len(r.Mirrors("accounts")), 8000)
}
