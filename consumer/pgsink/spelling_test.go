package pgsink

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/walpost/walpost/envelope"
)

// drawRespellings returns the events of three spellings of one key, and the spelling that is live in the end, or -1.
func drawRespellings(t *rapid.T) (partitions [3][]*envelope.Event, live int) {
	live = -1
	for n := range uint64(rapid.IntRange(1, 8).Draw(t, "changes")) {
		add := func(spelling int, op envelope.Op, xid uint64) {
			version := envelope.Version{Commit: n + 1, Change: n + 1}
			e := &envelope.Event{Op: op, Version: version, Origin: envelope.Origin{XID: xid}}
			partitions[spelling] = append(partitions[spelling], e)
		}
		next := rapid.IntRange(-1, 2).Draw(t, "spelling")
		if rapid.Bool().Draw(t, "only a stale key is deleted") && next >= 0 && next != live {
			add(next, envelope.OpDelete, 0)
			continue
		}
		if live >= 0 && live != next {
			add(live, envelope.OpDelete, n+1)
		}
		if next >= 0 {
			add(next, envelope.OpCreate, n+1)
		}
		live = next
	}
	return partitions, live
}

func TestTheLiveSpellingEndsWithTheRowInAnyOrderOfPartitions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		partitions, live := drawRespellings(t)
		soft, rivals := rapid.Bool().Draw(t, "soft"), []*entry{{}, {}, {}}
		s := &spellings{keyEquality: &keyEquality{mayCoexist: rapid.Bool().Draw(t, "the source's type is unknown")}}
		s.rivals = map[*entry]*[]*entry{rivals[0]: &rivals, rivals[1]: &rivals, rivals[2]: &rivals}
		commit := func() {
			for _, en := range s.settle(rivals, soft, true) {
				en.inTable, en.event = en.stays(soft), nil
			}
		}
		var next [3]int
		for rewinds := 2; next != [3]int{len(partitions[0]), len(partitions[1]), len(partitions[2])}; {
			switch p, action := rapid.IntRange(0, 2).Draw(t, "partition"), rapid.IntRange(0, 5).Draw(t, "action"); {
			case action == 4:
				commit()
			case action == 5 && rewinds > 0:
				next[p], rewinds = 0, rewinds-1
			default:
				for next[p] == len(partitions[p]) {
					p = (p + 1) % 3
				}
				if e := partitions[p][next[p]]; e.Op == envelope.OpDelete {
					s.delete(reducer{}, rivals[p], e)
				} else {
					reducer{}.put(rivals[p], e, &plan{})
				}
				next[p]++
			}
		}
		commit()
		if got := slices.IndexFunc(rivals, func(en *entry) bool { return en.live && en.inTable }); got != live {
			t.Fatalf("spelling %d has the live row, want %d", got, live)
		}
	})
}
