package publication

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// restriction is a publication's column list and row filter on one table. We never write either, but both tie the
// table to a replica identity, which replica.identity.autoset.values may ask us to change.
type restriction struct {
	columns  []string // empty without a column list
	filtered []string // the columns that the row filter reads
}

// uniqueIndex is a candidate for a replica identity.
type uniqueIndex struct {
	name    string
	primary bool
	columns []string
}

// readRestrictions fills in the restricted tables, and the unique indexes of the tables that hold their rows.
func readRestrictions(ctx context.Context, conn *pgx.Conn, publication uint32, byOID map[uint32]*relation) error {
	var (
		oid    uint32
		found  restriction
		leaves []uint32
	)
	rows, _ := conn.Query(ctx, `
		SELECT prrelid,
		       ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = prrelid AND attnum = ANY (prattrs::int2[])),
		       ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = prrelid AND prqual::text LIKE '%:varattno ' || attnum || ' %')
		FROM pg_publication_rel WHERE prpubid = $1 AND (prattrs IS NOT NULL OR prqual IS NOT NULL)`, publication)
	_, err := pgx.ForEachRow(rows, []any{&oid, &found.columns, &found.filtered}, func() error {
		if r := byOID[oid]; r != nil {
			r.restriction = found
			for _, leaf := range r.leaves() {
				leaves = append(leaves, leaf.OID)
			}
		}
		return nil
	})
	if err == nil && len(leaves) > 0 {
		var index uniqueIndex
		rows, _ = conn.Query(ctx, `
			SELECT indrelid, relname, indisprimary,
			       ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = indrelid AND attnum = ANY ((indkey::int2[])[:indnkeyatts - 1]))
			FROM pg_index JOIN pg_class c ON c.oid = indexrelid WHERE indisunique AND indrelid = ANY ($1)`, leaves)
		_, err = pgx.ForEachRow(rows, []any{&oid, &index.name, &index.primary, &index.columns}, func() error {
			byOID[oid].indexes = append(byOID[oid].indexes, index)
			return nil
		})
	}
	if err != nil {
		return fmt.Errorf("read the publication's column lists and row filters: %w", err)
	}
	return nil
}

// restrictionHazard says why the column list or row filter that governs r does not suit its replica identity.
func (db *database) restrictionHazard(r *relation) hazard {
	governing := r.restriction
	if top := r.topmost(db.covers); top != nil && db.publication.viaRoot {
		governing = top.restriction
	}
	if r.identity == identityFull {
		if len(governing.columns) > 0 {
			return hazard{has: "REPLICA IDENTITY FULL and a column list in the publication", cure: "remove the list, and use column.include.list"}
		}
		return hazard{}
	}
	at := slices.IndexFunc(r.indexes, func(i uniqueIndex) bool {
		return i.primary && r.identity == identityDefault || i.name == r.identityIndex
	})
	if at < 0 {
		return hazard{}
	}
	identity := r.indexes[at].columns
	if left := without(identity, governing.columns); len(governing.columns) > 0 && left != "" {
		return hazard{has: "a replica identity that the publication's column list does not cover", cure: "add " + left + " to the list"}
	}
	if left := without(governing.filtered, identity); left != "" {
		return hazard{"a row filter on " + left + ", outside its replica identity", "have its owner run", "FULL"}
	}
	return hazard{}
}

// without lists the names that are not among others.
func without(names, others []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(others, name) }), ", ")
}
