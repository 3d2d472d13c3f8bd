package publish

import "github.com/walpost/walpost/internal/failpoint"

// ReachOnCommit has a test build reach point once the batch is committed.
func (b *Batch) ReachOnCommit(point failpoint.Point) {
	if failpoint.Enabled {
		b.OnCommit(point.Reach)
	}
}
