package offsets_test

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/offsets"
)

// stream draws the positions of a run of transactions whose changes share LSNs, and lie below earlier commits.
func stream(t *rapid.T) []offsets.Position {
	var positions []offsets.Position
	end := offsets.LSN(1000)
	for range rapid.IntRange(1, 8).Draw(t, "transactions") {
		commit := end + offsets.LSN(rapid.IntRange(0, 3).Draw(t, "gap")) // often just where the last one ended
		at, change := offsets.Begin(commit), offsets.LSN(rapid.IntRange(1, 900).Draw(t, "first change"))
		positions = append(positions, at)
		for range rapid.IntRange(0, 6).Draw(t, "changes") {
			change += offsets.LSN(rapid.IntRange(0, 1).Draw(t, "step"))
			at = at.Next(change)
			positions = append(positions, at)
		}
		end = commit + 8
		positions = append(positions, offsets.Between(end))
	}
	return positions
}

func TestPositionsRiseStrictlyAlongTheStream(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		positions := stream(t)
		for i := 1; i < len(positions); i++ {
			if before, after := positions[i-1], positions[i]; before.Compare(after) >= 0 || after.Compare(before) <= 0 {
				t.Fatalf("%s does not come before %s", before, after)
			}
		}
	})
}

func TestLSNsAreWrittenAsPostgreSQLDoes(t *testing.T) {
	var lsn offsets.LSN
	if err := lsn.UnmarshalText([]byte("16/B374D848")); err != nil || lsn != 0x16B374D848 || lsn.String() != "16/B374D848" {
		t.Errorf("got %s, %v", lsn, err)
	}
	for _, text := range []string{"", "16", "16/", "/1", "1/2/3", "100000000/0", "-1/0"} {
		if lsn.UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestVersionsNeverFall(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var (
			o            offsets.Offset
			last         envelope.Version
			log, restart offsets.LSN = 1000, 900
		)
		o.Restart(log, true)
		for range rapid.IntRange(1, 30).Draw(t, "steps") {
			var next envelope.Version
			switch log += 10; rapid.IntRange(0, 2).Draw(t, "step") {
			case 0: // a transaction that may have written long ago
				next = o.ChangeVersion(offsets.LSN(rapid.Uint64Range(uint64(restart), uint64(log)).Draw(t, "change")))
				o.Previous = log
			case 1:
				restart = offsets.LSN(rapid.Uint64Range(uint64(restart), uint64(log)).Draw(t, "restart"))
				next = o.Snapshot(log, restart)
			default: // a move to another cluster
				log = offsets.LSN(rapid.Uint64Range(10, 2000).Draw(t, "new log"))
				restart = log - 5
				o.Restart(log, true)
				next = o.Snapshot(log, restart)
			}
			if next.Compare(last) <= 0 {
				t.Fatalf("%v follows %v", next, last)
			}
			last = next
		}
	})
}
