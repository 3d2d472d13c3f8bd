package catalog_test

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/integration/stack"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/postgres"
)

func TestMain(m *testing.M) { stack.Main(m) }

// fixture is a database, and a catalog that reads it under a role without any grant.
type fixture struct {
	*testing.T
	*catalog.Catalog
	db   *stack.Database
	conn *pgx.Conn
	cfg  *config.Source
}

func setUp(t *testing.T, sql string, properties ...stack.Properties) *fixture {
	t.Helper()
	db := stack.NewDatabase(t)
	db.Exec(t, sql)
	own := stack.Properties{"bootstrap.servers": "127.0.0.1:1", "publication.name": "pub"}
	pipeline, err := config.Load(stack.ConnectorFile(t, "test", append([]stack.Properties{db.Connector(), own}, properties...)...), config.Options{})
	stack.Check(t, "loading the configuration", err)
	conn, err := postgres.Connect(t.Context(), pipeline.Source.Database, "test")
	stack.Check(t, "connecting", err)
	t.Cleanup(func() { postgres.Close(conn) })
	_, err = conn.Exec(t.Context(), "SET ROLE pg_signal_backend; SET default_transaction_read_only = on")
	stack.Check(t, "giving up privileges", err)
	return &fixture{t, catalog.New(pipeline.Source), db, conn, pipeline.Source}
}

func (f *fixture) current(name string) *catalog.Table {
	f.Helper()
	table, err := f.Current(f.Context(), f.conn, stack.Value[uint32](f, f.db, "SELECT $1::text::regclass::oid", name))
	stack.Check(f, "describing "+name, err)
	return table
}

// relation returns the last Relation message that pgoutput sends for a statement.
func (f *fixture) relation(sql string) *pglogrepl.RelationMessage {
	f.Helper()
	f.db.Exec(f, "SELECT pg_create_logical_replication_slot($1, 'pgoutput')", f.db.Name)
	defer f.db.Exec(f, "SELECT pg_drop_replication_slot($1)", f.db.Name)
	f.db.Exec(f, sql)
	sent := stack.Column[[]byte](f, f.db, `SELECT data FROM pg_logical_slot_get_binary_changes($1, NULL, NULL,
		'proto_version', '1', 'publication_names', 'pub') WHERE get_byte(data, 0) = ascii('R')`, f.db.Name)
	message, err := pglogrepl.Parse(sent[0])
	stack.Check(f, "reading a Relation message", err)
	return message.(*pglogrepl.RelationMessage)
}

func (f *fixture) streamed(relation *pglogrepl.RelationMessage) *catalog.Table {
	f.Helper()
	table, _, err := f.Streamed(f.Context(), f.conn, relation, nil)
	stack.Check(f, "describing a streamed table", err)
	return table
}

func names(table *catalog.Table, places []int) string {
	var names []string
	for _, i := range places {
		names = append(names, table.Columns[i].Name)
	}
	return strings.Join(names, ",")
}

// outline gives each column's name and type, marked if it is NOT NULL.
func outline(table *catalog.Table) string {
	var columns []string
	for _, c := range table.Columns {
		columns = append(columns, c.Name+" "+c.Type.SQL+map[bool]string{true: "!"}[c.NotNull])
	}
	return strings.Join(columns, ", ")
}

