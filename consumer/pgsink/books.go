package pgsink

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/postgres"
)

// booksFormat is the version of the tables below, and of the JSON in them.
const booksFormat = 1

const booksDDL = `
CREATE TABLE %[1]s.format (version integer PRIMARY KEY);
INSERT INTO %[1]s.format VALUES (%[2]d);

CREATE TABLE %[1]s.positions (
	sink        text,
	topic       text,
	partition   integer,
	next_offset bigint NOT NULL,
	topic_id    text NOT NULL,
	epoch       bigint NOT NULL DEFAULT 1,
	complete_at timestamptz NOT NULL DEFAULT now(),
	PRIMARY KEY (sink, topic, partition)
) WITH (fillfactor = 50);
COMMENT ON COLUMN %[1]s.positions.epoch IS 'Rises with each new owner of the partition, and so fences the one before';
COMMENT ON COLUMN %[1]s.positions.complete_at IS 'All that was written to the partition before this time has been applied';

CREATE TABLE %[1]s.tables (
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
COMMENT ON COLUMN %[1]s.tables.floor_commit IS 'The version of the last truncate or full snapshot; older events are refused';

CREATE TABLE %[1]s.absent_rows (
	table_id       integer,
	key            text COLLATE "C",
	version_commit bigint NOT NULL,
	version_change bigint NOT NULL,
	lacks          text,
	since          timestamptz NOT NULL DEFAULT now(),
	PRIMARY KEY (table_id, key)
);
COMMENT ON TABLE %[1]s.absent_rows IS 'Keys without a live row: deleted ones, and those that wait for the large value named in lacks'`

// books names the sink's own tables on the target, which all sinks there share.
type books struct {
	schema                    string
	positions, tables, absent string
	sink                      string // as an SQL constant
	// lock is the key of an advisory lock. Batches hold it shared; whoever alters a table or raises a floor, alone.
	lock int64
}

func newBooks(cfg *config.Sink) books {
	schema := postgres.Identifier(cfg.Bookkeeping)
	return books{
		schema: schema, positions: schema + ".positions", tables: schema + ".tables", absent: schema + ".absent_rows",
		sink: postgres.Literal(cfg.Name), lock: postgres.SinkLock(cfg.Bookkeeping, cfg.Name),
	}
}

func (b books) lockSQL(alone bool) string {
	if alone {
		return fmt.Sprintf("SELECT pg_advisory_xact_lock(%d)", b.lock)
	}
	return fmt.Sprintf("SELECT pg_advisory_xact_lock_shared(%d)", b.lock)
}

// holdPositions returns the SQL by which a successor can find, and end, a transaction that moves no position.
func (b books) holdPositions() string {
	return fmt.Sprintf("UPDATE %s SET epoch = epoch WHERE sink = %s", b.positions, b.sink)
}

// lockCatalog keeps two sinks from creating the same schema at once.
var lockCatalog = fmt.Sprintf("SELECT pg_advisory_xact_lock(%d)", postgres.LockKey("catalog"))

// forget returns the SQL after which the sink reads a topic from its beginning.
func (b books) forget(topic string) string {
	return fmt.Sprintf("DELETE FROM %s WHERE sink = %s AND topic = %s;", b.positions, b.sink, postgres.Literal(topic))
}

// forgetTable returns the SQL after which the sink knows nothing of the target of a topic.
func (b books) forgetTable(topic string) string {
	return fmt.Sprintf("DELETE FROM %s WHERE sink = %s AND topic = %s; %s", b.tables, b.sink, postgres.Literal(topic), b.forget(topic))
}

// open creates the tables, or checks their format.
func (b books) open(ctx context.Context, conn *pgx.Conn) error {
	var format int
	err := pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, lockCatalog); err != nil {
			return err
		}
		var hasSchema, hasTables bool
		if err := tx.QueryRow(ctx, "SELECT to_regnamespace($1) IS NOT NULL, to_regclass($1 || '.format') IS NOT NULL", b.schema).
			Scan(&hasSchema, &hasTables); err != nil {
			return err
		}
		if !hasTables {
			ddl := fmt.Sprintf(booksDDL, b.schema, booksFormat)
			if !hasSchema {
				ddl = "CREATE SCHEMA " + b.schema + ";" + ddl
			}
			if _, err := tx.Exec(ctx, ddl); err != nil {
				return err
			}
		}
		return tx.QueryRow(ctx, "SELECT max(version) FROM "+b.schema+".format").Scan(&format)
	})
	switch {
	case postgres.Code(err) == postgres.InsufficientPrivilege:
		return fmt.Errorf("the sink keeps its positions in schema %s of the target: %w; run CREATE SCHEMA %[1]s AUTHORIZATION %[3]s, "+
			"or set bookkeeping.schema to one that this role owns", b.schema, err, postgres.Identifier(conn.Config().User))
	case err != nil:
		return fmt.Errorf("opening the sink's tables in schema %s: %w", b.schema, err)
	case format != booksFormat:
		return fmt.Errorf("the sink's tables in schema %s have format %d, and this release knows %d; upgrade walpost", b.schema, format, booksFormat)
	}
	return nil
}
