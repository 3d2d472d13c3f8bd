package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/integration/stack"
)

// source is a database and what a connector must deliver from it.
type source struct {
	*stack.Database
	workload
	changes []change
	// slot stands before the first change and is never read: each run reads a copy.
	slot string
}

const publication = "bench"

func newSource(s *stack.Script, server *stack.Postgres, load workload, changes []change) *source {
	db := server.NewDatabase(s)
	definitions := []string{orderDefinitions}
	for i, kind := range load.extra.columnTypes() {
		definitions = append(definitions, fmt.Sprintf("extra_%d %s NOT NULL", i, kind))
	}
	var ddl strings.Builder
	tables := []string{"signals"}
	for number := range load.tables {
		// Autovacuum would take its CPU from whichever subject ran first.
		fmt.Fprintf(&ddl, "CREATE TABLE %s (%s) WITH (autovacuum_enabled = off);", tableName(number), strings.Join(definitions, ", "))
		tables = append(tables, tableName(number))
	}
	db.Exec(s, ddl.String()+"CREATE TABLE signals (id text PRIMARY KEY, type text NOT NULL, data text)")
	db.Exec(s, "CREATE PUBLICATION "+publication+" FOR TABLE "+strings.Join(tables, ", "))
	return &source{Database: db, workload: load, changes: changes, slot: db.Name}
}

// fillTable makes a table of n rows.
func fillTable(s *stack.Script, server *stack.Postgres, n int) *source {
	src := newSource(s, server, workload{tables: 1}, newRows(n, envelope.OpRead))
	_, err := src.Conn(s).CopyFrom(s.Context(), pgx.Identifier{"orders"}, strings.Split(orderColumns, ", "),
		pgx.CopyFromSlice(n, func(i int) ([]any, error) { return orderAt(src.changes[i].id, 0).values(), nil }))
	stack.Check(s, "filling the table", err)
	src.Exec(s, "VACUUM (FREEZE, ANALYZE) orders") // or the first reader would set the hint bits for the others
	return src
}

// writeBacklog makes a workload's changes behind a slot.
func writeBacklog(s *stack.Script, server *stack.Postgres, load workload) *source {
	src := newSource(s, server, load, load.list())
	src.Exec(s, "SELECT pg_create_logical_replication_slot($1, 'pgoutput')", src.slot)
	conn := src.Conn(s)
	// The planner sees an empty table, and must not keep a plan that suits only that.
	_, err := conn.Exec(s.Context(), "SET synchronous_commit = off; SET enable_seqscan = off; SET enable_mergejoin = off; SET enable_hashjoin = off")
	stack.Check(s, "preparing the backlog", err)
	statements := src.statements()
	for transactions := range slices.Chunk(src.changes, 10*changesEach) {
		var batch pgx.Batch
		for changes := range slices.Chunk(transactions, load.each) {
			src.queueTransaction(&batch, statements, changes)
		}
		stack.Check(s, "writing the backlog", conn.SendBatch(s.Context(), &batch).Close())
	}
	return src
}

// statements returns the SQL for each op, with the table's name to be filled in. Its parameters are arrays, one a column.
func (src *source) statements() map[envelope.Op]string {
	types := []string{"bigint", "integer", "integer", "text", "numeric", "boolean", "uuid", "text", "text[]::jsonb", "timestamptz"}
	var arrays, extra []string
	for i, kind := range slices.Concat(types, src.extra.columnTypes()) {
		if arrays = append(arrays, fmt.Sprintf("$%d::%s[]", i+1, kind)); i >= len(types) {
			extra = append(extra, fmt.Sprintf("extra_%d", i-len(types)))
		}
	}
	rows := "unnest(" + strings.Join(arrays, ", ") + ") AS new (" + strings.Join(slices.Concat([]string{orderColumns}, extra), ", ") + ")"
	changed := slices.Concat([]string{"revision", "status", "total", "updated_at"}, extra)
	set := "(" + strings.Join(changed, ", ") + ") = (new." + strings.Join(changed, ", new.") + ")"
	return map[envelope.Op]string{
		envelope.OpCreate: "INSERT INTO %s SELECT * FROM " + rows,
		envelope.OpUpdate: "UPDATE %s old SET " + set + " FROM " + rows + " WHERE old.id = new.id",
		envelope.OpDelete: "DELETE FROM %s WHERE id = ANY($1::bigint[])",
	}
}

func (src *source) queueTransaction(batch *pgx.Batch, statements map[envelope.Op]string, changes []change) {
	batch.Queue("BEGIN")
	for len(changes) > 0 {
		op, n := changes[0].op, 1
		for n < len(changes) && changes[n].op == op {
			n++
		}
		arrays := src.columnsOf(changes[:n])
		if op == envelope.OpDelete {
			arrays = arrays[:1]
		}
		batch.Queue(fmt.Sprintf(statements[op], tableName(src.tableOf(changes[0].id))), arrays...)
		changes = changes[n:]
	}
	batch.Queue("COMMIT")
}

// columnsOf returns an array of values for each column.
func (src *source) columnsOf(changes []change) []any {
	var columns [][]any
	for _, c := range changes {
		values := src.extra.row(c).values()
		if columns == nil {
			columns = make([][]any, len(values))
		}
		for i, value := range values {
			columns[i] = append(columns[i], value)
		}
	}
	arrays := make([]any, len(columns))
	for i, column := range columns {
		arrays[i] = column
	}
	return arrays
}
