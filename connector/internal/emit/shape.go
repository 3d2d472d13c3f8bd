package emit

import "github.com/walpost/walpost/envelope"

// Shape returns the table as [Emitter.Announce] describes it to consumers, if Described says that it does.
func (t *Table) Shape() *envelope.Table { return new(t.plan.Shape) }

// Described reports whether the table's topic has all its events, as envelopes, and no others.
func (t *Table) Described() bool { return t.described }

// Scattered reports whether the transforms send the table's records to several topics, or to none.
func (t *Table) Scattered() bool { return t.scattered }

// Keyless reports whether the table's records have no key, after any transforms.
func (t *Table) Keyless() bool {
	if x := t.plan.Transformed; x != nil {
		return x.Keyless
	}
	return len(t.Key) == 0
}
