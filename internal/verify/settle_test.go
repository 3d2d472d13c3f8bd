package verify

import (
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

// A row that is only behind must never be proved to differ, however its writes, its sink and the readings interleave.
func TestLagIsNeverTakenForADifference(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		soft := rapid.Bool().Draw(t, "soft deletes")
		history, applied := []int{0}, 0 // the row's values at the source, of which 0 is no row
		pass := func() {
			for range rapid.IntRange(0, 2).Draw(t, "writes") {
				if value := rapid.IntRange(0, 2).Draw(t, "value"); value != 0 || history[len(history)-1] != 0 {
					history = append(history, value)
				}
			}
			applied = rapid.IntRange(applied, len(history)-1).Draw(t, "applied")
		}
		read := func() (f sighting) {
			pass()
			target := history[applied]
			if target != 0 || soft && applied > 0 {
				f.target = strconv.Itoa(applied)
			}
			pass()
			source := history[len(history)-1]
			if source != 0 {
				f.source = strconv.Itoa(len(history))
			}
			if source != target {
				f.kind = Changed
			}
			return f
		}
		before := read()
		applied = len(history) - 1 // The pipeline catches up.
		if now := read(); before.kind != "" && now.kind != "" && lasts(before, now) {
			t.Fatalf("%+v and then %+v, with the history %v", before, now, history)
		}
	})
}

func TestBatchesAreBoundedInRowsAndBytes(t *testing.T) {
	suspects := []*suspect{{size: 100 << 20}, {size: 5 << 20}, {size: 5 << 20}}
	for range 2500 {
		suspects = append(suspects, &suspect{size: 10})
	}
	var lengths []int
	for batch := range batches(suspects) {
		lengths = append(lengths, len(batch))
	}
	if want := []int{1, 1, 2000, 501}; !slices.Equal(lengths, want) {
		t.Errorf("the batches have %v rows, want %v", lengths, want)
	}
}
