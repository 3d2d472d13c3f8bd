package pgsink

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/bookkeeping"
	"github.com/walpost/walpost/internal/postgres"
)

// booksDDL makes the tables of format 1, and upgradeDDL brings those to format 2. In both, {schema} stands for the
// schema. Both leave alone what exists, so together they also replace a table that has been dropped.
const booksDDL = `
CREATE TABLE IF NOT EXISTS {schema}.format (version integer PRIMARY KEY);

CREATE TABLE IF NOT EXISTS {schema}.positions (
	sink        text,
	topic       text,
	partition   integer,
	next_offset bigint NOT NULL,
	topic_id    text NOT NULL,
	epoch       bigint NOT NULL DEFAULT 1,
	complete_at timestamptz NOT NULL DEFAULT now(),
	PRIMARY KEY (sink, topic, partition)
) WITH (fillfactor = 50);
COMMENT ON COLUMN {schema}.positions.epoch IS
	'Rises with each new owner of the partition, and so fences the one before';
COMMENT ON COLUMN {schema}.positions.complete_at IS
	'All that was written to the partition before this time has been applied';

CREATE TABLE IF NOT EXISTS {schema}.tables (
	id            integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
	sink          text NOT NULL,
	target        text NOT NULL,
	topic         text NOT NULL,
	source_schema text NOT NULL,
	source_table  text NOT NULL,
	columns       jsonb NOT NULL DEFAULT '{}',
	floor_commit  bigint NOT NULL DEFAULT 0,
	floor_change  bigint NOT NULL DEFAULT 0,
	UNIQUE (sink, target)
);
COMMENT ON COLUMN {schema}.tables.floor_commit IS
	'The version of the last truncate or full snapshot; older events are refused';

CREATE TABLE IF NOT EXISTS {schema}.absent_rows (
	table_id       integer,
	key            text COLLATE "C",
	version_commit bigint NOT NULL,
	version_change bigint NOT NULL,
	lacks          text,
	since          timestamptz NOT NULL DEFAULT now(),
	PRIMARY KEY (table_id, key)
);
COMMENT ON TABLE {schema}.absent_rows IS
	'Keys without a live row: deleted ones, and those that wait for the large value named in lacks';
`

const upgradeDDL = `
ALTER TABLE {schema}.positions
	ADD IF NOT EXISTS reached          bigint NOT NULL DEFAULT 0,
	ADD IF NOT EXISTS skipped          boolean NOT NULL DEFAULT false,
	ADD IF NOT EXISTS witness_offset   bigint NOT NULL DEFAULT -1,
	ADD IF NOT EXISTS witness_ms       bigint NOT NULL DEFAULT 0,
	ADD IF NOT EXISTS witness_checksum bigint NOT NULL DEFAULT 0,
	ADD IF NOT EXISTS version_commit   bigint NOT NULL DEFAULT 0,
	ADD IF NOT EXISTS version_change   bigint NOT NULL DEFAULT 0,
	ADD IF NOT EXISTS version_ms       bigint NOT NULL DEFAULT 0;
COMMENT ON COLUMN {schema}.positions.reached IS 'The highest next_offset so far';
COMMENT ON COLUMN {schema}.positions.skipped IS
	'Some records were never applied, so a snapshot among them proves nothing';
COMMENT ON COLUMN {schema}.positions.witness_offset IS
	'The last record read; the position holds while that record is the same';
COMMENT ON COLUMN {schema}.positions.version_commit IS 'The version of the last change applied';

ALTER TABLE {schema}.tables
	ADD IF NOT EXISTS file          oid,
	ADD IF NOT EXISTS kept_commit   bigint NOT NULL DEFAULT 0,
	ADD IF NOT EXISTS kept_change   bigint NOT NULL DEFAULT 0,
	ADD IF NOT EXISTS pruned_commit bigint NOT NULL DEFAULT 0,
	ADD IF NOT EXISTS pruned_change bigint NOT NULL DEFAULT 0,
	ADD IF NOT EXISTS pruned_at     timestamptz NOT NULL DEFAULT 'epoch';
COMMENT ON COLUMN {schema}.tables.file IS
	'The relfilenode that the target had when its rows were last known to be there';
COMMENT ON COLUMN {schema}.tables.kept_commit IS 'The version of the last truncate that was ignored; older rows stay';
COMMENT ON COLUMN {schema}.tables.pruned_commit IS
	'The highest version pruned from absent_rows; an older event for a key without a row is a replay';

ALTER TABLE {schema}.absent_rows ADD IF NOT EXISTS displaced boolean NOT NULL DEFAULT false;
COMMENT ON COLUMN {schema}.absent_rows.displaced IS
	'A key that the target holds equal took the row, and this key''s delete has yet to arrive';
CREATE INDEX IF NOT EXISTS absent_rows_displaced ON {schema}.absent_rows (table_id) WHERE displaced;
CREATE INDEX IF NOT EXISTS absent_rows_lacking ON {schema}.absent_rows (table_id) WHERE lacks IS NOT NULL;

CREATE TABLE IF NOT EXISTS {schema}.rebuilds (
	sink         text,
	topic        text,
	cause        text NOT NULL,
	complete_at  timestamptz NOT NULL,
	optional     boolean NOT NULL,
	request      text NOT NULL,
	above_commit bigint NOT NULL,
	above_change bigint NOT NULL,
	asks         integer NOT NULL DEFAULT 0,
	asked_at     timestamptz NOT NULL DEFAULT now(),
	advice       text NOT NULL DEFAULT '',
	PRIMARY KEY (sink, topic)
);
COMMENT ON TABLE {schema}.rebuilds IS 'Topics whose targets may lack changes until their tables have been read again';
`

