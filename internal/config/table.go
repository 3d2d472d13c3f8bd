package config

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// property is one row of the table, from which files are checked and docs/properties.md is written.
type property struct {
	// name may hold wildcards, such as <table>, each of which stands for any text.
	name string
	def  string
	// values are the choices of a supported property, or the harmless values of a refused one.
	values  []string
	secret  bool
	support support
	// doc says what a supported property does, and otherwise why it is not supported and what to do.
	doc string
}

type support int

const (
	isSupported support = iota
	// isIgnored is for what cannot change the output. It costs a mention in the log.
	isIgnored
	// isRefused is for what could change the output.
	isRefused
)

func ignored(name, why string) property { return property{name: name, support: isIgnored, doc: why} }

// refused makes a row that is an error, unless its value is empty or one of the harmless ones.
func refused(name, why string, harmless ...string) property {
	return property{name: name, support: isRefused, doc: why, values: harmless}
}

// allIgnored makes a row for each name in a list that is separated by white space.
func allIgnored(why, names string) []property {
	var rows []property
	for name := range strings.FieldsSeq(names) {
		rows = append(rows, ignored(name, why))
	}
	return rows
}

// section is the rows under one heading of the manual.
type section struct {
	title, intro string
	rows         []property
}

// table is the properties that one kind of connector knows, by their whole names.
type table struct {
	exact map[string]*property
	// wild holds the rows with wildcards.
	wild []mounted
}

type mounted struct {
	name string
	row  *property
}

// mount adds sections under each prefix. Of two rows with one name, the first stays.
func (t *table) mount(sections []section, prefixes ...string) *table {
	if t.exact == nil {
		t.exact = map[string]*property{}
	}
	for _, prefix := range prefixes {
		for _, s := range sections {
			for i := range s.rows {
				row := &s.rows[i]
				if name := prefix + row.name; strings.Contains(name, "<") {
					t.wild = append(t.wild, mounted{name, row})
				} else if t.exact[name] == nil {
					t.exact[name] = row
				}
			}
		}
	}
	return t
}

// find returns the row that says most about a key, or nil.
func (t *table) find(key string) *property {
	if row := t.exact[key]; row != nil {
		return row
	}
	var best *property
	least := len(key) + 1
	for _, m := range t.wild {
		if parts, ok := capture(m.name, key); ok {
			if open := len(strings.Join(parts, "")); open < least {
				best, least = m.row, open
			}
		}
	}
	return best
}

// capture matches a key against a name, and returns what stands for each wildcard.
func capture(name, key string) ([]string, bool) {
	literal, rest, wild := strings.Cut(name, "<")
	if !wild {
		return nil, name == key
	}
	key, ok := strings.CutPrefix(key, literal)
	if !ok {
		return nil, false
	}
	_, rest, _ = strings.Cut(rest, ">")
	for end := 1; end <= len(key); end++ {
		if others, ok := capture(rest, key[end:]); ok {
			return append([]string{key[:end]}, others...), true
		}
	}
	return nil, false
}

// nearest returns the known name that takes the fewest edits to reach, and how many. It returns "" if all take more than most.
func (t *table) nearest(key string, most int) (best string, distance int) {
	key = strings.ToLower(strings.ReplaceAll(key, "_", "."))
	distance = most + 1
	try := func(name string) {
		if max(len(name)-len(key), len(key)-len(name)) > min(distance, most) {
			return
		}
		if d := levenshtein.ComputeDistance(key, strings.ToLower(name)); d < distance || (d == distance && name < best) {
			best, distance = name, d
		}
	}
	for name := range t.exact {
		try(name)
	}
	for _, m := range t.wild {
		if m.row.support == isSupported {
			try(m.name)
		}
	}
	return best, distance
}
