package consumer

import (
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A broker limits a fetch by its compressed size, and envelopes shrink anything from not at all to a hundredfold.
// So the limit follows the ratio seen, to keep a fetch at about fetchBytes once it is decompressed.
const (
	fetchBytes                = batchBytes / 2
	firstFetch                = 64 << 10
	leastFetch, greatestFetch = 16 << 10, 1 << 20
)

// fetchSizer is a hook of the client.
type fetchSizer struct{ compressed, plain atomic.Int64 }

func (f *fetchSizer) OnFetchBatchRead(_ kgo.BrokerMetadata, _ string, _ int32, batch kgo.FetchBatchMetrics) {
	f.compressed.Add(int64(batch.CompressedBytes))
	f.plain.Add(int64(batch.UncompressedBytes))
}

func (f *fetchSizer) adjust(client *kgo.Client) {
	if f.plain.Load() >= firstFetch {
		limit := int32(min(max(fetchBytes*f.compressed.Swap(0)/f.plain.Swap(0), leastFetch), greatestFetch))
		client.UpdateFetchMaxBytes(limit, limit)
	}
}
