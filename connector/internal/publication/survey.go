package publication

import (
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"reflect"
	"slices"

	"github.com/walpost/walpost/offsets"
)

// Survey is all that one call of [Keeper.Ensure] has found. It does not change once made.
type Survey struct {
	// Horizon is a transaction ID. The survey reflects every transaction before this ID.
	Horizon uint32
	Tables  []Table
	// Facts describes each of Tables, by OID.
	Facts map[uint32]*Facts
	// Unfollowed holds the captured tables whose changes do not all arrive.
	Unfollowed []Unfollowed

	// existing holds the OIDs of all tables, in order.
	existing []uint32
	// altered is the publication's xmin before and after the keeper turned generated columns on, which loses no
	// changes.
	altered [2]uint32
	marked  bool
}

// Facts is how the stream covers one table.
type Facts struct {
	Coverage offsets.Coverage
	// Root is set if partitions are published under the table's name.
	Root bool
	// Named is set if the publication names the table itself.
	Named bool
	// SilentTruncates is set if rows can be truncated without an event.
	SilentTruncates bool
	// Readable is set if the role may read the table.
	Readable bool
	// Unsent names the generated columns that the stream lacks, and the fix. It is empty if there are none.
	Unsent string
}

// Unfollowed is a captured table whose changes do not all arrive.
type Unfollowed struct {
	Table
	// Problem names the cause and the fix.
	Problem string
	// Unlogged is set if the table is left out because it is unlogged.
	Unlogged bool
}

// Exists reports whether the database has a table with this OID, captured or not.
func (s *Survey) Exists(oid uint32) bool {
	_, found := slices.BinarySearch(s.existing, oid)
	return found
}

// Same reports whether two surveys differ in nothing but their horizons.
func (s *Survey) Same(other *Survey) bool {
	aligned := *other
	aligned.Horizon = s.Horizon
	return reflect.DeepEqual(s, &aligned)
}

func (k *Keeper) newSurvey(db *database, tables []Table) *Survey {
	s := &Survey{
		Horizon: db.horizon, Tables: slices.Clone(tables), Facts: make(map[uint32]*Facts, len(tables)),
		Unfollowed: k.unfollowed, altered: k.altered, marked: db.publication.marked,
	}
	for _, r := range db.relations {
		s.existing = append(s.existing, r.OID)
		if r.captured && db.published(r) {
			s.Facts[r.OID] = db.facts(r)
		}
	}
	slices.Sort(s.existing)
	return s
}

func (db *database) facts(r *relation) *Facts {
	f := &Facts{
		Root: r.partitioned, Named: r.tableEntry != 0, SilentTruncates: r.partitioned || !db.publication.truncates,
		Readable: len(db.grants(r)) == 0, Unsent: r.unsent,
		Coverage: offsets.Coverage{
			Publication: db.publication.xmin, Path: db.path(r),
			Restricted: len(r.restriction.columns)+len(r.restriction.filtered) > 0,
		},
	}
	for ancestor := r.parent; ancestor != nil; ancestor = ancestor.parent {
		f.Coverage.Parent = ancestor.OID
	}
	if db.publication.generated && len(r.restriction.columns) == 0 {
		f.Coverage.Generated = len(r.stored)
	}
	// PostgreSQL refuses SET UNLOGGED for a table that a publication names, so such a table's file tells nothing.
	if f.Named && !f.SilentTruncates {
		return f
	}
	for _, leaf := range r.leaves() {
		heap := offsets.Heap{OID: leaf.OID}
		if !leaf.unlogged {
			heap.File, heap.Toast = leaf.file, leaf.toast
		}
		for link := leaf; link != r; link = link.parent {
			heap.Attachment = mix(heap.Attachment, link.attachedBy)
		}
		f.Coverage.Heaps = append(f.Coverage.Heaps, heap)
	}
	slices.SortFunc(f.Coverage.Heaps, func(a, b offsets.Heap) int { return cmp.Compare(a.OID, b.OID) })
	return f
}

// path hashes the catalog rows that lead from r to the nearest entry that covers it. PostgreSQL replaces an entry
// when its row filter or column list changes, and so the hash differs also after a change that was undone.
func (db *database) path(r *relation) uint32 {
	var hash uint32
	for ; r != nil && !db.publication.allTables; r = r.parent {
		switch {
		case r.tableEntry != 0:
			return mix(hash, r.tableEntry)
		case r.schemaEntry != 0:
			return mix(mix(hash, r.schemaEntry), r.movedBy)
		}
		hash = mix(hash, r.attachedBy)
	}
	return hash
}

func mix(hash, value uint32) uint32 {
	return crc32.Update(hash, crc32.IEEETable, binary.BigEndian.AppendUint32(nil, value))
}
