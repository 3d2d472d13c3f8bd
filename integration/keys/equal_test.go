//go:build keys

package keys

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

const equalTypes = `CREATE EXTENSION citext; CREATE DOMAIN mail AS citext;
	CREATE COLLATION any_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false);`

// respellings has keys of which PostgreSQL holds two forms equal. In each, i is the number of the row.
var respellings = []struct{ table, column, first, second string }{
	{"by_citext", "citext", "'User' || i", "'user' || i"},
	{"by_domain", "mail", "'User' || i", "'user' || i"},
	{"by_array", "citext[]", "ARRAY['User' || i]", "ARRAY['user' || i]"},
	{"by_collation", "text COLLATE any_case", "'User' || i", "'user' || i"},
	{"by_numeric", "numeric", "i || '.0'", "i || '.00'"},
	{"by_numerics", "numeric[]", "ARRAY[i || '.0']", "ARRAY[i || '.00']"},
	{"by_float", "float8", "(i - 1)::text", "CASE i WHEN 1 THEN '-0' ELSE (i - 1)::text END"},
	{"by_padding", "bpchar", "i::text", "i || '  '"},
	{"by_month", "interval", "i || ' mon'", "30 * i || ' days'"},
	{"by_day", "interval", "i || ' days'", "24 * i || ' hours'"},
	{"by_jsonb", "jsonb", "'[' || i || '.0]'", "'[' || i || '.00]'"},
}

func TestKeysThatTheTargetHoldsEqualEndInTheirNewSpelling(t *testing.T) {
	var tables, rows strings.Builder
	for _, k := range respellings {
		fmt.Fprintf(&tables, "CREATE TABLE %s (k %s, n int, i int, PRIMARY KEY (k, n));", k.table, k.column)
		fmt.Fprintf(&rows, "INSERT INTO %s SELECT (%s)::%s, 0, i FROM generate_series(1, 12) i;",
			k.table, k.first, k.column)
	}
	schema := equalTypes + tables.String()
	r := audit.New(t, schema+rows.String(), audit.Partitions(3), withTransactions)
	r.Start()
	sinks := []*audit.Sink{
		startSink(r, schema, nil),
		startSink(r, schema, properties{"delete.mode": "hard"}),
		startSink(r, schema, properties{"delete.mode": "hard", "consistency": "transaction"}),
	}
	compare := func(sinks ...*audit.Sink) {
		t.Helper()
		drain(r, sinks...)
		for _, sink := range sinks {
			for _, k := range respellings {
				checkCopy(r, sink, k.table, "k, i")
			}
		}
	}
	compare(sinks...)
	for _, k := range respellings {
		r.Exec(fmt.Sprintf("UPDATE %s SET k = (%s)::%s", k.table, k.second, k.column))
	}
	compare(sinks...)
	for _, k := range respellings {
		r.Exec(fmt.Sprintf("DELETE FROM %s WHERE i > 8", k.table))
		r.Exec(fmt.Sprintf("INSERT INTO %s SELECT (%s)::%s, 0, i FROM generate_series(9, 10) i",
			k.table, k.first, k.column))
	}
	// A new sink gets all of the history in one batch.
	compare(append(sinks, startSink(r, schema, nil))...)

	sinks[0].Process.Stop(t)
	rewind(r, sinks[0], r.Topic("by_citext")+"=beginning", r.Topic("by_numeric")+"=beginning")
	sinks[0].Launch("sink")
	compare(sinks[0])
}

func TestNumbersThatAreSentAsStringsShareARowEvenIfTheTargetStoresThemAlike(t *testing.T) {
	r := audit.New(t, `CREATE TABLE a (k numeric PRIMARY KEY); CREATE TABLE b (k numeric PRIMARY KEY);
		INSERT INTO a SELECT i + 0.0 FROM generate_series(1, 30) i; INSERT INTO b TABLE a`,
		audit.Partitions(3), properties{"decimal.handling.mode": "string"})
	r.Start()
	sink := startSink(r, "CREATE TABLE b (k numeric(8, 2) PRIMARY KEY)", nil)
	drain(r, sink)
	r.Exec("UPDATE a SET k = k + 0.00; UPDATE b SET k = k + 0.00")
	drain(r, sink)
	checkCopy(r, sink, "a", "k")
	checkCopy(r, sink, "b", "k")
}

