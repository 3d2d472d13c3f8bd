package session

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/connector/internal/query"
	"github.com/walpost/walpost/connector/internal/wal"
	"github.com/walpost/walpost/offsets"
)

// A Relation message gives only the names and type OIDs of columns, and the catalog has only today's keys and types.
// So the state stores each table's definition as of the offset, and a backlog is decoded by that.

const (
	// refreshEvery is how often the stored definitions of tables without changes are brought up to date,
	// and refreshChunk how many are read at a time.
	refreshEvery = 5 * time.Minute
	refreshChunk = 128
)

// definitions is the refresh of stored definitions.
type definitions struct {
	// due has the tables that the present round has yet to read, and nextRound is when the next round begins.
	due       []*offsets.Table
	nextRound time.Time
	// read has definitions that are stored once the stream reaches readAt.
	read   []readDefinition
	readAt offsets.LSN
}

type readDefinition struct {
	table    *offsets.Table
	old, new json.RawMessage
}

func (s *session) noteType(m *wal.Message) error {
	oid, schema, name, err := m.Type()
	if err == nil {
		s.catalog.NoteType(oid, schema, name)
	}
	return err
}

// describeTable gives a relation the table that its present change belongs to.
func (s *session) describeTable(ctx context.Context, r *relation) error {
	described, key := r.table == nil, &r.key
	if !described && key.phaseIn(&s.transaction, false) == key.phase {
		return nil
	}
	stored := s.state.Table(r.message.Namespace, r.message.RelationName)
	current, change, err := s.catalog.Streamed(ctx, s.conn, r.message, stored.Definition)
	if err != nil {
		return err
	}
	if change != nil && (key.change == nil || key.change.By != change.By) {
		key.phase = formerKey
		if key.until, err = query.Flushed(ctx, s.conn); err != nil {
			return err
		}
	}
	key.change = change
	key.phase = key.phaseIn(&s.transaction, described)
	if r.table, err = s.emitter.Table(ctx, key.choose(current, change)); err != nil {
		return err
	}
	if key.phase == formerKey && len(r.table.Key) == 0 && r.table.Topic.Compacted {
		key.phase = uncertainKey // The topic refuses records without a key, and the user may have added the key for that.
		if r.table, err = s.emitter.Table(ctx, current); err != nil {
			return err
		}
	}
	if key.phase == currentKey {
		key.change = nil
	}
	r.table.Describe = func(ctx context.Context) (*catalog.Table, error) {
		current, change, err := s.catalog.Streamed(ctx, s.conn, r.message, stored.Definition)
		return key.choose(current, change), err
	}
	if !s.fresh() || key.phase == uncertainKey {
		return nil
	}
	definition, err := s.catalog.Definition(r.table.Table)
	if err == nil {
		s.define(stored, definition)
	}
	return err
}

func (s *session) define(table *offsets.Table, definition json.RawMessage) {
	if definition != nil && !bytes.Equal(table.Definition, definition) {
		table.Definition = definition
		s.state.Touch(table)
	}
}

// defineNewTables stores a definition for each captured table that has none.
func (s *session) defineNewTables(ctx context.Context) error {
	tables := slices.DeleteFunc(slices.Clone(s.captured), func(t *offsets.Table) bool { return t.Definition != nil })
	read, err := s.readDefinitions(ctx, tables)
	for _, r := range read {
		s.define(r.table, r.new)
	}
	return err
}

// refreshDefinitions takes a step in bringing the definitions up to date.
// The stream does so only for tables with changes.
func (s *session) refreshDefinitions(ctx context.Context) (err error) {
	d := &s.definitions
	if s.state.Position.Commit < d.readAt {
		return nil
	}
	for _, r := range d.read {
		if bytes.Equal(r.table.Definition, r.old) { // Otherwise the stream has stored a newer definition.
			s.define(r.table, r.new)
		}
	}
	if len(d.due) == 0 && time.Now().After(d.nextRound) {
		d.due, d.nextRound = slices.Clone(s.captured), time.Now().Add(refreshEvery)
	}
	chunk := d.due[:min(len(d.due), refreshChunk)]
	d.due = d.due[len(chunk):]
	if d.read, err = s.readDefinitions(ctx, chunk); err != nil || len(d.read) == 0 {
		return err
	}
	d.readAt, err = query.Flushed(ctx, s.conn)
	return err
}

// readDefinitions returns the definitions that differ from the stored ones.
func (s *session) readDefinitions(ctx context.Context, tables []*offsets.Table) ([]readDefinition, error) {
	oids := make([]uint32, len(tables))
	for i, table := range tables {
		oids[i] = table.OID
	}
	found, err := s.catalog.Definitions(ctx, s.conn, oids)
	var read []readDefinition
	for i, definition := range found {
		if table := tables[i]; definition != nil && !bytes.Equal(table.Definition, definition) {
			read = append(read, readDefinition{table, table.Definition, definition})
		}
	}
	return read, err
}
