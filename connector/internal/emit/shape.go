package emit

import "github.com/walpost/walpost/envelope"

// Shape returns the table as [Emitter.Announce] describes it to consumers.
func (t *Table) Shape() *envelope.Table { return new(t.plan.Shape) }
