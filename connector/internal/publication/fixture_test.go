package publication_test

import (
	"bytes"
	"log/slog"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/connector/internal/publication"
	"github.com/walpost/walpost/integration/stack"
	"github.com/walpost/walpost/internal/config"
)

func TestMain(m *testing.M) { stack.Main(m) }

// fixture is a database and a keeper of its publication. Change cfg before the first call of ensure.
type fixture struct {
	*testing.T
	db     *stack.Database
	cfg    *config.Source
	role   string
	log    bytes.Buffer
	keeper *publication.Keeper
	conn   *pgx.Conn
}

// setUp runs schema in a new database. The captured tables are those that match include, or else all.
func setUp(t *testing.T, schema string, include ...string) *fixture {
	t.Helper()
	t.Parallel()
	f := &fixture{T: t, db: stack.NewDatabase(t), role: "postgres"}
	f.db.Exec(t, schema)
	f.cfg = &config.Source{
		Database:    config.Database{Name: f.db.Name},
		Slot:        config.Slot{Name: "the_slot"},
		Publication: config.Publication{Name: "pub"},
		Snapshot:    config.Snapshot{Mode: config.SnapshotInitial},
	}
	for _, source := range include {
		f.cfg.Capture.Tables.Include = append(f.cfg.Capture.Tables.Include, f.pattern(source))
	}
	return f
}

func (f *fixture) pattern(source string) *config.Pattern {
	f.Helper()
	pattern, err := config.CompilePattern(source, true)
	stack.Check(f, "compiling a pattern", err)
	return pattern
}

// asReader makes the keeper use a role that owns nothing and may read the given tables.
func (f *fixture) asReader(tables string) {
	f.Helper()
	f.role = f.db.Name + "_reader"
	f.db.Exec(f, "CREATE ROLE "+f.role+"; GRANT SELECT ON "+tables+" TO "+f.role)
}

func (f *fixture) withSignalTable() {
	f.cfg.Capture.SignalSchema, f.cfg.Capture.SignalTable = "public", "signals"
	f.cfg.Signals = config.Signals{Schema: "public", Table: "signals", FromTable: true}
}

func (f *fixture) autoset(tables string, kind config.IdentityKind, index string) {
	f.cfg.Publication.Identities = append(f.cfg.Publication.Identities, config.IdentityRule{Tables: f.pattern(tables), Kind: kind, Index: index})
}

func (f *fixture) needVersion(major int) {
	f.Helper()
	if f.db.Server.Version(f) < major {
		f.Skipf("this came with PostgreSQL %d", major)
	}
}

// restart replaces the keeper, as a new process would.
func (f *fixture) restart() {
	f.Helper()
	f.keeper, f.conn = publication.New(f.cfg, slog.New(slog.NewTextHandler(&f.log, nil))), f.db.Conn(f)
	_, err := f.conn.Exec(f.Context(), "SET search_path = pg_catalog; SET ROLE "+f.role)
	stack.Check(f, "preparing the session", err)
}

func (f *fixture) try() ([]publication.Table, error) {
	if f.keeper == nil {
		f.restart()
	}
	return f.keeper.Ensure(f.Context(), f.conn)
}

// ensure checks the tables that Ensure returns.
func (f *fixture) ensure(want ...string) {
	f.Helper()
	tables, err := f.try()
	stack.Check(f, "Ensure", err)
	var got []string
	for _, table := range tables {
		got = append(got, table.String())
	}
	if !slices.Equal(got, want) {
		f.Fatalf("got tables %q, want %q; the log:\n%s", got, want, &f.log)
	}
}

// refuses checks that Ensure fails with a message that has every part, and returns that message.
func (f *fixture) refuses(parts ...string) string {
	f.Helper()
	_, err := f.try()
	if err == nil {
		f.Fatalf("Ensure succeeded; the log:\n%s", &f.log)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			f.Errorf("the error lacks %q: %v", part, err)
		}
	}
	return err.Error()
}

// publishes checks the server's own account of the publication.
func (f *fixture) publishes(want ...string) {
	f.Helper()
	got := f.db.Rows(f, "SELECT schemaname || '.' || tablename FROM pg_publication_tables WHERE pubname = $1 ORDER BY schemaname, tablename", f.cfg.Publication.Name)
	if !slices.Equal(got, want) {
		f.Fatalf("the publication has %q, want %q", got, want)
	}
}

// warned checks that exactly one warning has every part, and returns it.
func (f *fixture) warned(parts ...string) string {
	f.Helper()
	var found []string
	for line := range strings.Lines(f.log.String()) {
		if strings.Contains(line, "level=WARN") && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) }) {
			found = append(found, line)
		}
	}
	if len(found) != 1 {
		f.Fatalf("%d warnings have %q, want one; the log:\n%s", len(found), parts, &f.log)
	}
	return found[0]
}

func (f *fixture) quiet() {
	f.Helper()
	if strings.Contains(f.log.String(), "level=WARN") {
		f.Errorf("there are warnings:\n%s", &f.log)
	}
}

// obeyWarning runs, as the administrator, the SQL that a warning gives.
func (f *fixture) obeyWarning(parts ...string) {
	f.Helper()
	line := f.warned(parts...)
	_, rest, _ := strings.Cut(line, " sql=")
	quoted, err := strconv.QuotedPrefix(rest)
	stack.Check(f, "finding the SQL in "+line, err)
	sql, _ := strconv.Unquote(quoted) // QuotedPrefix has checked it
	f.db.Exec(f, sql)
}

var statement = regexp.MustCompile(`(?:CREATE PUBLICATION|ALTER TABLE|GRANT) [^;\n]*;`)

// obey runs, as the administrator, the statements in a message.
func (f *fixture) obey(message string) {
	f.Helper()
	statements := statement.FindAllString(message, -1)
	if len(statements) == 0 {
		f.Fatalf("no SQL in: %s", message)
	}
	f.db.Exec(f, strings.Join(statements, ""))
}
