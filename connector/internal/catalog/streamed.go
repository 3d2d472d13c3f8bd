package catalog

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/postgres"
)

// KeyChange says that a table's record key is not the one that was stored, or has been dropped and made again.
// A Relation message does not say on which side of such a change it lies, unless the key is the replica identity.
type KeyChange struct {
	// Former is the table with the stored key.
	Former *Table
	// By is the ID of the transaction that made today's key, or zero if there is no key today.
	By uint32
	// Ahead is set if the Relation message lacks a column of today's key, and so lies before the change.
	Ahead bool
	// Narrowed is set if the former key still tells rows apart, or was no key.
	Narrowed bool
	// Rebuilt is set if both keys have the same columns.
	Rebuilt bool
}

// Streamed describes the table of a Relation message. Names and types come from the message, since the table may have
// changed or gone since. The catalog adds what the message lacks, and then definition, an earlier [Catalog.Definition]
// that may be nil, adds what the catalog has lost. The table has today's key.
func (c *Catalog) Streamed(ctx context.Context, conn *pgx.Conn, relation *pglogrepl.RelationMessage,
	definition json.RawMessage,
) (*Table, *KeyChange, error) {
	table := &Table{
		OID: relation.RelationID, Schema: relation.Namespace, Name: relation.RelationName,
		FullIdentity: relation.ReplicaIdentity == identityFull, Columns: make([]Column, 0, len(relation.Columns)),
	}
	read, err := readDefinitions(ctx, conn, []uint32{table.OID}, c.cfg, false)
	if err != nil {
		return nil, nil, fmt.Errorf("describing table %s: %w", table, err)
	}
	past := readStored(definition, table.OID)
	then := past.definition()
	now := cmp.Or(c.remember(table.OID, read[0]), then)
	table.Partitioned, table.RawText = now.partitioned, postgres.RawText(conn.PgConn())
	attributes, formerAttributes := now.match(relation.Columns), then.match(relation.Columns)
	for i, sent := range relation.Columns {
		table.Columns = append(table.Columns, table.streamedColumn(sent, attributes[i], formerAttributes[i]))
		if now != then { // The numbers of a stored definition are only places.
			table.Columns[i].Number = attributes[i].Number
		}
	}
	if err := c.resolveSentTypes(ctx, conn, table, past); err != nil {
		return nil, nil, fmt.Errorf("reading the column types of table %s: %w", table, err)
	}
	if err := c.findHidden(ctx, conn, table); err != nil {
		return nil, nil, err
	}

	indexes, formerIndexes := now.keys(attributes), then.keys(formerAttributes)
	former := new(*table)
	indexes = table.withLoggedIndex(indexes, formerIndexes)
	if err := c.setKeys(table, indexes, relation.ReplicaIdentity); err != nil {
		return nil, nil, err
	}
	logsKey := relation.ReplicaIdentity == identityDefault && table.loggedKey(nil) != nil
	// A table with neither a key nor full identity has published only inserts, whose rows today's key tells apart.
	onlyInserts := len(formerIndexes) == 0 && !table.FullIdentity
	if past == nil || logsKey || onlyInserts || !then.startsWith(formerIndexes) {
		return table, nil, nil
	}
	former.Columns = slices.Clone(table.Columns)
	for i, a := range formerAttributes {
		if column := &former.Columns[i]; a.TypeOID == column.TypeOID {
			column.NotNull, column.Default = a.NotNull, cmp.Or(a.Default, column.Default)
		}
	}
	if err := c.setKeys(former, formerIndexes, relation.ReplicaIdentity); err != nil {
		return nil, nil, err
	}
	return table, compareKeys(former, table, !now.startsWith(indexes)), nil
}

// streamedColumn completes a column of a Relation message from today's attribute, or else from the stored one.
func (t *Table) streamedColumn(sent *pglogrepl.RelationMessageColumn, now, then attribute) Column {
	column := Column{Name: sent.Name, TypeOID: sent.DataType, TypeMod: sent.TypeModifier, Identity: sent.Flags&1 != 0}
	a := now
	if now.TypeOID != column.TypeOID && then.TypeOID == column.TypeOID {
		a = then
	}
	column.NotNull = a.NotNull || column.Identity && !t.FullIdentity
	if a.TypeOID == column.TypeOID {
		column.Default, column.Deterministic = a.Default, a.Deterministic
	}
	return column
}

// withLoggedIndex adds the stored index of the replica identity if that index is gone. It gives the order of the key.
func (t *Table) withLoggedIndex(indexes, former []Index) []Index {
	logged := t.loggedKey(nil)
	isLogged := func(i Index) bool { return len(i.Columns) == len(logged) && within(logged, i.Columns) }
	if at := slices.IndexFunc(former, isLogged); at >= 0 && !slices.ContainsFunc(indexes, isLogged) {
		return append(indexes, former[at])
	}
	return indexes
}

// startsWith reports whether the index that gives the definition its key is the first of some that were taken from it.
func (d *definition) startsWith(indexes []Index) bool {
	if len(d.indexes) == 0 || len(indexes) == 0 {
		return len(d.indexes) == 0
	}
	first := d.indexes[0]
	return first.Since == indexes[0].Since && first.Primary == indexes[0].Primary &&
		len(first.Columns) == len(indexes[0].Columns)
}

// compareKeys returns nil if the two descriptions of a table have one key, under one index.
func compareKeys(former, current *Table, ahead bool) *KeyChange {
	change := &KeyChange{Former: former, Ahead: ahead, Rebuilt: slices.Equal(former.Key, current.Key)}
	change.Narrowed = len(former.Key) == 0 || len(current.Key) > 0 && within(current.Key, former.Key)
	before, after := former.keyIndex(), current.keyIndex()
	if change.Rebuilt && (before == nil || after == nil || before.Since == after.Since) {
		return nil
	}
	if after != nil {
		change.By = after.Since
	} else if len(current.Indexes) > 0 {
		change.By = current.Indexes[0].Since
	}
	return change
}
