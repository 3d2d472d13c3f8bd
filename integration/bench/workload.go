package main

import (
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/integration/stack"
)

// The mix of one transaction.
const (
	insertsEach, updatesEach, deletesEach = 60, 30, 10

	changesEach = insertsEach + updatesEach + deletesEach
)

// change is one event that a subject must deliver.
type change struct {
	id       int64
	revision int32
	op       envelope.Op
}

// mixedChanges returns n changes, in whole transactions. Updates and deletes fall on any row that exists by then, so
// a sink gains little by merging the changes of one key.
func mixedChanges(n int) []change {
	random := rand.New(rand.NewPCG(1, 2))
	changes := make([]change, 0, n)
	var live []change
	var lastID int64
	for len(changes) < n {
		for range insertsEach {
			lastID++
			live = append(live, change{id: lastID, op: envelope.OpCreate})
		}
		changes = append(changes, live[len(live)-insertsEach:]...)
		// Each row that is picked moves to the end, out of reach of the next pick.
		for picked := range updatesEach + deletesEach {
			i, end := random.IntN(len(live)-picked), len(live)-picked-1
			live[i], live[end] = live[end], live[i]
		}
		for i := len(live) - updatesEach - deletesEach; i < len(live); i++ {
			if i < len(live)-deletesEach {
				live[i].op, live[i].revision = envelope.OpUpdate, live[i].revision+1
			} else {
				live[i].op = envelope.OpDelete
			}
			changes = append(changes, live[i])
		}
		live = live[:len(live)-deletesEach]
	}
	return changes
}

// snapshotRows returns what a snapshot of n rows delivers.
func snapshotRows(n int) []change {
	changes := make([]change, n)
	for i := range changes {
		changes[i] = change{id: int64(i + 1), op: envelope.OpRead}
	}
	return changes
}

// recordCount counts the tombstone after each delete too.
func recordCount(changes []change) int64 {
	n := int64(len(changes))
	for _, c := range changes {
		if c.op == envelope.OpDelete {
			n++
		}
	}
	return n
}

// source is a database and what a connector must deliver from it.
type source struct {
	*stack.Database
	changes []change
}

const (
	publication = "bench"
	// backlogSlot stands before the first change and is never read: each run reads a copy.
	backlogSlot = "backlog"
)

func newSource(s *stack.Script, server *stack.Postgres, changes []change) *source {
	db := server.NewDatabase(s)
	// Autovacuum would take its CPU from whichever subject ran first.
	db.Exec(s, "CREATE TABLE orders ("+orderDefinitions+") WITH (autovacuum_enabled = off);"+
		"CREATE TABLE signals (id text PRIMARY KEY, type text NOT NULL, data text);"+
		"CREATE PUBLICATION "+publication+" FOR TABLE orders, signals")
	return &source{Database: db, changes: changes}
}

// fillTable makes a table of n rows.
func fillTable(s *stack.Script, server *stack.Postgres, n int) *source {
	src := newSource(s, server, snapshotRows(n))
	_, err := src.Conn(s).CopyFrom(s.Context(), pgx.Identifier{"orders"}, strings.Split(orderColumns, ", "),
		pgx.CopyFromSlice(n, func(i int) ([]any, error) { return orderAt(src.changes[i].id, 0).values(), nil }))
	stack.Check(s, "filling the table", err)
	src.Exec(s, "VACUUM (FREEZE, ANALYZE) orders") // or the first reader would set the hint bits for the others
	return src
}

// writeBacklog makes n changes behind backlogSlot.
func writeBacklog(s *stack.Script, server *stack.Postgres, n int) *source {
	src := newSource(s, server, mixedChanges(n))
	src.Exec(s, "SELECT pg_create_logical_replication_slot($1, 'pgoutput')", backlogSlot)
	conn := src.Conn(s)
	// The planner sees an empty table, and must not keep a plan that suits only that.
	_, err := conn.Exec(s.Context(), "SET synchronous_commit = off; SET enable_seqscan = off; SET enable_mergejoin = off; SET enable_hashjoin = off")
	stack.Check(s, "preparing the backlog", err)
	for transactions := range slices.Chunk(src.changes, 50*changesEach) {
		var batch pgx.Batch
		for changes := range slices.Chunk(transactions, changesEach) {
			queueTransaction(&batch, changes)
		}
		stack.Check(s, "writing the backlog", conn.SendBatch(s.Context(), &batch).Close())
	}
	return src
}

func queueTransaction(batch *pgx.Batch, changes []change) {
	const rows = `unnest($1::bigint[], $2::integer[], $3::integer[], $4::text[], $5::numeric[], $6::boolean[], $7::uuid[],
		$8::text[], $9::text[]::jsonb[], $10::timestamptz[]) AS new (` + orderColumns + `)`
	inserts, updates, deletes := changes[:insertsEach], changes[insertsEach:][:updatesEach], changes[insertsEach+updatesEach:]
	batch.Queue("BEGIN")
	batch.Queue("INSERT INTO orders SELECT * FROM "+rows, columnsOf(inserts)...)
	batch.Queue("UPDATE orders SET revision = new.revision, status = new.status, total = new.total, updated_at = new.updated_at "+
		"FROM "+rows+" WHERE orders.id = new.id", columnsOf(updates)...)
	batch.Queue("DELETE FROM orders WHERE id = ANY($1::bigint[])", columnsOf(deletes)[0])
	batch.Queue("COMMIT")
}

// columnsOf returns an array of values for each column.
func columnsOf(changes []change) []any {
	columns := make([][]any, strings.Count(orderColumns, ",")+1)
	for _, c := range changes {
		for i, value := range orderAt(c.id, c.revision).values() {
			columns[i] = append(columns[i], value)
		}
	}
	arrays := make([]any, len(columns))
	for i, column := range columns {
		arrays[i] = column
	}
	return arrays
}
