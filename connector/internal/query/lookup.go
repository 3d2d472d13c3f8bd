package query

import (
	"bytes"
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/connector/internal/tuple"
	"github.com/walpost/walpost/internal/postgres"
)

// Found is the answer about one key.
type Found struct {
	// Values is the key in the text that PostgreSQL prints for it.
	Values tuple.Row
	// Exists is set if the table has a row with the key.
	Exists bool
}

// Lookup returns an answer for each of keys, which hold a text or nil for each column. It looks for their rows among
// those of table that meet filter. If table is nil it looks for no rows. Lookup needs the [SearchPath].
func (k *Key) Lookup(
	ctx context.Context, conn *pgx.Conn, table *Table, filter string, keys [][]*string,
) ([]Found, error) {
	arguments := []any{pgx.QueryResultFormats{pgx.TextFormatCode}}
	for column := range k.names {
		values := make([]*string, len(keys))
		for i, key := range keys {
			values[i] = key[column]
		}
		arguments = append(arguments, values)
	}
	given := func(i int) string { return fmt.Sprintf("walpost_key.walpost_%d", i) }
	exists := "false"
	if table != nil {
		exists = "EXISTS (SELECT FROM " + table.From + Where(k.compare("=", given), filter) + ")"
	}
	sql := fmt.Sprintf(
		"SELECT %s, %s FROM unnest(%s) WITH ORDINALITY AS walpost_key (%s, walpost_place) ORDER BY walpost_place",
		exists,
		k.join(func(i int) string { return given(i) + "::" + k.columns[i].base }),
		k.join(func(i int) string { return fmt.Sprintf("$%d::text[]", i+1) }),
		k.join(func(i int) string { return fmt.Sprintf("walpost_%d", i) }))
	// Not a cached statement, whose result types would outlast an ALTER TABLE.
	rows, _ := conn.Query(ctx, sql, append([]any{pgx.QueryExecModeDescribeExec}, arguments...)...)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (Found, error) {
		raw := row.RawValues()
		found := Found{Exists: string(raw[0]) == "t"}
		for _, value := range raw[1:] {
			found.Values = tuple.FromValues(found.Values, [][]byte{bytes.Clone(value)})
		}
		return found, nil
	})
}

// AnyOf is the condition that the key equals that of one of rows.
func (k *Key) AnyOf(rows []tuple.Row) string {
	conditions := make([]string, len(rows))
	for n, row := range rows {
		conditions[n] = k.compare("=", func(i int) string { return postgres.Literal(string(row[k.Indexes[i]].Text)) })
	}
	return strings.Join(conditions, " OR ")
}
