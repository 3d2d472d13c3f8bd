// Package catalog describes captured tables: their columns, types, defaults and keys.
package catalog

import "strings"

// Table is a table with exactly the columns that pgoutput sends for it, in that order. It does not change once made.
type Table struct {
	OID          uint32
	Schema, Name string
	Columns      []Column
	// Key holds the indexes in Columns of the record key, in key order. It is empty for a table without one.
	Key []int
	// KeyUnique is set if no two rows can share a record key. A key from message.key.columns, or from
	// a partial or nullable index, does not promise that.
	KeyUnique bool
	// KeyDeferred is set if the record key is unique only at the end of each transaction.
	KeyDeferred bool
	// RowKey holds the indexes of NOT NULL columns that are unique together and that the stream sends with every
	// change: the primary key as a rule. It is what finds a row again, whatever message.key.columns says,
	// and is empty if there is none.
	RowKey []int
	// Indexes are the unique indexes that lie wholly within Columns, the primary key first and the rest by name.
	Indexes []Index
	// FullIdentity is set under REPLICA IDENTITY FULL.
	FullIdentity bool
	// Partitioned is set for a root whose partitions are published under its name.
	Partitioned bool
	// RawText is set in a SQL_ASCII database, whose text need not be UTF-8.
	RawText bool
	// RowFilter is the publication's WHERE condition for the table, if it has one. The stream is filtered already,
	// so its description has none.
	RowFilter string
}

// String returns schema.table, unquoted.
func (t *Table) String() string { return t.Schema + "." + t.Name }

// Column is a column of a [Table].
type Column struct {
	Name string
	// Number is the column's attnum, or zero if the catalog no longer has the column.
	Number int16
	// HiddenAs is the schema.table.column by which a rule excludes, masks or truncates the column, if one does.
	// It may be the column's name in a partition's root, or a name that the column had earlier.
	HiddenAs string
	TypeOID  uint32
	TypeMod  int32
	NotNull  bool
	// Identity is set if the column is part of the replica identity, and so has a value in every old row.
	Identity bool
	Type     *Type
	// Default is the expression of the column's default as PostgreSQL prints it, or empty.
	Default string
	// Deterministic is nil for a column without a collation, and false if the collation holds different strings equal.
	Deterministic *bool
}

// DeclaredType is the name of the column's type as Debezium has it, which for an integer with a sequence is a serial.
func (c *Column) DeclaredType() string {
	serial := map[string]string{"int2": "smallserial", "int4": "serial", "int8": "bigserial"}[c.Type.Declared]
	if serial != "" && strings.Contains(c.Default, "nextval(") {
		return serial
	}
	return c.Type.Declared
}
