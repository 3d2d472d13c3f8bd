package parity

import (
	"fmt"
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/stack"
)

// table is a file of testdata/tables. Each line is a column: its name and type, and then its values, all parted by
// bars. A value that starts with = is an SQL expression.
type table struct {
	name    string
	columns []column
}

type column struct {
	name, definition string
	values           []string // SQL
}

func readTable(t *testing.T, name string) table {
	t.Helper()
	result := table{name: name}
	for line := range strings.Lines(readFile(t, "testdata/tables/"+name+".txt")) {
		parts := strings.Split(strings.ReplaceAll(line, "||", "\x00"), "|")
		var c column
		c.name, c.definition, _ = strings.Cut(strings.ReplaceAll(parts[0], "\x00", "||"), " ")
		for _, value := range parts[1:] {
			sql, isExpression := strings.CutPrefix(strings.TrimSpace(value), "=")
			if !isExpression {
				sql = literal(sql)
			}
			c.values = append(c.values, sql)
		}
		result.columns = append(result.columns, c)
	}
	return result
}

func literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

func (t table) create() string {
	columns := []string{"id int PRIMARY KEY"}
	for _, c := range t.columns {
		columns = append(columns, `"`+c.name+`" `+c.definition)
	}
	return "CREATE TABLE " + t.name + " (" + strings.Join(columns, ", ") + ");"
}

// insert adds a row for each value of the longest column, and one more. A column that has run out gets NULL if it can.
func (t table) insert(firstID int) string {
	var rows []string
	for more := true; more; {
		row := []string{fmt.Sprint(firstID + len(rows))}
		more = false
		for _, c := range t.columns {
			switch {
			case len(rows) < len(c.values):
				row, more = append(row, c.values[len(rows)]), true
			case c.required():
				row = append(row, c.values[0])
			default:
				row = append(row, "NULL")
			}
		}
		rows = append(rows, "("+strings.Join(row, ", ")+")")
	}
	return "INSERT INTO " + t.name + " VALUES " + strings.Join(rows, ", ") + ";"
}

func (c column) required() bool {
	return strings.Contains(c.definition, "NOT NULL") || strings.Contains(c.definition, "IDENTITY") ||
		strings.Contains(c.definition, "serial") || strings.HasPrefix(c.definition, "needed")
}

// valuesScenario sends the tables' rows through the snapshot and through the stream, and then updates and deletes one.
func valuesScenario(name, setup string, properties stack.Properties, tables ...table) scenario {
	s := scenario{name: name, properties: properties, before: setup}
	for _, table := range tables {
		s.before += table.create() + table.insert(0)
		s.changes = append(s.changes, table.insert(1000),
			fmt.Sprintf("UPDATE %s SET id = id WHERE id = 0; DELETE FROM %[1]s WHERE id = 0", table.name))
	}
	return s
}
