package catalog

import (
	"slices"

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
	if hidden || err != nil || slices.Contains([]string{"int2", "int4", "int8"}, column.Type.Name) {
		return hidden, err
	}
	return cfg.Truncates(t.Schema, t.Name, column.Name)
}
