package catalog

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/jackc/pgx/v5"
)

// maxStored keeps a table's record in the offsets topic well within the size that Kafka allows by default.
const maxStored = 256 << 10

// stored is what a Relation message does not say of a table, and the catalog may no longer say when a backlog is read.
// It is the format of a table's definition in the offsets topic.
type stored struct {
	OID     uint32         `json:"oid"`
	Columns []storedColumn `json:"columns"`
	Indexes []Index        `json:"indexes,omitempty"`
	// Types has the types of the columns that are not built in.
	Types []storedType `json:"types,omitempty"`
}

type storedColumn struct {
	Name    string `json:"name"`
	TypeOID uint32 `json:"type"`
	NotNull bool   `json:"notNull,omitempty"`
	// Default is kept only for the record key, whose bytes depend on it. Another column's may be hidden.
	Default string `json:"default,omitempty"`
}

type storedType struct {
	OID  uint32 `json:"oid"`
	Mod  int32  `json:"mod"`
	Type *Type  `json:"type"`
}

// Definition returns what [Catalog.Streamed] needs to know later of a table as it is described here.
func (c *Catalog) Definition(table *Table) (json.RawMessage, error) {
	s := stored{OID: table.OID, Indexes: table.Indexes}
	for i, column := range table.Columns {
		inKey := slices.Contains(table.Key, i)
		s.Columns = append(s.Columns, storedColumn{Name: column.Name, TypeOID: column.TypeOID, NotNull: column.NotNull})
		if inKey {
			s.Columns[i].Default = column.Default
		}
		hidden, err := table.Hides(c.cfg, i) // The labels of a hidden enum must not be stored.
		if err != nil {
			return nil, err
		}
		known := s.findType(typeID{column.TypeOID, column.TypeMod}) != nil
		if (!hidden || inKey) && !known && column.TypeOID >= firstUserOID && column.Type != droppedType {
			s.Types = append(s.Types, storedType{column.TypeOID, column.TypeMod, column.Type})
		}
	}
	text, err := json.Marshal(s)
	if len(text) > maxStored {
		s.Types = nil
		return json.Marshal(s)
	}
	return text, err
}

// Definitions returns the [Catalog.Definition] that each table has now.
// It gives nil for a table that is gone, or whose key cannot be chosen.
func (c *Catalog) Definitions(ctx context.Context, conn *pgx.Conn, oids []uint32) ([]json.RawMessage, error) {
	described, err := c.describeAll(ctx, conn, oids, false)
	if err != nil {
		return nil, err
	}
	definitions := make([]json.RawMessage, len(oids))
	for i, d := range described {
		if d.Err != nil {
			continue
		}
		if definitions[i], err = c.Definition(d.Table); err != nil {
			return nil, err
		}
	}
	return definitions, nil
}

// readStored returns nil unless text is a definition of the table with this OID.
func readStored(text json.RawMessage, oid uint32) *stored {
	var s stored
	if json.Unmarshal(text, &s) != nil || s.OID != oid {
		return nil
	}
	return &s
}

func (s *stored) findType(id typeID) *Type {
	if s == nil {
		return nil
	}
	for _, t := range s.Types {
		if (typeID{t.OID, t.Mod}) == id {
			return t.Type
		}
	}
	return nil
}

// definition numbers the attributes by their places.
func (s *stored) definition() *definition {
	d := &definition{}
	if s == nil {
		return d
	}
	for i, c := range s.Columns {
		d.attributes = append(d.attributes,
			attribute{Number: int16(i + 1), Name: c.Name, TypeOID: c.TypeOID, NotNull: c.NotNull, Default: c.Default})
	}
	for _, i := range s.Indexes {
		numbered := index{Primary: i.Primary, Partial: i.Partial, Deferrable: i.Deferrable, Since: i.Since}
		for _, place := range i.Columns {
			numbered.Columns = append(numbered.Columns, int16(place+1))
		}
		d.indexes = append(d.indexes, numbered)
	}
	return d
}
