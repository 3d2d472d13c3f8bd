package query

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/connector/internal/tuple"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/offsets"
)

// Key is columns by which rows are found and ordered. Its SQL needs the [SearchPath].
type Key struct {
	// Indexes are its columns' places in a row.
	Indexes []int
	names   []string
	columns []column
}

// Key returns the key made of some columns of source, which must still be as source has them.
func (t *Table) Key(source *catalog.Table, indexes []int) (*Key, error) {
	k := &Key{Indexes: indexes}
	for _, i := range indexes {
		c := source.Columns[i]
		if !t.Has(c) {
			return nil, fmt.Errorf("column %s of table %s has been changed", postgres.Identifier(c.Name), source)
		}
		k.names, k.columns = append(k.names, postgres.Identifier(c.Name)), append(k.columns, t.columns[c.Name])
	}
	return k, nil
}

// Nullable returns a column that may be NULL, if there is one. No comparison finds a row that has a NULL in its key.
func (k *Key) Nullable() (string, bool) {
	for i, c := range k.columns {
		if !c.notNull {
			return k.names[i], true
		}
	}
	return "", false
}

// String names the columns and their types.
func (k *Key) String() string {
	return k.join(func(i int) string { return k.names[i] + " " + k.columns[i].base })
}

// Schemas is a search_path that has the key's operators.
func (k *Key) Schemas() string {
	return "pg_catalog, " + k.join(func(i int) string { return k.columns[i].schema })
}

// List is the columns, each followed by suffix, as for ORDER BY.
func (k *Key) List(suffix string) string {
	return k.join(func(i int) string { return k.names[i] + suffix })
}

// Equals is the condition that the key equals the parameters from $1 on.
func (k *Key) Equals() string {
	return k.compare("=", func(i int) string { return fmt.Sprintf("$%d", i+1) })
}

// Within is the condition that the key lies in r. It is empty if both ends are open.
func (k *Key) Within(r offsets.Range) string {
	var conditions []string
	if len(r.After) == len(k.names) {
		conditions = append(conditions, k.compare(">", func(i int) string { return postgres.Literal(string(r.After[i])) }))
	}
	if len(r.Through) == len(k.names) {
		conditions = append(conditions, k.compare("<=", func(i int) string { return postgres.Literal(string(r.Through[i])) }))
	}
	return strings.Join(conditions, " AND ")
}

// Matching returns the condition that finds a row of source by its row key, or "" if that table or key is gone.
func Matching(ctx context.Context, conn *pgx.Conn, source *catalog.Table, row tuple.Row) (string, error) {
	current, err := Describe(ctx, conn, source.OID)
	if errors.Is(err, catalog.ErrNoTable) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	k, err := current.Key(source, source.RowKey)
	if err != nil {
		return "", nil //nolint:nilerr // With another key, the row is as good as gone.
	}
	return k.compare("=", func(i int) string { return postgres.Literal(string(row[k.Indexes[i]].Text)) }), nil
}

// Of returns a row's key.
func (k *Key) Of(row tuple.Row) offsets.Key {
	key := make(offsets.Key, len(k.Indexes))
	for i, c := range k.Indexes {
		key[i] = offsets.KeyPart(row[c].Text)
	}
	return key
}

// Bound returns the key in a row of a result that has just the key's columns.
func Bound(values [][]byte) offsets.Key {
	key := make(offsets.Key, len(values))
	for i, value := range values {
		key[i] = offsets.KeyPart(value)
	}
	return key
}

// compare casts both sides to the base types: PostgreSQL finds no operator for a domain over an enum.
func (k *Key) compare(operator string, value func(i int) string) string {
	left := k.join(func(i int) string {
		if k.columns[i].domain {
			return k.names[i] + "::" + k.columns[i].base
		}
		return k.names[i]
	})
	return "(" + left + ") " + operator + " (" + k.join(func(i int) string { return value(i) + "::" + k.columns[i].base }) + ")"
}

func (k *Key) join(part func(i int) string) string {
	parts := make([]string, len(k.names))
	for i := range parts {
		parts[i] = part(i)
	}
	return strings.Join(parts, ", ")
}
