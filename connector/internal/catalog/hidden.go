package catalog

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/config"
)

// avoidHiddenRowKey replaces a RowKey that has a hidden column outside the record key. The values of a RowKey are
// stored in offsets and sent in notifications. The record key takes its place if that can find a row.
func (t *Table) avoidHiddenRowKey(cfg *config.Source) error {
	for _, i := range t.RowKey {
		if cfg.Values.PublishHiddenKeys || slices.Contains(t.Key, i) {
			continue
		}
		hidden, err := t.Hides(cfg, i)
		if err != nil {
			return err
		}
		if !hidden {
			continue
		}
		t.RowKey = nil
		if t.KeyUnique && !slices.ContainsFunc(t.Key, func(k int) bool { return !t.Columns[k].NotNull }) {
			t.RowKey = t.Key
		}
		break
	}
	return nil
}

// Hides reports whether the user has excluded, masked or truncated a column. A pattern that truncates all columns
// is not taken to hide integers.
func (t *Table) Hides(cfg *config.Source, index int) (bool, error) {
	column := &t.Columns[index]
	hidden, err := cfg.Hides(t.Schema, t.Name, column.Name)
	if hidden || err != nil || column.HiddenAs == "" {
		return hidden, err
	}
	integer := slices.Contains([]string{"int2", "int4", "int8"}, column.Type.Name)
	return !integer || column.HiddenAs != t.String()+"."+column.Name, nil
}

// relativesQuery names, for each table, those that it is a partition of or inherits from, and its own partitions.
// It takes no lock on them, as pg_partition_tree would.
const relativesQuery = `
	SELECT ARRAY(
		WITH RECURSIVE
			above (oid) AS (SELECT t.oid UNION SELECT inhparent FROM pg_inherits JOIN above ON inhrelid = above.oid),
			below (oid) AS (SELECT t.oid UNION SELECT inhrelid FROM pg_inherits JOIN below ON inhparent = below.oid
				JOIN pg_class ON pg_class.oid = inhrelid WHERE relispartition)
		SELECT nspname || '.' || relname
		FROM (TABLE above UNION TABLE below) related JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace
		WHERE c.oid <> t.oid ORDER BY 1)
	FROM unnest($1::oid[]) WITH ORDINALITY t (oid, place) ORDER BY place`

// findHidden sets HiddenAs. The rows of a partition are also those of its root, so a rule for either hides the column
// under whichever name the rows are published.
func (c *Catalog) findHidden(ctx context.Context, conn *pgx.Conn, tables ...*Table) error {
	if !c.cfg.HidesColumns() {
		return nil
	}
	oids := make([]uint32, len(tables))
	for i, table := range tables {
		oids[i] = table.OID
	}
	rows, _ := conn.Query(ctx, relativesQuery, oids) // CollectRows returns the error.
	relatives, err := pgx.CollectRows(rows, pgx.RowTo[[]string])
	if err != nil {
		return fmt.Errorf("looking for the partitions and parents of tables: %w", err)
	}
	for i, table := range tables {
		for place := range table.Columns {
			column := &table.Columns[place]
			names := []string{table.String() + "." + column.Name}
			for _, relative := range relatives[i] {
				names = append(names, relative+"."+column.Name)
			}
			if column.HiddenAs, err = c.cfg.HiddenName(names...); err != nil {
				return err
			}
		}
	}
	return nil
}
