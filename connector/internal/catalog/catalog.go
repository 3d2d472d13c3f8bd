package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/config"
)

// ErrNoTable means that a table has been dropped.
var ErrNoTable = errors.New("the table no longer exists")

// Catalog reads table descriptions in one round trip, or two if it meets a new or user-defined type.
// It is safe for concurrent use.
type Catalog struct {
	cfg *config.Source

	// The stream may lag behind a DROP, so what was last read is kept.
	mu          sync.Mutex
	definitions map[uint32]*definition
	types       map[typeID]*Type
}

// New returns a catalog for the tables that cfg captures.
func New(cfg *config.Source) *Catalog {
	return &Catalog{cfg: cfg, definitions: map[uint32]*definition{}, types: map[typeID]*Type{}}
}

// Streamed describes the table of a Relation message. Names and types come from the message, since the table may have
// changed or gone since; the catalog adds only what the message lacks.
func (c *Catalog) Streamed(ctx context.Context, conn *pgx.Conn, relation *pglogrepl.RelationMessage) (*Table, error) {
	table := &Table{
		OID: relation.RelationID, Schema: relation.Namespace, Name: relation.RelationName,
		FullIdentity: relation.ReplicaIdentity == identityFull, Columns: make([]Column, 0, len(relation.Columns)),
	}
	read, err := readDefinitions(ctx, conn, []uint32{table.OID}, c.cfg, false)
	if err != nil {
		return nil, fmt.Errorf("describing table %s: %w", table, err)
	}
	def := c.remember(table.OID, read[0])
	table.Partitioned = def.partitioned
	attributes := def.match(relation.Columns)
	for i, sent := range relation.Columns {
		column := Column{Name: sent.Name, TypeOID: sent.DataType, TypeMod: sent.TypeModifier, Identity: sent.Flags&1 != 0}
		column.NotNull = attributes[i].NotNull || column.Identity && !table.FullIdentity
		if attributes[i].TypeOID == column.TypeOID {
			column.Default = attributes[i].Default
		}
		table.Columns = append(table.Columns, column)
	}
	if err := c.resolveTypes(ctx, conn, table); err != nil {
		return nil, fmt.Errorf("reading the column types of table %s: %w", table, err)
	}
	if err := table.chooseKeys(def.keys(attributes), relation.ReplicaIdentity, c.cfg.Values.Keys); err != nil {
		return nil, err
	}
	return table, table.avoidHiddenRowKey(c.cfg)
}

// Current describes a table as conn sees it, for reading its rows. It returns [ErrNoTable] if the table is gone.
func (c *Catalog) Current(ctx context.Context, conn *pgx.Conn, oid uint32) (*Table, error) {
	all, err := c.CurrentAll(ctx, conn, []uint32{oid})
	if err != nil {
		return nil, err
	}
	return all[0].Table, all[0].Err
}

// Description is a table, or why there is none.
type Description struct {
	Table *Table
	Err   error
}

// CurrentAll is [Catalog.Current] for each of many tables, in few round trips.
func (c *Catalog) CurrentAll(ctx context.Context, conn *pgx.Conn, oids []uint32) ([]Description, error) {
	definitions, err := readDefinitions(ctx, conn, oids, c.cfg, true)
	if err != nil {
		return nil, fmt.Errorf("describing tables: %w", err)
	}
	all := make([]Description, len(oids))
	var tables []*Table
	for i, def := range definitions {
		if def == nil {
			all[i].Err = fmt.Errorf("describing the table with OID %d: %w", oids[i], ErrNoTable)
			continue
		}
		all[i].Table = c.remember(oids[i], def).table(oids[i])
		tables = append(tables, all[i].Table)
	}
	if err := c.resolveTypes(ctx, conn, tables...); err != nil {
		return nil, fmt.Errorf("reading the types of columns: %w", err)
	}
	for i, def := range definitions {
		if def == nil {
			continue
		}
		table := all[i].Table
		err := table.chooseKeys(def.keys(def.sent()), def.identity, c.cfg.Values.Keys)
		if err == nil {
			err = table.avoidHiddenRowKey(c.cfg)
		}
		if err != nil {
			all[i] = Description{Err: err}
		}
	}
	return all, nil
}

// remember keeps a definition that was just read, and returns it. For nil it returns the last one, or else an empty one.
func (c *Catalog) remember(oid uint32, def *definition) *definition {
	c.mu.Lock()
	defer c.mu.Unlock()
	if def != nil {
		c.definitions[oid] = def
	}
	return cmp.Or(c.definitions[oid], &definition{})
}
