package plan

import (
	"slices"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/internal/config"
)

// WithFormerNames returns the table with its columns hidden also by the rules that select their former names,
// which are given by attnum. So a rename reveals nothing until the user takes the former name out of the rule.
func WithFormerNames(cfg *config.Source, table *catalog.Table, former map[int16][]string) (*catalog.Table, error) {
	result := table
	for i, column := range table.Columns {
		names := former[column.Number]
		if len(names) == 0 {
			continue
		}
		if column.HiddenAs != "" {
			names = append([]string{column.HiddenAs}, names...)
		}
		name, err := cfg.HiddenName(names...)
		if err != nil {
			return nil, err
		}
		if name == column.HiddenAs {
			continue
		}
		if result == table {
			result = new(*table)
			result.Columns = slices.Clone(table.Columns)
		}
		result.Columns[i].HiddenAs = name
	}
	return result, nil
}
