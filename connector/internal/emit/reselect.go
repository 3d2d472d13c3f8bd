package emit

import (
	"fmt"
	"log/slog"
	"slices"

	"github.com/walpost/walpost/connector/internal/tuple"
)

// reselection is what the reselect post-processors ask of one table.
type reselection struct {
	// unchanged and null list the columns that are read when their cell is of that kind.
	unchanged, null      []int
	byEventKey, mustFind bool
}

func (e *Emitter) planReselection(t *Table) error {
	if len(t.Key) == 0 || t.plan.Shape.Signal {
		return nil
	}
	for _, rule := range e.cfg.Reselects {
		for c, column := range t.Columns {
			selected, err := rule.Columns.Allows(t.name + ":" + column.Name)
			if err != nil {
				return err
			} else if !selected || !t.plan.Carries(c) {
				continue
			}
			r := &t.reselection
			if rule.Unavailable {
				r.unchanged = append(r.unchanged, c)
			}
			if rule.Nulls {
				r.null = append(r.null, c)
			}
			r.byEventKey, r.mustFind = r.byEventKey || rule.ByEventKey, r.mustFind || rule.MustFind
		}
	}
	return nil
}

// Reselects adds to columns those of a new row that a reselect post-processor wants read from the table.
func (t *Table) Reselects(columns []int, row tuple.Row) []int {
	add := func(candidates []int, kind tuple.Kind) {
		for _, c := range candidates {
			if c < len(row) && row[c].Kind == kind && !slices.Contains(columns, c) {
				columns = append(columns, c)
			}
		}
	}
	if len(t.RowKey) > 0 || t.reselection.byEventKey {
		add(t.reselection.unchanged, tuple.Unchanged)
		add(t.reselection.null, tuple.Null)
	}
	return columns
}

// ForReading returns the table with a RowKey to find its rows by, which reselect.use.event.key may have to supply.
func (t *Table) ForReading() *Table {
	if len(t.RowKey) > 0 {
		return t
	}
	table, source := *t, *t.Table
	table.Table, source.RowKey = &source, source.Key
	return &table
}

// RowGone applies reselect.error.handling.mode to a row that could not be read.
func (e *Emitter) RowGone(t *Table, row tuple.Row) error {
	switch {
	case t.Reselects(nil, row) == nil:
	case t.reselection.mustFind:
		return fmt.Errorf("cannot reselect %s, which is gone by now, and reselect.error.handling.mode is fail. "+
			"Set that to warn, and start again: the change then goes out as it was logged", t.describe(row))
	default:
		e.complain(t, row, slog.LevelWarn, "a row to reselect is gone, so its change goes out as it was logged")
	}
	return nil
}
