package publish

import (
	"slices"
	"sync"
	"weak"

	"github.com/twmb/franz-go/pkg/kgo"
)

// largeSlab comes with room for as many records as it has held.
type largeSlab struct {
	bytes   *[batchBytes]byte
	records []kgo.Record
}

// spare has the slabs that no connector of the process is using, until the next garbage collection.
// A sync.Pool would keep one more for each core, out of the reach of the others.
var spare struct {
	sync.Mutex
	slabs []weak.Pointer[largeSlab]
}

func takeSlab() *largeSlab {
	spare.Lock()
	defer spare.Unlock()
	for len(spare.slabs) > 0 {
		slab := spare.slabs[0].Value()
		if spare.slabs = slices.Delete(spare.slabs, 0, 1); slab != nil {
			return slab
		}
	}
	return &largeSlab{bytes: new([batchBytes]byte)}
}

func (s *largeSlab) release() {
	spare.Lock()
	defer spare.Unlock()
	spare.slabs = append(spare.slabs, weak.Make(s))
}
