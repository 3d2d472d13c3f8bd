package catalog

import (
	"fmt"
	"slices"

	"github.com/walpost/walpost/internal/config"
)

// key is a unique index, as places in a table's Columns.
type key struct {
	columns          []int
	primary, partial bool
}

// chooseKeys sets Key, KeyUnique and RowKey.
func (t *Table) chooseKeys(keys []key, identity byte, rules []config.KeyRule) error {
	logged := t.loggedKey(keys)
	switch {
	case logged != nil && (identity == identityDefault || len(keys) == 0 || !keys[0].primary):
		// Under the default identity this is the primary key as it was when the change was made.
		t.Key = logged
	case len(keys) > 0:
		t.Key = keys[0].columns
	}

	keys = slices.DeleteFunc(keys, func(k key) bool {
		return k.partial || slices.ContainsFunc(k.columns, func(i int) bool { return !t.Columns[i].NotNull })
	})
	if t.RowKey = logged; logged != nil {
		keys = append(keys, key{columns: logged})
	} else if len(keys) > 0 {
		t.RowKey = keys[0].columns
	}

	custom, err := t.customKey(rules)
	if custom != nil {
		t.Key = custom
	}
	t.KeyUnique = slices.ContainsFunc(keys, func(k key) bool { return within(k.columns, t.Key) })
	return err
}

// loggedKey returns the columns of a replica identity that is an index, in that index's order if it still exists.
func (t *Table) loggedKey(keys []key) []int {
	var columns []int
	for i, column := range t.Columns {
		if column.Identity && !t.FullIdentity {
			columns = append(columns, i)
		}
	}
	for _, k := range keys {
		if len(k.columns) == len(columns) && within(columns, k.columns) {
			return k.columns
		}
	}
	return columns
}

// customKey applies message.key.columns. It returns nil if no entry is for this table.
func (t *Table) customKey(rules []config.KeyRule) ([]int, error) {
	var columns []int
	for _, rule := range rules {
		if ok, err := rule.Table(t.String()); err != nil {
			return nil, fmt.Errorf("message.key.columns: %w", err)
		} else if !ok {
			continue
		}
		for _, matches := range rule.Columns {
			for i, column := range t.Columns {
				if ok, err := matches(column.Name); err != nil {
					return nil, fmt.Errorf("message.key.columns: %w", err)
				} else if ok && !slices.Contains(columns, i) {
					columns = append(columns, i)
				}
			}
		}
	}
	return columns, nil
}

func within(part, whole []int) bool {
	return !slices.ContainsFunc(part, func(i int) bool { return !slices.Contains(whole, i) })
}

// CheckKey returns an error if PostgreSQL logs the table's deletes without a column of the record key.
// A table without a replica identity passes, since it can have no published deletes.
func (t *Table) CheckKey() error {
	if !slices.ContainsFunc(t.Columns, func(c Column) bool { return c.Identity }) {
		return nil
	}
	for _, i := range t.Key {
		if column := t.Columns[i]; !column.Identity {
			return fmt.Errorf("column %q is in the record key of table %s but not in its replica identity, so a delete "+
				"cannot name its key: give the table REPLICA IDENTITY FULL, or list only columns of the identity "+
				"in message.key.columns", column.Name, t)
		}
	}
	return nil
}
