package consumer

import "github.com/walpost/walpost/envelope"

// Assigned returns the partitions that this source reads now, each with the offset that a batch has last given
// for it in Next, or -1. It may be called from any goroutine.
func (k *Kafka) Assigned() []envelope.Position {
	k.mu.Lock()
	defer k.mu.Unlock()
	positions := make([]envelope.Position, 0, len(k.partitions))
	for id, p := range k.partitions {
		positions = append(positions, id.at(p.reported))
	}
	return positions
}
