package catalog

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/postgres"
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
	// sentTypes holds the names that Type messages gave.
	sentTypes map[uint32]typeName
}

// New returns a catalog for the tables that cfg captures.
func New(cfg *config.Source) *Catalog {
	return &Catalog{
		cfg: cfg, definitions: map[uint32]*definition{}, types: map[typeID]*Type{}, sentTypes: map[uint32]typeName{},
	}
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
	return c.describeAll(ctx, conn, oids, true)
}

func (c *Catalog) describeAll(ctx context.Context, conn *pgx.Conn, oids []uint32, withFilter bool) ([]Description, error) {
	definitions, err := readDefinitions(ctx, conn, oids, c.cfg, withFilter)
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
		all[i].Table.RawText = postgres.RawText(conn.PgConn())
		tables = append(tables, all[i].Table)
	}
	if err := c.resolveTypes(ctx, conn, tables...); err != nil {
		return nil, fmt.Errorf("reading the types of columns: %w", err)
	}
	if err := c.findHidden(ctx, conn, tables...); err != nil {
		return nil, err
	}
	for i, def := range definitions {
		if def == nil {
			continue
		}
		if err := c.setKeys(all[i].Table, def.keys(def.sent()), def.identity); err != nil {
			all[i] = Description{Err: err}
		}
	}
	return all, nil
}

func (c *Catalog) setKeys(table *Table, indexes []Index, identity byte) error {
	if err := table.chooseKeys(indexes, identity, c.cfg.Values.Keys); err != nil {
		return err
	}
	return table.avoidHiddenRowKey(c.cfg)
}

// remember keeps a definition that was just read, and returns it. For nil it returns the last one, if there is one.
func (c *Catalog) remember(oid uint32, def *definition) *definition {
	c.mu.Lock()
	defer c.mu.Unlock()
	if def != nil {
		c.definitions[oid] = def
	}
	return c.definitions[oid]
}
