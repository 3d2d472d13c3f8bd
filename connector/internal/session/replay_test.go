package session

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/walpost/walpost/offsets"
)

// commits draws the transactions of a log between two LSNs. Logs with another epoch have other commit times.
func commits(t *rapid.T, from, to offsets.LSN, epoch int64) []offsets.Commit {
	var log []offsets.Commit
	for lsn := from; lsn < to; lsn++ {
		if rapid.IntRange(0, 3).Draw(t, "idle") == 0 {
			log = append(log, offsets.Commit{LSN: lsn, XID: uint32(lsn), Micros: epoch + int64(lsn)})
		}
	}
	return log
}

// published returns the transactions of which anything lies at or before a position.
func published(log []offsets.Commit, position offsets.Position) []offsets.Commit {
	return slices.DeleteFunc(slices.Clone(log), func(c offsets.Commit) bool {
		return offsets.Begin(c.LSN).Compare(position) > 0
	})
}

func TestReplayFindsAGapExactlyIfThePublishedHistoryDiffers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const start, end = 1, 16
		original := commits(t, start, end, 1000)
		position := offsets.Between(offsets.LSN(rapid.IntRange(start, end).Draw(t, "position")))
		begins := slices.ContainsFunc(original, func(c offsets.Commit) bool { return c.LSN == position.Commit })
		if begins && rapid.Bool().Draw(t, "half sent") {
			position = offsets.Begin(position.Commit)
		}
		last, sent := offsets.Commit{LSN: start}, published(original, position)
		if len(sent) > 0 {
			last = sent[len(sent)-1]
		}

		// A copy at the very end stands for a crash, which only sets the slot back.
		copiedAt := offsets.LSN(rapid.IntRange(start, end).Draw(t, "copied at"))
		confirmed := offsets.LSN(rapid.IntRange(start, int(min(copiedAt, position.Commit))).Draw(t, "confirmed"))
		restored := append(published(original, offsets.Between(copiedAt)), commits(t, copiedAt, end, 2000)...)

		from, r := newReplay(position, last, confirmed)
		passed, difference := r == nil, ""
		for lsn := confirmed; !passed && difference == ""; lsn++ {
			at := slices.IndexFunc(restored, func(c offsets.Commit) bool { return c.LSN == lsn })
			if at >= 0 && lsn >= from {
				passed, difference = r.begin(restored[at])
			} else if lsn >= end || rapid.Bool().Draw(t, "keepalive") {
				passed, difference = r.reach(lsn)
			}
		}
		if same := slices.Equal(sent, published(restored, position)); passed != same {
			t.Fatalf("passed is %v (%s) for %v after %v", passed, difference, restored, sent)
		}
	})
}
