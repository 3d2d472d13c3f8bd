package preflight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/postgres"
)

// Table names a table of the source.
type Table struct{ Schema, Name string }

func (t Table) sql() string { return postgres.Identifier(t.Schema, t.Name) }

var plainName = regexp.MustCompile(`^([\p{L}\p{N}_ -]+)\\?\.([\p{L}\p{N}_ -]+)$`)

// ListedTables returns the captured tables if table.include.list spells each of them out, and else nil.
func ListedTables(source *config.Source) ([]Table, error) {
	var tables []Table
	for _, pattern := range source.Capture.Tables.Include {
		parts := plainName.FindStringSubmatch(pattern.String())
		if parts == nil {
			return nil, nil
		}
		tables = append(tables, Table{parts[1], parts[2]})
	}
	return captured(source, tables)
}

// LookUpTables returns the captured tables as the catalog shows them to a role, which need not be the connector's.
func LookUpTables(ctx context.Context, source *config.Source, role string) ([]Table, error) {
	db := source.Database
	if role != db.User {
		db.User, db.Password = role, "" // which leaves PGPASSWORD and ~/.pgpass
	}
	conn, err := postgres.Connect(ctx, db, "check")
	if err != nil {
		return nil, err
	}
	defer postgres.Close(conn)
	rows, _ := conn.Query(ctx, `
		SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
		WHERE relkind IN ('r', 'p') AND relpersistence = 'p' AND c.oid >= 16384 ORDER BY 1, 2`) // CollectRows returns the error
	tables, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Table])
	if err != nil {
		return nil, fmt.Errorf("listing the tables: %w", err)
	}
	if tables, err = captured(source, tables); err == nil && len(tables) == 0 {
		err = errors.New("no table is captured; check database.dbname, table.include.list and the other filters, which must match the whole of schema.table")
	}
	return tables, err
}

// captured leaves out the signal table too.
func captured(source *config.Source, tables []Table) (kept []Table, _ error) {
	seen := map[Table]bool{{source.Signals.Schema, source.Signals.Table}: true}
	for _, t := range tables {
		if ok, err := source.Capture.Table(t.Schema, t.Name); err != nil {
			return nil, err
		} else if ok && !seen[t] {
			kept, seen[t] = append(kept, t), true
		}
	}
	return kept, nil
}

// script is SQL for psql, or for any client that takes several statements.
type script struct{ strings.Builder }

// say adds a comment after an empty line. Whatever is in its arguments stays within it.
func (s *script) say(format string, args ...any) {
	if s.Len() > 0 {
		s.WriteByte('\n')
	}
	for _, line := range strings.FieldsFunc(fmt.Sprintf(format, args...), func(r rune) bool { return r == '\n' || r == '\r' }) {
		s.WriteString("-- " + line + "\n")
	}
}

func (s *script) run(statement string) { s.WriteString(statement + ";\n") }

// do adds a PL/pgSQL block, between quotes that are not in it.
func (s *script) do(body string) {
	tag := "$$"
	for strings.Contains(body, tag) {
		tag = "$_" + tag[1:]
	}
	s.run("DO " + tag + " " + body + " " + tag)
}

func (s *script) begin(what string, db config.Database) {
	s.say("The least that %s needs. Run it as an administrator in database %s:\n  psql -v ON_ERROR_STOP=1 -f FILE", what, postgres.Identifier(db.Name))
	s.run("BEGIN")
	s.say("A new role has no password: set one afterwards, in psql with \\password %s", postgres.Identifier(db.User))
	s.do("BEGIN\n  IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = " + postgres.Literal(db.User) + ") THEN\n    CREATE ROLE " + postgres.Identifier(db.User) + " LOGIN;\n  END IF;\nEND")
	s.run("GRANT CONNECT ON DATABASE " + postgres.Identifier(db.Name) + " TO " + postgres.Identifier(db.User))
}

func (s *script) end() string {
	s.WriteByte('\n')
	s.run("COMMIT")
	return s.String()
}

