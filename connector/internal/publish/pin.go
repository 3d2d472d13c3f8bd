package publish

import (
	"context"
	"fmt"

	"github.com/walpost/walpost/internal/cluster"
	"github.com/walpost/walpost/internal/kafka"
)

type pinnedKey struct{}

// pinned is the context of the records that have their partition already.
var pinned = context.WithValue(context.Background(), pinnedKey{}, true)

// Pin sends the record that was added last to a partition, whatever its key. The partition must exist.
func (b *Batch) Pin(partition int32) {
	record := &b.records[len(b.records)-1]
	record.Context, record.Partition = pinned, partition
}

// Extents returns where topics begin and end now.
func (t *Topics) Extents(ctx context.Context, names ...string) (map[string]*cluster.Extent, error) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	return cluster.Extents(ctx, t.producer, names...)
}

// Partitions asks how many partitions a topic has.
func (t *Topics) Partitions(ctx context.Context, name string) (int32, error) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	ends, err := kafka.EndOffsets(ctx, t.client, name)
	if err != nil {
		return 0, fmt.Errorf("counting the partitions of topic %s: %w", name, err)
	}
	return int32(len(ends)), nil
}
