package visibility_test

import (
	"slices"
	"testing"

	"github.com/walpost/walpost/connector/internal/visibility"
)

func TestStreamedIDsAreJudgedInTheSnapshotsEpoch(t *testing.T) {
	for _, c := range []struct {
		name, snapshot string
		xids, unseen   []uint32
	}{
		{"first epoch", "100:105:100,103", []uint32{99, 100, 101, 103, 104, 105, 106}, []uint32{100, 103, 105, 106}},
		{"third epoch", "8589934692:8589934697:8589934695", []uint32{99, 103, 104, 105}, []uint32{103, 105}},
		{"just after a wrap", "4294967294:4294967301:4294967294", []uint32{4294967293, 4294967294, 4294967295, 4, 5}, []uint32{4294967294, 5}},
		{"just before a wrap", "4294967294:4294967294:", []uint32{4294967293, 3}, []uint32{3}},
		{"a slot's, with xmin above xmax", "110:105:", []uint32{107, 110}, []uint32{110}},
	} {
		snapshot, err := visibility.Parse(c.snapshot)
		if got := snapshot.Unseen(c.xids); err != nil || !slices.Equal(got, c.unseen) {
			t.Errorf("%s: got %v, %v; want %v", c.name, got, err, c.unseen)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("100:105:100,103")
	f.Add("1:2")
	f.Fuzz(func(t *testing.T, text string) {
		if snapshot, err := visibility.Parse(text); err == nil && snapshot.Sees(uint32(snapshot.Next())) {
			t.Errorf("%q sees a transaction that has not ended", text)
		}
	})
}
