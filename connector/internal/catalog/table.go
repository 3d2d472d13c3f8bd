// Package catalog describes captured tables: their columns, types, defaults and keys.
package catalog

import (
	"context"
	"errors"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/config"
)

// Table is a table with exactly the columns that pgoutput sends for it, in that order. It does not change once made.
type Table struct {
	OID          uint32
	Schema, Name string
	Columns      []Column
	// Key holds the indexes in Columns of the record key, in key order. It is empty for a table without one.
	Key []int
	// RowKey holds the indexes of NOT NULL columns that are unique together and that the stream sends with every
	// change: the primary key as a rule. It is what finds a row again, whatever message.key.columns says,
	// and is empty if there is none.
	RowKey []int
	// FullIdentity is set under REPLICA IDENTITY FULL.
	FullIdentity bool
	// Partitioned is set for a root whose partitions are published under its name.
	Partitioned bool
	// RowFilter is the publication's WHERE condition for the table, if it has one.
	RowFilter string
}

// String returns schema.table, unquoted.
func (t *Table) String() string { return t.Schema + "." + t.Name }

// Column is a column of a [Table].
type Column struct {
	Name    string
	TypeOID uint32
	TypeMod int32
	NotNull bool
	// Identity is set if the column is part of the replica identity, and so has a value in every old row.
	Identity bool
}

// Catalog reads table descriptions. It is safe for concurrent use.
type Catalog struct{ cfg *config.Source }

// New returns a catalog for the tables that cfg captures.
func New(cfg *config.Source) *Catalog { return &Catalog{cfg: cfg} }

// Streamed describes the table of a Relation message. Names and types come from the message, since the table may have
// changed or gone since; the catalog adds only what the message lacks.
func (c *Catalog) Streamed(ctx context.Context, conn *pgx.Conn, relation *pglogrepl.RelationMessage) (*Table, error) {
	return nil, errors.ErrUnsupported
}

// Current describes a table as conn sees it, for reading its rows. It returns [ErrNoTable] if the table is gone.
func (c *Catalog) Current(ctx context.Context, conn *pgx.Conn, oid uint32) (*Table, error) {
	return nil, errors.ErrUnsupported
}

// ErrNoTable means that a table has been dropped.
var ErrNoTable = errors.New("the table no longer exists")