func TestSnapshotAndStreamDescribeATableAlike(t *testing.T) {
	t.Parallel()
	const (
		plain     = "CREATE TABLE t (id int PRIMARY KEY DEFAULT 1, gone int, a text DEFAULT 'x', b int); ALTER TABLE t DROP gone;"
		generated = "CREATE TABLE t (id int PRIMARY KEY DEFAULT 1, g int GENERATED ALWAYS AS (id + 1) STORED);"
	)
	for name, test := range map[string]struct {
		since               int
		sql, columns, where string
	}{
		"all columns":          {14, plain + "CREATE PUBLICATION pub FOR ALL TABLES", "id integer!, a text, b integer", ""},
		"a column list":        {15, plain + "CREATE PUBLICATION pub FOR TABLE t (b, id)", "id integer!, b integer", ""},
		"a row filter":         {15, plain + "CREATE PUBLICATION pub FOR TABLE t WHERE (id > 0)", "id integer!, a text, b integer", "(id > 0)"},
		"a whole schema":       {15, plain + "CREATE PUBLICATION pub FOR TABLE t WHERE (id > 5), TABLES IN SCHEMA public", "id integer!, a text, b integer", ""},
		"generated":            {14, generated + "CREATE PUBLICATION pub FOR TABLE t", "id integer!", ""},
		"generated and listed": {18, generated + "CREATE PUBLICATION pub FOR TABLE t (id, g)", "id integer!, g integer", ""},
		"generated and published": {18, generated + `ALTER TABLE t ADD v int GENERATED ALWAYS AS (id) VIRTUAL;
			CREATE PUBLICATION pub FOR TABLE t WITH (publish_generated_columns = stored)`, "id integer!, g integer", ""},
		"a partitioned root": {14, `CREATE TABLE t (a text, id int PRIMARY KEY DEFAULT 1) PARTITION BY RANGE (id);
			CREATE TABLE part PARTITION OF t DEFAULT;
			CREATE PUBLICATION pub FOR TABLE t WITH (publish_via_partition_root)`, "a text, id integer!", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if stack.SharedPostgres(t).Version(t) < test.since {
				t.Skipf("needs PostgreSQL %d", test.since)
			}
			f := setUp(t, test.sql)
			current := f.current("t")
			if got := outline(current); got != test.columns || current.RowFilter != test.where {
				t.Errorf("got %s where %q, want %s where %q", got, current.RowFilter, test.columns, test.where)
			}
			current.RowFilter = ""
			if diff := cmp.Diff(current, f.streamed(f.relation("INSERT INTO t DEFAULT VALUES"))); diff != "" {
				t.Errorf("snapshot (-) and stream (+) differ:\n%s", diff)
			}
		})
	}
}

func TestSnapshotAloneNeedsNoPublicationAndKeepsGeneratedColumns(t *testing.T) {
	t.Parallel()
	f := setUp(t, "CREATE TABLE t (id int, g int GENERATED ALWAYS AS (id + 1) STORED)", stack.Properties{"snapshot.mode": "initial_only"})
	if table := f.current("t"); outline(table) != "id integer, g integer" || table.Columns[1].Default != "" {
		t.Errorf("got %+v", table.Columns)
	}
}

func TestKeys(t *testing.T) {
	t.Parallel()
	f := setUp(t, "CREATE PUBLICATION pub FOR ALL TABLES", stack.Properties{"message.key.columns": "public.custom.*:C,a"})
	for _, test := range []struct {
		table, sql, key, rowKey string
		unique, loggable        bool
	}{
		{"ordered", "ALTER TABLE %s ADD PRIMARY KEY (b, a) INCLUDE (c)", "b,a", "b,a", true, true},
		{"whole", "ALTER TABLE %s ADD PRIMARY KEY (b), REPLICA IDENTITY FULL", "b", "b", true, true},
		{"deferred", "ALTER TABLE %s ADD PRIMARY KEY (b) DEFERRABLE", "b", "b", true, true},
		{"keyless", "CREATE UNIQUE INDEX ON %s ((a + 1))", "", "", false, true},
		{"uniques", "CREATE UNIQUE INDEX z ON %s (a); CREATE UNIQUE INDEX y ON %[1]s (b)", "b", "b", true, true},
		{"nullable", "CREATE UNIQUE INDEX ON %s (c)", "c", "", false, true},
		{"partial", "CREATE UNIQUE INDEX ON %s (a) WHERE b > 0", "a", "", false, true},
		{"indexed", "CREATE UNIQUE INDEX i1 ON %s (a); CREATE UNIQUE INDEX i2 ON %[1]s (b); ALTER TABLE %[1]s REPLICA IDENTITY USING INDEX i2", "b", "b", true, true},
		{"apart", "CREATE UNIQUE INDEX i3 ON %s (b); ALTER TABLE %[1]s ADD PRIMARY KEY (a), REPLICA IDENTITY USING INDEX i3", "a", "b", true, false},
		{"custom_wider", "ALTER TABLE %s ADD PRIMARY KEY (a), REPLICA IDENTITY FULL", "c,a", "a", true, true},
		{"custom_apart", "ALTER TABLE %s ADD PRIMARY KEY (b)", "c,a", "b", false, false},
	} {
		f.db.Exec(t, fmt.Sprintf("CREATE TABLE %[1]s (a int NOT NULL, b int NOT NULL, c int);"+strings.Replace(test.sql, "%s", "%[1]s", 1), test.table))
		for _, table := range []*catalog.Table{f.current(test.table), f.streamed(f.relation("INSERT INTO " + test.table + " VALUES (1, 2, 3)"))} {
			got := fmt.Sprint(names(table, table.Key), "/", names(table, table.RowKey), table.KeyUnique, table.CheckKey() == nil)
			if want := fmt.Sprint(test.key, "/", test.rowKey, test.unique, test.loggable); got != want {
				t.Errorf("%s: got %s, want %s", test.table, got, want)
			}
		}
	}
}

