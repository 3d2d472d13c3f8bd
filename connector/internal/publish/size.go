package publish

import (
	"maps"
	"slices"
)

// Bytes is about how much memory the batch's records take.
func (b *Batch) Bytes() int { return b.size }

// Payload is the size of their keys, values and headers.
func (b *Batch) Payload() int { return max(0, b.size-len(b.records)*recordBytes) }

// Names returns the topics that have been asked for.
func (t *Topics) Names() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Keys(t.known))
}
