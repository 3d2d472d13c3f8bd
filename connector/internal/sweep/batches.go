package sweep

import (
	"encoding/binary"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// batchReader reads fetched records one batch at a time, into memory that the next batch uses again. A whole fetch
// could take a thousand times its size once it is decompressed.
type batchReader struct {
	decompressor kgo.Decompressor
	text         []byte
	records      []kgo.Record
}

func newBatchReader() *batchReader {
	r := &batchReader{}
	r.decompressor = kgo.DefaultDecompressor(r)
	return r
}

// read gives each the committed records of an answer from an offset on, and returns the offset to fetch next.
// A record lasts only until each returns.
func (r *batchReader) read(
	topic string, answer kmsg.FetchResponseTopicPartition, from int64, each func(*kgo.Record) error,
) (int64, error) {
	const prefix = 12 // A batch begins with its offset and its length.
	options := kgo.ProcessFetchPartitionOpts{
		Topic: topic, Partition: answer.Partition, Offset: from,
		IsolationLevel: kgo.ReadCommitted(), KeepControlRecords: true, Pools: []kgo.Pool{r},
	}
	for rest := answer.RecordBatches; len(rest) >= prefix; {
		size := prefix + int64(binary.BigEndian.Uint32(rest[prefix-4:]))
		if size > int64(len(rest)) { // The broker cuts off the last batch.
			break
		}
		answer.RecordBatches, rest = rest[:size], rest[size:]
		batch, next := kgo.ProcessFetchPartition(options, &answer, r, nil)
		if batch.Err != nil {
			return options.Offset, batch.Err
		}
		for _, record := range batch.Records {
			if record.Attrs.IsControl() {
				answer.AbortedTransactions = withoutEnded(answer.AbortedTransactions, record)
			} else if err := each(record); err != nil {
				return options.Offset, err
			}
		}
		options.Offset = next
	}
	return options.Offset, nil
}

type abortedTransaction = kmsg.FetchResponseTopicPartitionAbortedTransaction

// withoutEnded drops the aborted transaction that a marker ends. The producer's later batches would count as aborted.
func withoutEnded(aborted []abortedTransaction, marker *kgo.Record) []abortedTransaction {
	return slices.DeleteFunc(aborted, func(t abortedTransaction) bool {
		return t.ProducerID == marker.ProducerID && t.FirstOffset <= marker.Offset
	})
}

// Decompress implements [kgo.Decompressor], and keeps the buffer if that had to grow.
func (r *batchReader) Decompress(src []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	text, err := r.decompressor.Decompress(src, codec)
	if cap(text) > cap(r.text) {
		r.text = text
	}
	return text, err
}

// GetDecompressBytes implements [kgo.PoolDecompressBytes].
func (r *batchReader) GetDecompressBytes([]byte, kgo.CompressionCodecType) []byte { return r.text }

// PutDecompressBytes implements [kgo.PoolDecompressBytes].
func (r *batchReader) PutDecompressBytes([]byte) {}

// GetRecords implements [kgo.PoolRecords].
func (r *batchReader) GetRecords(n int) []kgo.Record {
	r.records = slices.Grow(r.records[:0], n)[:n]
	clear(r.records)
	return r.records
}

// PutRecords implements [kgo.PoolRecords].
func (r *batchReader) PutRecords([]kgo.Record) {}