func TestLaggingStreamKeepsTheTableAsItWas(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ identity, change, columns string }{
		"columns changed":     {"DEFAULT", "ALTER TABLE t DROP n, ALTER m TYPE text, ADD later text NOT NULL DEFAULT ''", "id integer!, m public.mood, n smallint"},
		"key replaced":        {"DEFAULT", "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (n)", "id integer!, m public.mood, n smallint!"},
		"key renamed":         {"FULL", "ALTER TABLE t RENAME id TO renamed", "id integer!, m public.mood, n smallint!"},
		"table and type gone": {"FULL", "DROP TABLE t; DROP TYPE mood", "id integer!, m public.mood, n smallint!"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := setUp(t, `CREATE TYPE mood AS ENUM ('ok'); CREATE PUBLICATION pub FOR ALL TABLES;
				CREATE TABLE t (id int PRIMARY KEY, m mood, n int2 NOT NULL); ALTER TABLE t REPLICA IDENTITY `+test.identity)
			f.current("t")
			relation := f.relation("INSERT INTO t VALUES (1, 'ok', 1)")
			f.db.Exec(t, test.change)
			if table := f.streamed(relation); outline(table) != test.columns || names(table, table.Key) != "id" {
				t.Errorf("got %s with key %s", outline(table), names(table, table.Key))
			}
		})
	}
}

func TestTableAndTypeDroppedBeforeTheyWereReadKeepKeyAndText(t *testing.T) {
	t.Parallel()
	f := setUp(t, "CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE t (id int PRIMARY KEY, m mood NOT NULL); CREATE PUBLICATION pub FOR ALL TABLES")
	relation := f.relation("INSERT INTO t VALUES (1, 'ok')")
	f.db.Exec(t, "DROP TABLE t; DROP TYPE mood")
	if table := f.streamed(relation); outline(table) != "id integer!, m text" || names(table, table.Key) != "id" {
		t.Errorf("got %s with key %s", outline(table), names(table, table.Key))
	}
	if _, err := f.Current(t.Context(), f.conn, relation.RelationID); !errors.Is(err, catalog.ErrNoTable) {
		t.Errorf("describing the dropped table: %v", err)
	}
}

func TestTypesAreSeenThroughDomainsAndReadAfresh(t *testing.T) {
	t.Parallel()
	f := setUp(t, `CREATE SCHEMA "Odd.Schema"; CREATE EXTENSION citext SCHEMA "Odd.Schema";
		CREATE DOMAIN price AS numeric(8,3) NOT NULL; CREATE DOMAIN list_price AS price; CREATE DOMAIN codes AS varchar(3)[];
		CREATE TYPE "Odd.Schema".text AS ENUM ();
		DO $$ BEGIN FOR i IN 1..2000 LOOP EXECUTE format('CREATE DOMAIN unrelated%s AS int', i); END LOOP; END $$;
		CREATE TABLE t (a list_price, b price[], c codes, d "Odd.Schema".citext[], e "Odd.Schema".text, f timestamptz(3)[], g int2vector)`)
	table := f.current("t")
	want := `a numeric(8,3)!, b numeric(8,3)[], c character varying(3)[], d citext[], e "Odd.Schema".text, f timestamp(3) with time zone[], g int2vector`
	if got := outline(table); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if enum := table.Columns[4].Type; !enum.Enum || enum.Name != "" || len(enum.Labels) != 0 {
		t.Errorf("the empty enum is %+v", enum)
	}
	f.db.Exec(t, `ALTER TYPE "Odd.Schema".text ADD VALUE 'b'; ALTER TYPE "Odd.Schema".text ADD VALUE 'a' BEFORE 'b'`)
	if labels := f.current("t").Columns[4].Type.Labels; !slices.Equal(labels, []string{"a", "b"}) {
		t.Errorf("after adding labels the enum has %q", labels)
	}
}

