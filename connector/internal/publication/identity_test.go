package publication_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

// blocksWrites asks the server whether it refuses the application's updates of table t.
func (f *fixture) blocksWrites() bool {
	f.Helper()
	err := f.db.TryExec(f, "UPDATE t SET id = id")
	if err != nil && !strings.Contains(err.Error(), "cannot update table") {
		f.Fatal(err)
	}
	return err != nil
}

func TestPublicationThatWouldBlockWritesIsRefusedWithACure(t *testing.T) {
	t.Parallel()
	for why, schema := range map[string]string{
		"has no primary key":       "CREATE TABLE t (id int UNIQUE NOT NULL)",
		"a deferrable primary key": "CREATE TABLE t (id int PRIMARY KEY DEFERRABLE)",
		"REPLICA IDENTITY NOTHING": "CREATE TABLE t (id int PRIMARY KEY); ALTER TABLE t REPLICA IDENTITY NOTHING",
		"has lost the index": `CREATE TABLE t (id int NOT NULL); CREATE UNIQUE INDEX i ON t (id);
			ALTER TABLE t REPLICA IDENTITY USING INDEX i; DROP INDEX i`,
	} {
		t.Run(why, func(t *testing.T) {
			f := setUp(t, schema)
			message := f.refuses("public.t", why)
			if f.blocksWrites() {
				t.Fatal("updates fail after the refusal")
			}
			f.obey(message)
			f.ensure("public.t")
			if f.blocksWrites() {
				t.Error("updates fail after the cure")
			}
		})
	}
}

func TestGeneratedColumnInTheIdentityNeverBlocksWrites(t *testing.T) {
	f := setUp(t, "CREATE TABLE t (id int, twice int GENERATED ALWAYS AS (2 * id) STORED); ALTER TABLE t REPLICA IDENTITY FULL")
	f.ensure("public.t")
	if f.blocksWrites() {
		t.Error("updates fail")
	}
}

func TestNewTableWithoutAnIdentityWaitsForOne(t *testing.T) {
	f := setUp(t, "CREATE TABLE orders (id int PRIMARY KEY)")
	f.ensure("public.orders")
	f.db.Exec(t, "CREATE TABLE t (id int)")
	f.ensure("public.orders")
	f.warned("table=public.t", "has no primary key")
	if f.blocksWrites() {
		t.Fatal("updates fail")
	}
	f.db.Exec(t, "ALTER TABLE t ADD PRIMARY KEY (id)")
	f.ensure("public.orders", "public.t")
}

func TestKeylessTableIsPublishedWhenOnlyInsertsAreWanted(t *testing.T) {
	f := setUp(t, "CREATE TABLE t (id int)")
	f.cfg.Events.Skipped = map[envelope.Op]bool{envelope.OpUpdate: true, envelope.OpDelete: true}
	f.ensure("public.t")
	if f.blocksWrites() {
		t.Error("updates fail")
	}
	f.quiet()
}

// The server is the judge: we warn exactly where it refuses updates.
func TestReadyMadePublicationThatBlocksWritesIsReported(t *testing.T) {
	t.Parallel()
	for _, restriction := range []string{"", "(id, a)", "(a)", "(id, a, b)", "WHERE (id > 0)", "WHERE (a > 0)", "WHERE (id > 0 AND b > 0)"} {
		t.Run(restriction, func(t *testing.T) {
			f := setUp(t, "CREATE TABLE t (id int, a int NOT NULL, b int, PRIMARY KEY (id) INCLUDE (b)); CREATE UNIQUE INDEX by_a ON t (a)")
			f.needVersion(15)
			f.db.Exec(t, "CREATE PUBLICATION pub FOR TABLE t "+restriction)
			for _, identity := range []string{"DEFAULT", "FULL", "USING INDEX by_a"} {
				f.db.Exec(t, "ALTER TABLE t REPLICA IDENTITY "+identity)
				f.log.Reset()
				f.restart()
				f.ensure("public.t")
				if warned, blocks := strings.Contains(f.log.String(), "refuse the application's"), f.blocksWrites(); warned != blocks {
					t.Errorf("identity %s: updates fail: %t, but the log is %q", identity, blocks, &f.log)
				}
			}
		})
	}
}

func TestAutosetGivesCapturedTablesTheirIdentities(t *testing.T) {
	f := setUp(t, `
		CREATE TABLE a (id int);
		CREATE TABLE b (id int NOT NULL); CREATE UNIQUE INDEX b_id ON b (id);
		CREATE TABLE c (id int NOT NULL); CREATE UNIQUE INDEX "C id" ON c (id);
		CREATE TABLE d (id int PRIMARY KEY); ALTER TABLE d REPLICA IDENTITY FULL;
		CREATE TABLE e (id int)`, `public\.[a-d]`)
	f.autoset(`public\.b`, config.IdentityIndex, "B_ID")
	f.autoset(`public\.c`, config.IdentityIndex, `"C id"`)
	f.autoset(`public\.d`, config.IdentityDefault, "")
	f.autoset(`public\..*`, config.IdentityFull, "")
	f.ensure("public.a", "public.b", "public.c", "public.d")
	got := f.db.Rows(t, "SELECT relname, relreplident FROM pg_class WHERE relname ~ '^[a-e]$' ORDER BY 1")
	if want := []string{"a|f", "b|i", "c|i", "d|d", "e|d"}; !slices.Equal(got, want) {
		t.Errorf("got identities %q, want %q", got, want)
	}
	f.quiet()
	f.log.Reset()
	f.ensure("public.a", "public.b", "public.c", "public.d")
	if f.log.Len() > 0 {
		t.Errorf("a second look did more:\n%s", &f.log)
	}
}

func TestAutosetThatWouldBlockWritesIsNotApplied(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		restriction, identity string
		rule                  config.IdentityKind
	}{
		"no identity":                  {"", "DEFAULT", config.IdentityNothing},
		"full with a column list":      {"(id)", "DEFAULT", config.IdentityFull},
		"key with a filter outside it": {"WHERE (a > 0)", "FULL", config.IdentityDefault},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, "CREATE TABLE t (id int PRIMARY KEY, a int); ALTER TABLE t REPLICA IDENTITY "+test.identity)
			f.needVersion(15)
			f.db.Exec(t, "CREATE PUBLICATION pub FOR TABLE t "+test.restriction)
			f.autoset(".*", test.rule, "")
			f.ensure("public.t")
			f.warned("replica.identity.autoset.values is not applied")
			if f.blocksWrites() {
				t.Error("updates fail")
			}
		})
	}
}

func TestAutosetWithoutOwnershipSaysWhatToRun(t *testing.T) {
	f := setUp(t, "CREATE TABLE t (id int PRIMARY KEY); CREATE PUBLICATION pub FOR TABLE t")
	f.asReader("t")
	f.autoset(".*", config.IdentityFull, "")
	f.ensure("public.t")
	f.obeyWarning("have the table's owner do it")
	f.db.Await(t, "SELECT relreplident = 'f' FROM pg_class WHERE relname = 't'")
}

func TestAutosetThatTheServerRejectsIsTriedOnlyOnce(t *testing.T) {
	f := setUp(t, "CREATE TABLE t (id int PRIMARY KEY)")
	f.autoset(".*", config.IdentityIndex, "late")
	f.ensure("public.t")
	f.warned("cannot apply", "does not exist")
	f.db.Exec(t, "CREATE UNIQUE INDEX late ON t (id)")
	f.ensure("public.t")
	f.db.Await(t, "SELECT relreplident = 'd' FROM pg_class WHERE relname = 't'")
}
