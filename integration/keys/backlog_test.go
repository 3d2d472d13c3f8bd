//go:build keys

package keys

import (
	"slices"
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/audit"
)

// keysOf returns the op and key of each streamed record of a table.
func keysOf(r *audit.Rig, table string) []string {
	r.Helper()
	unlogged := func(e audit.Event) bool { return e.Op == "r" || e.Source.TxID == 0 }
	streamed := slices.DeleteFunc(r.Settled(table), unlogged)
	return audit.Map(streamed, func(e audit.Event) string { return e.Op + " " + string(e.Key) })
}

func TestABacklogIsKeyedAsItsTableWasThen(t *testing.T) {
	const (
		rekey   = "ALTER TABLE @ DROP CONSTRAINT @_pkey, ADD PRIMARY KEY "
		remove  = "DELETE FROM @ WHERE c = 2"
		another = "INSERT INTO @ VALUES (3, 3, 3)"
	)
	tables := []struct {
		name, key, rows string
		backlog, want   []string
	}{
		{
			"narrowed", "(a, b)", "(1, 1, 1), (1, 2, 2)", []string{remove, rekey + "(a)", another},
			[]string{`d {"a":1,"b":2}`, `c {"a":3}`},
		},
		{
			"at_once", "(a, b)", "(1, 1, 1), (1, 2, 2)", []string{remove + ";" + rekey + "(a)", another},
			[]string{`d {"a":1,"b":2}`, `c {"a":3}`},
		},
		{
			"widened", "(a)", "(1, 1, 1), (2, 2, 2)", []string{remove, rekey + "(a, b)", another},
			[]string{`d {"a":2}`, `c {"a":3,"b":3}`},
		},
		{
			"replaced", "(a)", "(1, 1, 1), (2, 1, 2)", []string{remove, rekey + "(b)", another},
			[]string{`d {"a":2}`, `c {"b":3}`},
		},
		{
			"new_column", "(a)", "(1, 1, 1), (2, 1, 2)",
			[]string{remove, "ALTER TABLE @ ADD id serial;" + rekey + "(id)", another},
			[]string{`d {"a":2}`, `c {"id":2}`},
		},
		{
			"rebuilt", "(a)", "(1, 1, 1)",
			[]string{
				"ALTER TABLE @ DROP CONSTRAINT @_pkey", "INSERT INTO @ VALUES (1, 2, 2)", remove,
				"ALTER TABLE @ ADD PRIMARY KEY (a)",
			},
			[]string{`c {"a":1}`, `d {"a":1}`, `u {"a":1}`},
		},
		{
			"logged", "(b, a)", "(1, 1, 1), (1, 2, 2)", []string{remove, rekey + "(c)"},
			[]string{`d {"b":2,"a":1}`},
		},
	}
	var schema strings.Builder
	for _, table := range tables {
		schema.WriteString(strings.ReplaceAll("CREATE TABLE @ (a int, b int, c int, PRIMARY KEY "+table.key+");"+
			"ALTER TABLE @ REPLICA IDENTITY FULL; INSERT INTO @ VALUES "+table.rows+";", "@", table.name))
	}
	r := audit.New(t, schema.String()+"ALTER TABLE logged REPLICA IDENTITY DEFAULT")
	r.Start()
	r.Stop()
	for _, table := range tables {
		for _, change := range table.backlog {
			r.Exec(strings.ReplaceAll(change, "@", table.name))
		}
	}
	r.Start()
	for _, table := range tables {
		if got := keysOf(r, table.name); !slices.Equal(got, table.want) {
			t.Errorf("%s has %q, want %q", table.name, got, table.want)
		}
	}
}

func TestATransactionThatBeganBeforeAChangeOfKeyDoesNotHoldBackTheNewKey(t *testing.T) {
	r := audit.NewPrivate(t, nil, `CREATE TABLE t (a int PRIMARY KEY, b int NOT NULL);
		ALTER TABLE t REPLICA IDENTITY FULL`)
	r.Start()
	r.Stop()
	early := r.DB.Conn(t)
	execute := func(sql string) {
		if _, err := early.Exec(t.Context(), sql); err != nil {
			t.Fatal(err)
		}
	}
	execute("BEGIN; SELECT pg_current_xact_id()")
	r.Exec("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (a, b)")
	execute("INSERT INTO t VALUES (1, 1); COMMIT")
	r.Exec("INSERT INTO t VALUES (1, 2)")
	r.Exec("DELETE FROM t WHERE b = 2")
	r.Start()
	r.Equal("the changes", keysOf(r, "t")[1:], []string{`c {"a":1,"b":2}`, `d {"a":1,"b":2}`})
	r.Await("a topic that replays to the table", func() bool {
		return slices.Equal(audit.Replay(r.Events("t")), r.Rows("TABLE t"))
	})
}

func TestABacklogKeepsTheFormOfTypesThatAreGone(t *testing.T) {
	r := audit.New(t, `CREATE EXTENSION hstore; CREATE TYPE mood AS ENUM ('low', 'good');
		CREATE DOMAIN price AS numeric(8, 2); CREATE DOMAIN ident AS bigint;
		CREATE TABLE t (id ident PRIMARY KEY, p price, m mood NOT NULL, ms mood[], h hstore)`,
		properties{"key.converter.schemas.enable": "true", "value.converter.schemas.enable": "true"})
	const insert = "INSERT INTO t VALUES (1, 12.5, 'good', '{low,good}', 'k=>v')"
	r.Start()
	r.Exec(insert)
	r.Flush()
	r.Stop()
	r.Exec("DELETE FROM t;" + insert)
	r.Exec("CREATE DOMAIN brief AS int; ALTER TABLE t ADD n brief; UPDATE t SET n = 7")
	r.Exec(`ALTER TABLE t ALTER id TYPE bigint; DROP DOMAIN ident; DROP DOMAIN price, brief CASCADE;
		DROP TYPE mood CASCADE; CREATE TYPE mood AS (other int); DROP EXTENSION hstore CASCADE`)
	r.Start()
	events := r.Settled("t")
	schemaOf := func(e audit.Event) string {
		schema, _, _ := strings.Cut(string(e.Record.Value), `"payload"`)
		return schema
	}
	live, late, last := events[0], events[3], events[4]
	sameKey := string(late.Record.Key) == string(live.Record.Key)
	if late.After != live.After || !sameKey || schemaOf(late) != schemaOf(live) {
		t.Errorf("the backlog has\n%s\nand the same row had been\n%s", late.Record.Value, live.Record.Value)
	}
	if last.After.Int("n") != 7 {
		t.Errorf("a domain that was made and dropped in the backlog gives %s", last.After)
	}
}