// countedConn counts the writes to a socket, each of which begins a round trip.
type countedConn struct {
	net.Conn
	writes *atomic.Int64
}

func (c countedConn) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(p)
}

func TestManyTablesAreDescribedInFewRoundTripsAsEachIsAlone(t *testing.T) {
	const tables = 300
	f := setUp(t, fmt.Sprintf(`CREATE TYPE mood AS ENUM ('fine');
		DO $$ BEGIN FOR i IN 1..%d LOOP EXECUTE format('CREATE TABLE t%%1$s (k%%1$s int NOT NULL, m mood, n numeric(%%1$s))', i); END LOOP; END $$;
		ALTER TABLE t7 ADD PRIMARY KEY (k7)`, tables))
	oids := stack.Column[uint32](t, f.db, "SELECT oid FROM pg_class WHERE relname ~ '^t[0-9]+$' ORDER BY oid")
	f.db.Exec(t, "DROP TABLE t2")

	var writes atomic.Int64
	db := f.cfg.Database
	db.SSLMode, db.WrapConn = config.SSLDisable, func(conn net.Conn) net.Conn { return countedConn{conn, &writes} }
	conn, err := postgres.Connect(t.Context(), db, "test")
	stack.Check(t, "connecting", err)
	defer postgres.Close(conn)
	all, err := catalog.New(f.cfg).CurrentAll(t.Context(), conn, oids)
	stack.Check(t, "describing the tables", err)
	if n := writes.Load(); n > 10 || len(all) != tables || !errors.Is(all[1].Err, catalog.ErrNoTable) {
		t.Fatalf("%d round trips gave %d tables, and for the dropped one %+v", n, len(all), all[1])
	}
	for _, i := range []int{0, 2, 6, tables - 1} {
		if diff := cmp.Diff(f.current(fmt.Sprint("t", i+1)), all[i].Table); diff != "" {
			t.Errorf("table %d differs from its description alone:\n%s", i+1, diff)
		}
	}
}

func TestOnlyAKeyThatNoImmediateIndexEnforcesIsDeferred(t *testing.T) {
	t.Parallel()
	f := setUp(t, "SELECT", stack.Properties{"message.key.columns": "public.custom.*:b"})
	for _, test := range []struct {
		table, constraints, rowKey string
		deferred                   bool
	}{
		{"plain", "PRIMARY KEY (a), UNIQUE (b) DEFERRABLE", "a", false},
		{"deferred", "PRIMARY KEY (a) DEFERRABLE", "a", true},
		{"doubled", "PRIMARY KEY (a, b) DEFERRABLE, UNIQUE (b)", "a,b", false},
		{"custom_deferred", "PRIMARY KEY (a), UNIQUE (b) DEFERRABLE", "a", true},
		{"custom_immediate", "PRIMARY KEY (a) DEFERRABLE, UNIQUE (b)", "b", false},
	} {
		f.db.Exec(t, fmt.Sprintf("CREATE TABLE %s (a int NOT NULL, b int NOT NULL, %s)", test.table, test.constraints))
		if table := f.current(test.table); table.KeyDeferred != test.deferred || names(table, table.RowKey) != test.rowKey {
			t.Errorf("%s: deferred is %t, and the row key %s", test.table, table.KeyDeferred, names(table, table.RowKey))
		}
	}
}

func TestATypeThatWasNeverSeenGoesByItsName(t *testing.T) {
	t.Parallel()
	f := setUp(t, `CREATE EXTENSION hstore; CREATE DOMAIN amount AS bigint; CREATE TYPE mood AS ENUM ('ok'); CREATE TYPE size AS ENUM ('s');
		CREATE TABLE t (a amount, m mood, ms mood[], s size, h hstore); CREATE PUBLICATION pub FOR ALL TABLES`)
	relation := f.relation("INSERT INTO t DEFAULT VALUES")
	f.NoteType(relation.Columns[0].DataType, "pg_catalog", "int8")
	for i, name := range []string{"mood", "_mood", "size", "hstore"} {
		f.NoteType(relation.Columns[i+1].DataType, "public", name)
	}
	f.db.Exec(t, `DROP TABLE t; DROP DOMAIN amount; DROP TYPE mood, size; DROP EXTENSION hstore;
		CREATE TYPE mood AS ENUM ('good'); CREATE DOMAIN size AS int`)
	if got, want := outline(f.streamed(relation)), "a bigint, m public.mood, ms public.mood[], s text, h hstore"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
