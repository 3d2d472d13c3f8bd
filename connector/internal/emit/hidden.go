package emit

import (
	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/connector/internal/plan"
)

// keepHidden returns the table with every column hidden that a rule hid before a rename.
// It also remembers the columns that are hidden now.
func (e *Emitter) keepHidden(source *catalog.Table) (*catalog.Table, error) {
	if !e.cfg.HidesColumns() {
		return source, nil
	}
	table, err := plan.WithFormerNames(e.cfg, source, e.state.HiddenNames(source.OID))
	if err != nil {
		return nil, err
	}
	names := map[int16]string{}
	for i, column := range table.Columns {
		if column.HiddenAs != "" && column.Number != 0 {
			names[column.Number] = column.HiddenAs
		}
		id := "hidden " + table.String() + "." + column.Name
		if column.HiddenAs != source.Columns[i].HiddenAs && !e.warned[id] {
			e.warned[id] = true
			e.log.Warn("a column stays hidden by the rule for its former name; add its new name to that rule",
				"table", table.String(), "column", column.Name, "former", column.HiddenAs)
		}
	}
	e.state.NoteHidden(e.state.Table(table.Schema, table.Name), table.OID, names)
	return table, nil
}
