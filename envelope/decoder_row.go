package envelope

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// maxColumns is PostgreSQL's own limit, with room for what transforms add.
const maxColumns = 2000

// fields is the names in a row image. Nearly every image has those of the one before.
type fields struct {
	// leads holds what stands before each value: `{"id":`, `,"name":`.
	leads   []string
	names   []string
	layouts map[layoutKey]*layout
	lastKey layoutKey
	last    *layout
}

// layoutKey is what describes the fields of a row.
type layoutKey struct {
	table  *Table
	schema *Schema
}

type rowMemory struct {
	last *fields
	all  map[string]*fields
}

// image is a row whose table is not known yet: the source block comes after the rows.
type image struct {
	fields *fields
	json   []byte
	cells  []cell
}

func (d *Decoder) image(s *scanner, m *rowMemory) image {
	if s.null() {
		return image{}
	}
	if f, start := m.last, s.at; f != nil {
		cells := d.newCells(len(f.leads))
		if f.scan(s, cells) {
			return image{f, s.json, cells}
		}
		if s.err != nil {
			return image{}
		}
		s.at = start
	}
	return newImage(s, m)
}

func (d *Decoder) newCells(n int) []cell { return cutFrom(&d.cells, n) }

// cutFrom takes n elements off a slab, and replaces a slab that is used up.
func cutFrom[T any](slab *[]T, n int) []T {
	if len(*slab) < n {
		*slab = make([]T, max(n, 4096))
	}
	taken := (*slab)[:n:n]
	*slab = (*slab)[n:]
	return taken
}

// scan reads an object that has exactly these fields, written compactly, and reports whether this is one.
func (f *fields) scan(s *scanner, cells []cell) bool {
	for i, lead := range f.leads {
		if !s.takeText(lead) {
			return false
		}
		s.peek()
		cells[i].field.start = uint32(s.at)
		s.skip(0)
		cells[i].field.end = uint32(s.at)
	}
	return len(f.leads) > 0 && s.take('}')
}

func newImage(s *scanner, m *rowMemory) image {
	var leads, names []string
	var cells []cell
	opening := "{"
	for more := s.open('{', '}'); more; more = s.next('}') {
		escaped := s.name()
		name, err := appendUnescaped(nil, escaped)
		if err != nil || len(cells) == maxColumns {
			s.fail(fmt.Sprintf("the names of at most %d columns", maxColumns))
		}
		length := len(s.value())
		cells = append(cells, cell{field: span{uint32(s.at - length), uint32(s.at)}})
		leads, names, opening = append(leads, opening+`"`+string(escaped)+`":`), append(names, string(name)), ","
	}
	if s.err != nil {
		return image{}
	}
	key := strings.Join(leads, "")
	if m.last = m.all[key]; m.last == nil {
		m.last = &fields{leads: leads, names: names, layouts: map[layoutKey]*layout{}}
		remember(&m.all, key, m.last)
	}
	return image{m.last, s.json, cells}
}

func (i image) row(table *Table, schema *Schema) Row {
	f, key := i.fields, layoutKey{table, schema}
	if f == nil {
		return Row{}
	}
	if f.last == nil || f.lastKey != key {
		if f.lastKey, f.last = key, f.layouts[key]; f.last == nil {
			if len(f.layouts) >= maxRemembered {
				clear(f.layouts)
			}
			f.last = newLayout(f.names, table, schema)
			f.layouts[key] = f.last
		}
	}
	return Row{layout: f.last, json: i.json, cells: i.cells}
}

func newLayout(names []string, table *Table, schema *Schema) *layout {
	l := &layout{index: make(map[string]int, len(names))}
	for _, name := range names {
		column := Column{Name: name}
		if table != nil {
			column = columnOfField(table.Columns, name)
		}
		// The record's own schema is the surer one, unless its converter has left the logical types out.
		if own := schema.field(name); own != nil && (column.Schema == nil || own.Name != "" && own.Type != Struct || own.Type != column.Schema.Type) {
			column.Schema = own
		}
		l.add(column)
	}
	return l
}

func (l *layout) add(column Column) {
	l.index[column.Name] = len(l.columns)
	l.columns, l.text = append(l.columns, column), append(l.text, column.TextDecoder())
}

// columnOfField returns a column with only a name if none of the columns is the field.
func columnOfField(columns []Column, field string) Column {
	if i := slices.IndexFunc(columns, func(c Column) bool { return cmp.Or(c.Field, c.Name) == field }); i >= 0 {
		return columns[i]
	}
	return Column{Name: field}
}
