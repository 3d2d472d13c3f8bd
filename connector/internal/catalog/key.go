package catalog

import (
	"fmt"
	"slices"

	"github.com/walpost/walpost/internal/config"
)

// Index is a unique index.
type Index struct {
	// Columns are places in the table's Columns.
	Columns    []int `json:"columns"`
	Primary    bool  `json:"primary,omitempty"`
	Partial    bool  `json:"partial,omitempty"`
	Deferrable bool  `json:"deferrable,omitempty"`
	// Since is the ID of the transaction that made the index or its constraint, or last altered it.
	Since uint32 `json:"since"`
}

// chooseKeys sets Indexes, Key, KeyUnique, KeyDeferred and RowKey.
func (t *Table) chooseKeys(keys []Index, identity byte, rules []config.KeyRule) error {
	logged := t.loggedKey(keys)
	switch {
	case logged != nil && (identity == identityDefault || len(keys) == 0 || !keys[0].Primary):
		// Under the default identity this is the primary key as it was when the change was made.
		t.Key = logged
	case len(keys) > 0:
		t.Key = keys[0].Columns
	}

	custom, err := t.customKey(rules)
	if custom != nil {
		t.Key = custom
	}
	t.Indexes = keys
	enforcing := t.keyIndex()
	t.KeyDeferred = enforcing != nil && enforcing.Deferrable

	keys = slices.DeleteFunc(slices.Clone(keys), func(k Index) bool {
		return k.Partial || slices.ContainsFunc(k.Columns, func(i int) bool { return !t.Columns[i].NotNull })
	})
	if t.RowKey = logged; logged != nil {
		keys = append(keys, Index{Columns: logged})
	} else if len(keys) > 0 {
		// Rows are restored after a collision of record keys, and not after one of another deferrable key.
		sound := slices.IndexFunc(keys, func(k Index) bool { return !k.Deferrable || slices.Equal(k.Columns, t.Key) })
		t.RowKey = keys[max(sound, 0)].Columns
	}
	t.KeyUnique = slices.ContainsFunc(keys, func(k Index) bool { return within(k.Columns, t.Key) })
	return err
}

// keyIndex returns the index that keeps rows from sharing a record key without NULLs, or nil.
// It prefers an index that is checked at once.
func (t *Table) keyIndex() *Index {
	var deferrable *Index
	for i := range t.Indexes {
		switch index := &t.Indexes[i]; {
		case index.Partial || !within(index.Columns, t.Key):
		case !index.Deferrable:
			return index
		case deferrable == nil:
			deferrable = index
		}
	}
	return deferrable
}

// loggedKey returns the columns of a replica identity that is an index, in that index's order if it still exists.
func (t *Table) loggedKey(keys []Index) []int {
	var columns []int
	for i, column := range t.Columns {
		if column.Identity && !t.FullIdentity {
			columns = append(columns, i)
		}
	}
	for _, k := range keys {
		if len(k.Columns) == len(columns) && within(columns, k.Columns) {
			return k.Columns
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
