//go:build failpoints

package failpoint

import (
	"os"
	"path/filepath"
	"strconv"
	"time"
)

// Enabled reports whether this build stops at armed points.
const Enabled = true

var folder = os.Getenv(Env)

// Reach waits, if the point is armed, until the test lets go. It heeds no context, as a stalled machine would not.
func (p Point) Reach() {
	if folder == "" {
		return
	}
	armed := filepath.Join(folder, string(p))
	held := armed + "." + strconv.Itoa(os.Getpid())
	for err := os.Rename(armed, held); err == nil; _, err = os.Stat(held) {
		time.Sleep(5 * time.Millisecond)
	}
}