// booksState is what a target has of the sink's tables.
type booksState struct {
	format    int
	hasSchema bool
	// missing names the tables that do not exist, and keyless those that lack their primary key,
	// as they do until the end of a restore.
	missing, keyless []string
}

func (s booksState) current() bool { return s.format == bookkeeping.Format && len(s.missing) == 0 }

func (b books) state(ctx context.Context, conn *pgx.Conn) (s booksState, err error) {
	if s.format, err = bookkeeping.ReadFormat(ctx, conn, b.name); err != nil {
		return s, err
	}
	names := []string{"format", "positions", "tables", "absent_rows", "rebuilds"}
	if s.format == 1 {
		names = names[:4]
	}
	err = conn.QueryRow(ctx, `
		SELECT to_regnamespace($1) IS NOT NULL, array_agg(name) FILTER (WHERE found IS NULL),
			array_agg(name) FILTER (WHERE found IS NOT NULL
				AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = found AND indisprimary))
		FROM unnest($2::text[]) name, to_regclass($1 || '.' || name) found`,
		b.schema, names).Scan(&s.hasSchema, &s.missing, &s.keyless)
	return s, err
}

// open creates the tables, or brings them to today's format.
func (b books) open(ctx context.Context, conn *pgx.Conn) error {
	var state booksState
	err := pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) (err error) {
		if _, err := tx.Exec(ctx, lockCatalog); err != nil {
			return err
		}
		if state, err = b.state(ctx, conn); err != nil || state.current() {
			return err
		}
		return b.upgrade(ctx, conn, state)
	})
	const deadlock = "40P01"
	if postgres.Code(err) == deadlock { // with a batch of an older release's instance
		return b.open(ctx, conn)
	}
	return b.explain(err, conn, state)
}

func (b books) explain(err error, conn *pgx.Conn, state booksState) error {
	role := postgres.Identifier(conn.Config().User)
	switch {
	case postgres.Code(err) != postgres.InsufficientPrivilege:
		return err
	case state.format > 0:
		return fmt.Errorf("the sink's tables in schema %s must be brought from format %d to %d: %w; "+
			"start a sink once with the role that owns them", b.schema, state.format, bookkeeping.Format, err)
	default:
		return fmt.Errorf("the sink keeps its positions in schema %s of the target: %w; "+
			"run CREATE SCHEMA %[1]s AUTHORIZATION %[3]s, or set bookkeeping.schema to one that this role owns",
			b.schema, err, role)
	}
}

func (b books) upgrade(ctx context.Context, conn *pgx.Conn, state booksState) error {
	var statements []string
	if !state.hasSchema {
		statements = append(statements, "CREATE SCHEMA "+b.schema)
	}
	statements = append(statements, strings.ReplaceAll(booksDDL+upgradeDDL, "{schema}", b.schema),
		"DELETE FROM "+b.schema+".format",
		fmt.Sprintf("INSERT INTO %s.format VALUES (%d)", b.schema, bookkeeping.Format),
		// The IDs of a table that was dropped are given out again.
		"DELETE FROM "+b.absent+" WHERE NOT EXISTS (SELECT FROM "+b.tables+")",
		// An instance of an older release that still runs is fenced, and then stops at the format.
		"UPDATE "+b.positions+" SET epoch = epoch + 1, reached = greatest(reached, next_offset)")
	if state.format == 1 { // 0 stands for whichever file the target has when its own sink starts.
		statements = append(statements, "UPDATE "+b.tables+" SET file = 0")
	}
	if _, err := conn.Exec(ctx, strings.Join(statements, ";\n")); err != nil {
		return fmt.Errorf("setting up the sink's tables in schema %s: %w", b.schema, err)
	}
	// Sinks with other roles may share the tables.
	var grants string
	err := conn.QueryRow(ctx, `
		SELECT coalesce(string_agg(format('GRANT %s ON %s TO %s', privilege_type, $2::text,
			CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END), ';'), '')
		FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner))) WHERE oid = to_regclass($1)`,
		b.positions, b.rebuilds).Scan(&grants)
	if err == nil {
		_, err = conn.Exec(ctx, grants)
	}
	return err
}
