package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/config"
)

// ErrNoTable means that a table has been dropped.
var ErrNoTable = errors.New("the table no longer exists")

// Catalog reads table descriptions, each in one round trip, or two if it meets a new or user-defined type.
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
		FullIdentity: relation.ReplicaIdentity == identityFull,
	}
	def, err := c.define(ctx, conn, table.OID, false)
	if err != nil && !errors.Is(err, ErrNoTable) {
		return nil, fmt.Errorf("describing table %s: %w", table, err)
	}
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
	if err := c.complete(ctx, conn, table, def.keys(attributes), relation.ReplicaIdentity); err != nil {
		return nil, err
	}
	return table, nil
}

// Current describes a table as conn sees it, for reading its rows. It returns [ErrNoTable] if the table is gone.
func (c *Catalog) Current(ctx context.Context, conn *pgx.Conn, oid uint32) (*Table, error) {
	def, err := c.define(ctx, conn, oid, true)
	if err != nil {
		return nil, fmt.Errorf("describing the table with OID %d: %w", oid, err)
	}
	table := &Table{
		OID: oid, Schema: def.schema, Name: def.name,
		FullIdentity: def.identity == identityFull, Partitioned: def.partitioned, RowFilter: def.rowFilter,
	}
	attributes, identity := def.sent(), def.identityColumns()
	for _, a := range attributes {
		table.Columns = append(table.Columns, Column{
			Name: a.Name, TypeOID: a.TypeOID, TypeMod: a.TypeMod, NotNull: a.NotNull, Default: a.Default,
			Identity: table.FullIdentity || slices.Contains(identity, a.Number),
		})
	}
	if err := c.complete(ctx, conn, table, def.keys(attributes), def.identity); err != nil {
		return nil, err
	}
	return table, nil
}

// define reads a table's definition. With [ErrNoTable] it returns the last one read, or else an empty one.
func (c *Catalog) define(ctx context.Context, conn *pgx.Conn, oid uint32, withFilter bool) (*definition, error) {
	def, err := readDefinition(ctx, conn, oid, c.cfg, withFilter)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		c.definitions[oid] = def
	} else if def = c.definitions[oid]; def == nil {
		def = &definition{}
	}
	return def, err
}

// complete gives a table its types and keys.
func (c *Catalog) complete(ctx context.Context, conn *pgx.Conn, table *Table, keys []key, identity byte) error {
	if err := c.resolveTypes(ctx, conn, table.Columns); err != nil {
		return fmt.Errorf("reading the column types of table %s: %w", table, err)
	}
	return table.chooseKeys(keys, identity, c.cfg.Values.Keys)
}
