package pgsink

import (
	"fmt"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/postgres"
)

// books names the sink's own tables on the target, which all sinks there share.
type books struct {
	// name is the schema's, and schema the same in quotes.
	name, schema                        string
	positions, tables, absent, rebuilds string
	sink                                string // as an SQL constant
	// lock is the key of an advisory lock. Batches hold it shared; whoever alters a table or raises a floor, alone.
	lock int64
}

func newBooks(cfg *config.Sink) books {
	schema := postgres.Identifier(cfg.Bookkeeping)
	return books{
		name: cfg.Bookkeeping, schema: schema, positions: schema + ".positions", tables: schema + ".tables",
		absent: schema + ".absent_rows", rebuilds: schema + ".rebuilds",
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
