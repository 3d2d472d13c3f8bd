package pgsink

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/postgres"
)

// sourceColumn is a column of an event, as the target should have it.
type sourceColumn struct {
	// name is its name on the target. declared is its type at the source and storable that for the target;
	// both are empty if the topic does not say.
	name, declared, storable string
}

// lineage is what the books remember of a table's source columns, by name. It tells a column that the source
// has dropped from one that the user added, and an event from before a change from one after it.
type lineage map[string]*columnLineage

type columnLineage struct {
	// Since is the lowest version seen with the column, and Until the lowest later one seen without it.
	Since envelope.Version  `json:"since"`
	Until *envelope.Version `json:"until,omitempty"`
	// Declared and Storable are its types from version Typed on.
	Declared string           `json:"declared,omitempty"`
	Storable string           `json:"storable,omitempty"`
	Typed    envelope.Version `json:"typed"`
	// Number is its attnum on the target, by which it is followed through a rename there.
	Number int `json:"number,omitempty"`
}

// evolution is what stands between a target and rows of some shape.
type evolution struct {
	// alter has the clauses of ALTER TABLE that lose nothing.
	alter []string
	// problem is a change that only the user can follow, and sql a way to.
	problem, sql string
	// expires is the version above which this shape would be such a problem.
	expires envelope.Version
}

// evolve compares a whole row with its target, and updates l. History keeps the columns that its source has lost.
func (l lineage) evolve(target string, r *relation, columns []sourceColumn, version envelope.Version, history bool) evolution {
	var e evolution
	var added []sourceColumn
	for _, c := range columns {
		known := l[c.name]
		if known != nil && known.Until != nil && version.Compare(*known.Until) > 0 {
			known = nil // It was dropped, and this is a new column of the same name.
		}
		have := r.column(c.name)
		if known == nil {
			if have == nil {
				added = append(added, c)
				continue
			}
			known = &columnLineage{Since: version, Declared: c.declared, Storable: c.storable, Typed: version}
			l[c.name] = known
		}
		if version.Compare(known.Since) < 0 {
			known.Since = version
		}
		if have != nil {
			known.Number = have.Number
			e.retype(target, have, known, c, version)
		}
	}
	if gone := l.gone(r, columns, version, &e); len(gone) > 0 && !history {
		e.drop(target, gone, added)
	}
	for _, c := range added {
		if c.storable == "" && e.problem == "" {
			e.problem = fmt.Sprintf("the source has a new column %s, and the topic does not say of what type", c.name)
			e.sql = fmt.Sprintf("ALTER TABLE %s ADD COLUMN %s <its type at the source>;", target, postgres.Identifier(c.name))
		}
		e.alter = append(e.alter, "ADD COLUMN "+postgres.Identifier(c.name)+" "+c.storable)
	}
	return e
}

func (e *evolution) retype(target string, have *relationColumn, known *columnLineage, c sourceColumn, version envelope.Version) {
	if c.declared == "" || c.declared == known.Declared || version.Compare(known.Typed) < 0 {
		return
	}
	clause := "ALTER COLUMN " + postgres.Identifier(c.name) + " TYPE " + c.storable
	switch {
	case have.Type != known.Storable: // The type is the user's own choice.
	case holds(have.Type, c.storable):
	case holds(c.storable, have.Type):
		e.alter = append(e.alter, clause)
		return // It is noted once the target has it.
	default:
		e.problem = fmt.Sprintf("the source has changed column %s from %s to %s", c.name, known.Declared, c.declared)
		e.sql = fmt.Sprintf("ALTER TABLE %s %s USING %s::%s;", target, clause, postgres.Identifier(c.name), c.storable)
		return
	}
	known.Declared, known.Storable, known.Typed = c.declared, c.storable, version
}

// gone returns the columns that the source had before this version, and that now only the target has.
func (l lineage) gone(r *relation, columns []sourceColumn, version envelope.Version, e *evolution) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(l)) {
		known, have := l[name], r.column(name)
		if slices.ContainsFunc(columns, func(c sourceColumn) bool { return c.name == name }) || have != nil && have.Generated {
			continue
		}
		if version.Compare(known.Since) <= 0 {
			if have != nil && (e.expires == envelope.Version{} || known.Since.Compare(e.expires) < 0) {
				e.expires = known.Since
			}
			continue
		}
		if known.Until == nil || version.Compare(*known.Until) < 0 {
			known.Until = &version
		}
		if have != nil {
			names = append(names, name)
		}
	}
	return names
}

// drop describes the loss of columns. The log does not tell a rename from a drop and an add.
func (e *evolution) drop(target string, gone []string, added []sourceColumn) {
	e.problem, e.sql = "the source no longer has column "+strings.Join(gone, ", "), ""
	for _, name := range gone {
		e.sql += fmt.Sprintf("ALTER TABLE %s DROP COLUMN %s; ", target, postgres.Identifier(name))
	}
	if e.sql = strings.TrimSpace(e.sql); len(added) > 0 {
		e.problem += ", and has a new column " + added[0].name
		e.sql = fmt.Sprintf("if it was renamed, ALTER TABLE %s RENAME COLUMN %s TO %s; otherwise %s", target, postgres.Identifier(gone[0]), postgres.Identifier(added[0].name), e.sql)
	}
}

// home returns the target's column for one of the source's, or nil if the user has dropped it.
func (l lineage) home(r *relation, name string, columns []sourceColumn) *relationColumn {
	if have := r.column(name); have != nil || l[name] == nil {
		return have
	}
	return r.find(func(c relationColumn) bool {
		return c.Number == l[name].Number && !strings.HasPrefix(c.Name, "__") &&
			!slices.ContainsFunc(columns, func(other sourceColumn) bool { return other.name == c.Name })
	})
}
