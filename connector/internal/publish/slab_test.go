package publish

import (
	"runtime"
	"testing"
	"testing/synctest"
	"time"
)

func TestASlabIsKeptForAsLongAsItIsInUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := takeSlab()
		for range 3 {
			first.release()
			time.Sleep(keepSlab - time.Millisecond)
			runtime.GC()
			if takeSlab() != first {
				t.Fatal("a slab that was just released was not used again")
			}
		}
		first.release()
		time.Sleep(keepSlab + time.Millisecond)
		if takeSlab() == first {
			t.Error("a slab that nobody wanted was kept")
		}
	})
}