const logins = "CREATE TABLE login (mail citext PRIMARY KEY, n int);"

func TestTwoInstancesRespellKeysWhoseTypeIsOffTheSearchPath(t *testing.T) {
	const schema = `CREATE SCHEMA types; CREATE EXTENSION citext SCHEMA types;
		CREATE TABLE login (mail types.citext PRIMARY KEY, n int);`
	r := audit.New(t, schema+"INSERT INTO login SELECT 'User' || i, i FROM generate_series(1, 200) i",
		audit.Partitions(4))
	r.Start()
	sink := startSink(r, schema, nil)
	sink.Process.AwaitLog(t, "partitions assigned")
	sink.Launch("sink")
	sink.Process.AwaitLog(t, "partitions assigned")
	for _, respell := range []string{"lower", "upper", "initcap", "lower"} {
		r.Exec("UPDATE login SET mail = " + respell + "(mail::text)")
	}
	drain(r, sink)
	checkCopy(r, sink, "login", "mail, n")
}

func TestKeysAreRespelledOnATopicThatDebeziumWrote(t *testing.T) {
	const schema = "CREATE EXTENSION citext;" + logins
	r := audit.New(t, schema+"INSERT INTO login SELECT 'User' || i, i FROM generate_series(1, 30) i")
	stack.SharedConnect(t).Create(t, r.DB.Name, r.DB.Connector(), audit.Partitions(3),
		properties{"topic.creation.default.replication.factor": "1"})
	sink := startSink(r, schema, properties{"delete.mode": "hard"})
	sink.AwaitEqual("login", "mail, n")
	r.Exec("UPDATE login SET mail = lower(mail)")
	r.Exec("DELETE FROM login WHERE n > 20")
	sink.AwaitEqual("login", "mail, n")
	sink.DB.Await(t, "SELECT count(*) = 40 AND NOT bool_or(displaced) FROM walpost.absent_rows")
}

func TestARespelledKeyKeepsTheRowsThatReferToIt(t *testing.T) {
	const schema = "CREATE EXTENSION citext;" + logins +
		"CREATE TABLE visit (id int PRIMARY KEY, mail citext REFERENCES login ON UPDATE CASCADE ON DELETE CASCADE);"
	r := audit.New(t, schema, audit.Partitions(3), withTransactions)
	r.Start()
	sink := startSink(r, schema, properties{"consistency": "transaction", "delete.mode": "hard"})
	r.Exec("INSERT INTO login VALUES ('Ann', 1); INSERT INTO visit VALUES (1, 'Ann')")
	r.Exec("UPDATE login SET mail = lower(mail)")
	drain(r, sink)
	checkCopy(r, sink, "login", "mail, n")
	checkCopy(r, sink, "visit", "id, mail")
}

func TestTheDeleteOfAStaleSpellingLeavesTheLiveRow(t *testing.T) {
	const schema = "CREATE EXTENSION citext;" + logins
	r := audit.New(t, schema+"INSERT INTO login SELECT 'User' || i, i FROM generate_series(1, 30) i",
		audit.Partitions(3), properties{"snapshot.mode": "when_needed"})
	r.Start()
	sink := startSink(r, schema, properties{"delete.mode": "hard"})
	drain(r, sink)
	r.Stop()
	r.DropSlot()
	r.Exec("UPDATE login SET mail = lower(mail)")
	r.Start()
	r.AwaitEvent("login", func(e audit.Event) bool { return e.Op == "d" })
	late := startSink(r, schema, nil)
	drain(r, sink, late)
	checkCopy(r, sink, "login", "mail, n")
	checkCopy(r, late, "login", "mail, n")
}

