package publication

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/walpost/walpost/offsets"
)

func TestHeapsTellWhatHasHappenedWithoutAnEvent(t *testing.T) {
	type heaps = []offsets.Heap
	plain, toasted := offsets.Heap{OID: 1, File: 1}, offsets.Heap{OID: 2, File: 2, Toast: 3}
	for name, c := range map[string]struct {
		root        bool
		before, now heaps
		want        Difference
	}{
		"nothing": {true, heaps{plain, toasted}, heaps{plain, toasted}, Difference{}},
		"one partition for another": {
			true, heaps{plain}, heaps{toasted}, Difference{Added: []uint32{2}, Removed: true},
		},
		"a first TOAST table":  {false, heaps{plain}, heaps{{OID: 1, File: 1, Toast: 9}}, Difference{}},
		"the same TOAST table": {false, heaps{toasted}, heaps{{OID: 2, File: 9, Toast: 3}}, Difference{}},
		"the same under a root": {
			true, heaps{toasted}, heaps{{OID: 2, File: 9, Toast: 3}}, Difference{Replaced: map[uint32]bool{2: false}},
		},
		"another TOAST table": {
			false, heaps{toasted}, heaps{{OID: 2, File: 8, Toast: 9}}, Difference{Replaced: map[uint32]bool{2: true}},
		},
		"no TOAST table": {
			false, heaps{plain}, heaps{{OID: 1, File: 9}}, Difference{Replaced: map[uint32]bool{1: true}},
		},
		"still unlogged": {true, heaps{plain}, heaps{{OID: 1}}, Difference{}},
		"logged again": {
			true, heaps{{OID: 1}}, heaps{plain}, Difference{Cause: "a partition was unlogged"},
		},
	} {
		facts := &Facts{Root: c.root, SilentTruncates: c.root, Coverage: offsets.Coverage{Heaps: c.now}}
		got := compareHeaps(c.before, facts)
		if diff := cmp.Diff(c.want, got, cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestOnlyTheKeepersOwnChangeToThePublicationIsHarmless(t *testing.T) {
	s := &Survey{altered: [2]uint32{7, 8}, Facts: map[uint32]*Facts{1: {Coverage: offsets.Coverage{Publication: 8}}}}
	for before, harmless := range map[uint32]bool{6: false, 7: true, 8: true} {
		if cause := s.Compare(1, &offsets.Coverage{Publication: before}).Cause; (cause == "") != harmless {
			t.Errorf("after version %d the cause is %q", before, cause)
		}
	}
}
