package publication

import "github.com/walpost/walpost/offsets"

// Difference is what has happened to a table without an event, as far as two coverages tell.
type Difference struct {
	// Cause is set if the table must be read again whole. The other fields do not count then.
	Cause string
	// Added holds the new partitions, and Removed is set if any partition was dropped or detached.
	Added   []uint32
	Removed bool
	// Replaced holds the heaps with a new file that may have lost rows. The value is set if the heap may have been
	// unlogged meanwhile. Otherwise the file comes from TRUNCATE, or from a harmless command such as VACUUM FULL.
	Replaced map[uint32]bool
}

// Compare tells what has happened to a table since its coverage was stored. A release that stored no coverage passes
// nil.
func (s *Survey) Compare(oid uint32, before *offsets.Coverage) Difference {
	facts := s.Facts[oid]
	now := &facts.Coverage
	if before == nil {
		before = s.assume(facts)
	}
	switch {
	case before.Publication != now.Publication && s.altered != [2]uint32{before.Publication, now.Publication}:
		return Difference{Cause: "the publication was altered, and may have left changes out for a while"}
	case before.Path != now.Path:
		return Difference{Cause: "the table was out of the publication for a while, or its entry there was changed"}
	case before.Generated < now.Generated:
		return Difference{Cause: "its earlier rows lack a generated column that is now published"}
	}
	return compareHeaps(before.Heaps, facts)
}

// assume stands in for a coverage that was never stored. All partitions count as added, and [Origins] tells which are.
func (s *Survey) assume(facts *Facts) *offsets.Coverage {
	assumed := facts.Coverage
	if facts.Root {
		assumed.Heaps = nil
	}
	if s.marked { // No release without coverages published generated columns.
		assumed.Generated = 0
	}
	return &assumed
}

func compareHeaps(before []offsets.Heap, facts *Facts) Difference {
	earlier := make(map[uint32]offsets.Heap, len(before))
	for _, heap := range before {
		earlier[heap.OID] = heap
	}
	d := Difference{Replaced: map[uint32]bool{}}
	for _, heap := range facts.Coverage.Heaps {
		old, known := earlier[heap.OID]
		delete(earlier, heap.OID)
		// SET LOGGED makes a new TOAST table, while TRUNCATE, VACUUM FULL and CLUSTER keep its OID.
		sameToast := old.Toast != 0 && old.Toast == heap.Toast
		switch {
		case !known && facts.Root:
			d.Added = append(d.Added, heap.OID)
		case !known:
		case old.Attachment != heap.Attachment:
			return Difference{Cause: "a partition was detached and attached again"}
		case old.File == heap.File || heap.File == 0:
		case old.File == 0:
			return Difference{Cause: "a partition was unlogged"}
		case !sameToast || facts.SilentTruncates:
			d.Replaced[heap.OID] = !sameToast
		}
	}
	d.Removed = facts.Root && len(earlier) > 0
	return d
}
