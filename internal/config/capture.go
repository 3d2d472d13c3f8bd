package config

import "strings"

// Capture selects what is published. Its zero value captures all but the system's tables.
type Capture struct {
	Schemas, Tables, Columns, Messages Filter
	// Builtin is set under table.ignore.builtin=false.
	Builtin bool
	// SignalSchema and SignalTable name the signal table, if there is one.
	SignalSchema, SignalTable string
}

// Table reports whether a table is captured. The signal table always is.
func (c *Capture) Table(schema, table string) (bool, error) {
	if c.isSignal(schema, table) {
		return true, nil
	}
	if !c.Builtin && isBuiltin(schema, table) {
		return false, nil
	}
	if ok, err := c.Schemas.Allows(schema); !ok {
		return false, err
	}
	return c.Tables.Allows(schema + "." + table)
}

// Rank is the place in table.include.list of the first pattern that matches a table, or the length of that
// list if none does. Snapshots take tables by rank, and then by name.
func (c *Capture) Rank(schema, table string) (int, error) {
	i, err := c.Tables.Include.Index(schema + "." + table)
	if i < 0 {
		i = len(c.Tables.Include)
	}
	return i, err
}

// Column reports whether a column is in the row images. Those of the signal table always are.
func (c *Capture) Column(schema, table, column string) (bool, error) {
	if c.isSignal(schema, table) {
		return true, nil
	}
	return c.Columns.Allows(schema + "." + table + "." + column)
}

// Message reports whether logical decoding messages with this prefix are captured.
func (c *Capture) Message(prefix string) (bool, error) { return c.Messages.Allows(prefix) }

func (c *Capture) isSignal(schema, table string) bool {
	return schema == c.SignalSchema && table == c.SignalTable
}

func isBuiltin(schema, table string) bool {
	return schema == "pg_catalog" || schema == "information_schema" || strings.HasPrefix(schema, "pg_temp") ||
		table == "spatial_ref_sys"
}