// SourceSQL returns the statements after which a connector runs as a role that owns nothing.
func SourceSQL(source *config.Source, tables []Table) (string, error) {
	var s script
	role, streams := postgres.Identifier(source.Database.User), source.Snapshot.Mode != config.SnapshotInitialOnly
	s.begin("connector "+postgres.Identifier(source.Name), source.Database)
	if streams {
		s.say("The server needs wal_level = logical. On Amazon RDS, put in place of this: GRANT rds_replication TO %s", role)
		s.run("ALTER ROLE " + role + " REPLICATION")
	}

	s.say("For snapshots, backfills and unchanged large values. Under row-level security the role also needs BYPASSRLS.")
	var schemas []string
	for _, t := range tables {
		if !slices.Contains(schemas, t.Schema) {
			schemas = append(schemas, t.Schema)
			s.run("GRANT USAGE ON SCHEMA " + postgres.Identifier(t.Schema) + " TO " + role)
		}
		s.run("GRANT SELECT ON " + t.sql() + " TO " + role)
	}
	if !streams {
		return s.end(), nil
	}

	if signals := &source.Signals; signals.Table != "" {
		t := Table{signals.Schema, signals.Table}
		s.say("The signal table. Whoever may write it can run SQL as this role.")
		if !slices.Contains(schemas, t.Schema) {
			s.run("CREATE SCHEMA IF NOT EXISTS " + postgres.Identifier(t.Schema))
			s.run("GRANT USAGE ON SCHEMA " + postgres.Identifier(t.Schema) + " TO " + role)
		}
		s.run("CREATE TABLE IF NOT EXISTS " + t.sql() + " " + config.SignalTableColumns)
		if !signals.ReadOnly {
			s.run("GRANT " + signals.TablePrivileges() + " ON " + t.sql() + " TO " + role)
		}
		tables = append(slices.Clone(tables), t)
	}
	if source.Heartbeat.Query != "" {
		s.say("Also grant the role whatever heartbeat.action.query needs.")
	}
	err := s.publish(source, tables)
	return s.end(), err
}

func (s *script) publish(source *config.Source, tables []Table) error {
	s.say("The publication. To add a table later, run `walpost check`, which prints the statements for that.")
	names := make([]string, len(tables))
	for i, t := range tables {
		names[i] = "ONLY " + t.sql()
		if rule, err := source.Publication.Identity(t.Schema, t.Name); err != nil {
			return err
		} else if rule != nil {
			s.run("ALTER TABLE " + t.sql() + " REPLICA IDENTITY " + rule.Clause())
		}
	}
	s.run("CREATE PUBLICATION " + postgres.Identifier(source.Publication.Name) + " FOR TABLE\n  " + strings.Join(names, ",\n  ") + source.PublicationOptions())
	if source.PublishesChanges() {
		s.say("PostgreSQL refuses updates and deletes on a published table that has no replica identity. If there is one, this fails\n" +
			"and so undoes all of the above: give that table a primary key or REPLICA IDENTITY FULL. EXPLAIN deletes nothing.")
		s.do("DECLARE t regclass; BEGIN\n  FOR t IN SELECT prrelid FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid WHERE pubname = " +
			postgres.Literal(source.Publication.Name) + " LOOP\n    EXECUTE 'EXPLAIN DELETE FROM ' || t;\n  END LOOP;\nEND")
	}
	return nil
}

// SinkSQL returns the statements after which a sink can make and fill its tables. Source is nil, and tables
// empty, where they are not known.
func SinkSQL(sink *config.Sink, source *config.Source, tables []Table) string {
	var s script
	role := postgres.Identifier(sink.Database.User)
	s.begin("sink "+postgres.Identifier(sink.Name), sink.Database)
	s.say("The sink's positions.")
	s.run("CREATE SCHEMA IF NOT EXISTS " + postgres.Identifier(sink.Bookkeeping))
	s.run("GRANT USAGE, CREATE ON SCHEMA " + postgres.Identifier(sink.Bookkeeping) + " TO " + role)

	s.say("The sink creates its tables, and so owns them. For any that exist, `walpost check` prints what is missing.")
	if len(tables) == 0 {
		tables = []Table{{"public", "t"}}
		if strings.Contains(sink.NameFormat, "}.") {
			s.run("GRANT CREATE ON DATABASE " + postgres.Identifier(sink.Database.Name) + " TO " + role) // for schemas that cannot be foreseen
		}
		for name := range sink.Tables {
			schema, table, _ := strings.Cut(name, ".")
			tables = append(tables, Table{schema, table})
		}
	}
	var schemas []string
	for _, t := range tables {
		var prefix, topic string
		if source != nil {
			prefix, topic = source.Topics.Prefix, source.Topics.Table(t.Schema, t.Name)
		}
		schema, _ := sink.Target(prefix, topic, t.Schema, t.Name)
		first, _, _ := strings.Cut(sink.Database.SearchPath, ",")
		schemas = append(schemas, cmp.Or(schema, strings.Trim(first, `" `), "public"))
	}
	slices.Sort(schemas)
	for _, schema := range slices.Compact(schemas) {
		if schema != "public" {
			s.run("CREATE SCHEMA IF NOT EXISTS " + postgres.Identifier(schema))
		}
		s.run("GRANT USAGE, CREATE ON SCHEMA " + postgres.Identifier(schema) + " TO " + role)
	}
	return s.end()
}