func TestAConfiguredKeyPassesFromOneRecordKeyToAnother(t *testing.T) {
	r := audit.New(t, `CREATE TABLE item (id int, shelf int, PRIMARY KEY (id, shelf));
		CREATE TABLE seat (id int PRIMARY KEY, pos int NOT NULL UNIQUE DEFERRABLE);
		ALTER TABLE seat REPLICA IDENTITY FULL;
		INSERT INTO item SELECT i, 0 FROM generate_series(1, 30) i;
		INSERT INTO seat SELECT id, id FROM item`, audit.Partitions(3))
	r.Start()
	var sinks []*audit.Sink
	for _, mode := range []string{"soft", "hard"} {
		sinks = append(sinks, startSink(r, "", properties{
			"delete.mode": mode, "tables.public.item.key": "id", "tables.public.seat.key": "pos",
		}))
	}
	drain(r, sinks...)
	r.Exec("UPDATE item SET shelf = 1; UPDATE seat SET pos = 31 - pos")
	drain(r, sinks...)
	for _, sink := range sinks {
		checkCopy(r, sink, "item", "id, shelf")
		checkCopy(r, sink, "seat", "id, pos")
	}
}

var alterColumn = regexp.MustCompile(`ALTER TABLE \S+ ALTER COLUMN .*?;`)

func TestATargetThatWouldMergeRowsIsRefusedUntilItIsAltered(t *testing.T) {
	r := audit.New(t, `CREATE TABLE a (mail text PRIMARY KEY); INSERT INTO a VALUES ('Ann'), ('ann');
		CREATE TABLE b (mail text PRIMARY KEY); INSERT INTO b TABLE a`)
	r.Start()
	sink := startSink(r, equalTypes+`CREATE TABLE a (mail citext PRIMARY KEY);
		CREATE TABLE b (mail text COLLATE any_case PRIMARY KEY)`, nil)
	check := r.Spawn("check", sink.File())
	r.Exits(check, 1)
	for _, text := range []string{"mail has type citext", "mail has the nondeterministic collation"} {
		sink.Process.AwaitLog(t, text)
		if !strings.Contains(strings.Join(strings.Fields(check.Log()), " "), text) {
			t.Errorf("check does not say %q:\n%s", text, check.Log())
		}
	}
	for _, statement := range alterColumn.FindAllString(check.Log(), -1) {
		sink.DB.Exec(t, statement)
	}
	drain(r, sink)
	checkCopy(r, sink, "a", "mail")
	checkCopy(r, sink, "b", "mail")
}

var clearDisplaced = regexp.MustCompile(`DELETE FROM \S+absent_rows .*?;`)

func TestRowsThatWereMergedStopTheSinkWithAdviceThatRestoresThem(t *testing.T) {
	r := audit.New(t, "CREATE TABLE login (mail text PRIMARY KEY, n int); INSERT INTO login VALUES ('Bob', 1)",
		audit.Partitions(3))
	r.Start()
	sink := startSink(r, "CREATE EXTENSION citext;"+logins, properties{"target.constraints": "allow"})
	r.Exec("UPDATE login SET mail = 'bob'; INSERT INTO login VALUES ('Ann', 2), ('ann', 3)")
	drain(r, sink)
	sink.Process.Stop(t)
	displaced := sink.DB.Rows(t, "SELECT lower(key) FROM walpost.absent_rows WHERE displaced")
	r.Equal("the displaced keys", displaced, []string{"ann"})
	sink.DB.Exec(t, "UPDATE walpost.absent_rows SET since = since - interval '1 hour'")
	sink.Launch("sink")
	r.Exits(sink.Process, 1, "table public.login has one row for keys that are different rows at the source")
	r.Exits(r.Spawn("check", sink.File()), 1, "table public.login has one row")

	sink.DB.Exec(t, "ALTER TABLE login ALTER mail TYPE text;"+clearDisplaced.FindString(sink.Process.Log()))
	rewind(r, sink, r.Topic("login")+"=beginning")
	sink.Launch("sink")
	drain(r, sink)
	checkCopy(r, sink, "login", "mail, n")
}
