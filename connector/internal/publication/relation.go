package publication

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// relation is a table of the database, captured or not.
type relation struct {
	Table
	// The names as SQL needs them. The server quotes only where it must, so a statement in a log line can be pasted.
	schemaSQL, nameSQL string

	parent      *relation // the table that it is a partition of
	partitions  []*relation
	partitioned bool
	children    []*relation // the tables that inherit from it, other than partitions
	// unlogged is set if its changes are not in the log, and foreign if that is because it is a foreign table.
	unlogged, foreign bool
	captured          bool

	// file is its relfilenode, and toast the OID of its TOAST table.
	file, toast uint32
	// attachedBy and movedBy are the transactions that put it under its parent, and into its schema if that is
	// published.
	attachedBy, movedBy uint32

	// The OIDs of the publication's entries for it and for its schema, or zero.
	tableEntry, schemaEntry uint32
	// assumed stands in for an entry where a snapshot runs without a publication, and in a rehearsal.
	assumed bool

	owned, usable, readable bool // what our role may do with it and its schema

	identity      identity
	identityIndex string // empty unless an index is the identity
	key           keyState
	// Generated columns, which from PostgreSQL 18 on must be published if they are part of the identity.
	stored, virtual []string
	storedInKey     bool
	// unsent is [Facts.Unsent].
	unsent string

	restriction restriction
	indexes     []uniqueIndex // read only where a restriction may apply
}

// identity is pg_class.relreplident.
type identity string

const (
	identityDefault identity = "d"
	identityFull    identity = "f"
	identityIndex   identity = "i"
	identityNothing identity = "n"
)

type keyState string

const (
	keyNone       keyState = "none"
	keyDeferrable keyState = "deferrable"
	keyUsable     keyState = "usable"
)

func (r *relation) sql() string { return r.schemaSQL + "." + r.nameSQL }

// leaves returns the tables that hold r's rows.
func (r *relation) leaves() []*relation {
	if !r.partitioned {
		return []*relation{r}
	}
	var all []*relation
	for _, p := range r.partitions {
		all = append(all, p.leaves()...)
	}
	return all
}

// topmost returns the highest of r and its ancestors that satisfies is, or nil.
func (r *relation) topmost(is func(*relation) bool) *relation {
	var top *relation
	for ; r != nil; r = r.parent {
		if is(r) {
			top = r
		}
	}
	return top
}

func isCaptured(r *relation) bool { return r.captured }

// relationsQuery reads the catalogs directly, since pg_publication_tables locks each table that it lists and would
// wait behind any migration. OIDs below 16384 are PostgreSQL's own, and cannot be published.
const relationsQuery = `
SELECT c.oid, n.nspname, c.relname, quote_ident(n.nspname), quote_ident(c.relname),
       coalesce(h.inhparent, 0), c.relkind = 'p', c.relpersistence = 'u' OR c.relkind = 'f', c.relkind = 'f',
       CASE WHEN c.relhassubclass AND c.relkind = 'r'
            THEN ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = c.oid ORDER BY 1) END,
       c.relfilenode, c.reltoastrelid, coalesce(h.xmin, '0'),
       coalesce(CASE WHEN s.oid IS NOT NULL THEN (
           SELECT d.xmin FROM pg_depend d
           WHERE (classid, objid, refclassid) = ('pg_class'::regclass, c.oid, 'pg_namespace'::regclass)
           LIMIT 1) END, '0'),
       coalesce(l.oid, 0), coalesce(s.oid, 0),
       pg_has_role(c.relowner, 'USAGE'), has_schema_privilege(n.oid, 'USAGE'),
       coalesce(has_any_column_privilege(c.oid, 'SELECT'), false),
       c.relreplident::text, coalesce(ic.relname, ''),
       CASE WHEN k.indimmediate THEN 'usable' WHEN NOT k.indimmediate THEN 'deferrable' ELSE 'none' END,
       g.stored, g.virtual, coalesce(g.numbers && k.indkey::int2[], false)
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN pg_inherits h ON h.inhrelid = c.oid AND c.relispartition AND NOT h.inhdetachpending
LEFT JOIN (%s) s (oid, schema) ON s.schema = n.oid
LEFT JOIN pg_publication_rel l ON l.prrelid = c.oid AND l.prpubid = $1
LEFT JOIN pg_index k ON k.indrelid = c.oid AND k.indisprimary AND k.indisvalid
LEFT JOIN pg_index i ON i.indrelid = c.oid AND i.indisreplident AND i.indisvalid
LEFT JOIN pg_class ic ON ic.oid = i.indexrelid
LEFT JOIN (SELECT attrelid, array_agg(attnum) FILTER (WHERE attgenerated = 's') AS numbers,
                  array_agg(attname::text ORDER BY attnum) FILTER (WHERE attgenerated = 's') AS stored,
                  array_agg(attname::text ORDER BY attnum) FILTER (WHERE attgenerated = 'v') AS virtual
           FROM pg_attrdef JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum
           WHERE attgenerated <> '' GROUP BY attrelid) g ON g.attrelid = c.oid
WHERE (c.relkind IN ('r', 'p') OR c.relkind = 'f' AND c.oid IN (SELECT inhrelid FROM pg_inherits))
  AND c.relpersistence <> 't' AND c.oid >= 16384
ORDER BY n.nspname, c.relname`

// readRelations returns every table, by schema and name.
func readRelations(ctx context.Context, conn *pgx.Conn, db *database) ([]*relation, error) {
	schemaEntries := "SELECT 0::oid, 0::oid WHERE false"
	if db.version >= 15 {
		schemaEntries = "SELECT oid, pnnspid FROM pg_publication_namespace WHERE pnpubid = $1"
	}
	parents, children := map[*relation]uint32{}, map[*relation][]uint32{}
	byOID := map[uint32]*relation{}
	sql := fmt.Sprintf(relationsQuery, schemaEntries)
	rows, _ := conn.Query(ctx, sql, db.publication.oid) // CollectRows reports the error
	all, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (*relation, error) {
		r, parent, heirs := &relation{}, uint32(0), []uint32(nil)
		err := row.Scan(&r.OID, &r.Schema, &r.Name, &r.schemaSQL, &r.nameSQL,
			&parent, &r.partitioned, &r.unlogged, &r.foreign, &heirs,
			&r.file, &r.toast, &r.attachedBy, &r.movedBy, &r.tableEntry, &r.schemaEntry,
			&r.owned, &r.usable, &r.readable, &r.identity, &r.identityIndex, &r.key, &r.stored, &r.virtual, &r.storedInKey)
		parents[r], byOID[r.OID] = parent, r
		if len(heirs) > 0 {
			children[r] = heirs
		}
		return r, err
	})
	if err != nil {
		return nil, fmt.Errorf("list the tables: %w", err)
	}
	for _, r := range all {
		if r.parent = byOID[parents[r]]; r.parent != nil {
			r.parent.partitions = append(r.parent.partitions, r)
		}
		for _, oid := range children[r] {
			if child := byOID[oid]; child != nil {
				r.children = append(r.children, child)
			}
		}
	}
	if db.version < 15 {
		return all, nil
	}
	return all, readRestrictions(ctx, conn, db.publication.oid, byOID)
}
