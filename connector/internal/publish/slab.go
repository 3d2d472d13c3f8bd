package publish

import (
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// keepSlab is how long a slab waits to be used again, before it becomes garbage.
const keepSlab = 2 * time.Second

// largeSlab comes with room for as many records as it has held.
type largeSlab struct {
	bytes   *[batchBytes]byte
	records []kgo.Record
	expiry  *time.Timer
}

// spare has the slabs that no connector of the process is using, the latest last.
// A sync.Pool would keep one more for each core, out of the reach of the others.
var spare struct {
	sync.Mutex
	slabs []*largeSlab
}

func takeSlab() *largeSlab {
	spare.Lock()
	defer spare.Unlock()
	last := len(spare.slabs) - 1
	if last < 0 {
		return &largeSlab{bytes: new([batchBytes]byte)}
	}
	slab := spare.slabs[last]
	spare.slabs = slices.Delete(spare.slabs, last, last+1)
	slab.expiry.Stop()
	return slab
}

func (s *largeSlab) release() {
	spare.Lock()
	defer spare.Unlock()
	spare.slabs, s.expiry = append(spare.slabs, s), time.AfterFunc(keepSlab, s.expire)
}

func (s *largeSlab) expire() {
	spare.Lock()
	defer spare.Unlock()
	spare.slabs = slices.DeleteFunc(spare.slabs, func(other *largeSlab) bool { return other == s })
}
