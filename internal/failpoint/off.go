//go:build !failpoints

package failpoint

// Enabled reports whether this build stops at armed points.
const Enabled = false

// Reach does nothing in this build.
func (Point) Reach() {}
