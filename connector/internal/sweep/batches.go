package sweep

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// These describe Kafka's record batch.
const (
	lengthEnd   = 12 // The batch's offset and length come first.
	checksumEnd = 21

	codecBits        = 0x07
	transactionalBit = 0x10
	controlBit       = 0x20
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errDamaged = errors.New("the batch is damaged, or older than Kafka 0.11")
)

type abortedTransaction = kmsg.FetchResponseTopicPartitionAbortedTransaction

// batchReader reads fetched records one at a time, into memory that the next record uses again. The client's own
// reader decompresses a whole fetch at once, which can take a thousand times its size, and allocates for each record.
type batchReader struct {
	decompressor kgo.Decompressor
	text         []byte
	raw          kmsg.Record
	record       kgo.Record
}

func newBatchReader() *batchReader {
	r := &batchReader{}
	r.decompressor = kgo.DefaultDecompressor(r)
	return r
}

// GetDecompressBytes implements [kgo.PoolDecompressBytes].
func (r *batchReader) GetDecompressBytes([]byte, kgo.CompressionCodecType) []byte { return r.text }

// PutDecompressBytes implements [kgo.PoolDecompressBytes].
func (r *batchReader) PutDecompressBytes([]byte) {}

// read gives each the committed records of an answer from an offset on, and returns the offset to fetch next.
// A record lasts only until each returns.
func (r *batchReader) read(
	topic string, answer kmsg.FetchResponseTopicPartition, from int64, each func(*kgo.Record) error,
) (int64, error) {
	r.record.Topic, r.record.Partition = topic, answer.Partition
	aborted := answer.AbortedTransactions
	for rest := answer.RecordBatches; len(rest) >= lengthEnd; {
		size := lengthEnd + int64(binary.BigEndian.Uint32(rest[lengthEnd-4:]))
		if size > int64(len(rest)) { // The broker cuts off the last batch.
			break
		}
		var batch kmsg.RecordBatch
		err := batch.ReadFrom(rest[:size])
		if err != nil || batch.Magic != 2 || crc32.Checksum(rest[checksumEnd:size], castagnoli) != uint32(batch.CRC) {
			return from, fmt.Errorf("reading topic %s at offset %d: %w", topic, from, errDamaged)
		}
		within := func(t abortedTransaction) bool {
			return t.ProducerID == batch.ProducerID && t.FirstOffset <= batch.FirstOffset
		}
		switch {
		case batch.Attributes&controlBit != 0: // The marker ends its producer's transaction.
			aborted = slices.DeleteFunc(aborted, within)
		case batch.Attributes&transactionalBit != 0 && slices.ContainsFunc(aborted, within):
		default:
			if err := r.readBatch(&batch, from, each); err != nil {
				return from, err
			}
		}
		rest, from = rest[size:], max(from, batch.FirstOffset+int64(batch.LastOffsetDelta)+1)
	}
	return from, nil
}

func (r *batchReader) readBatch(batch *kmsg.RecordBatch, from int64, each func(*kgo.Record) error) error {
	damaged := func(err error) error {
		return fmt.Errorf("reading topic %s at offset %d: %w", r.record.Topic, batch.FirstOffset, err)
	}
	text := batch.Records
	if codec := kgo.CompressionCodecType(batch.Attributes & codecBits); codec != kgo.CodecNone {
		var err error
		if text, err = r.decompressor.Decompress(text, codec); err != nil {
			return damaged(err)
		}
		r.text = text
	}
	for range batch.NumRecords {
		length, n := binary.Varint(text)
		if n <= 0 || length < 0 || length > int64(len(text)-n) || r.raw.UnsafeReadFrom(text[:n+int(length)]) != nil {
			return damaged(errDamaged)
		}
		text = text[n+int(length):]
		record := &r.record
		record.Offset, record.Key, record.Value = batch.FirstOffset+int64(r.raw.OffsetDelta), r.raw.Key, r.raw.Value
		if record.Offset < from {
			continue
		}
		record.Headers = record.Headers[:0]
		for _, header := range r.raw.Headers {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: header.Key, Value: header.Value})
		}
		if err := each(record); err != nil {
			return err
		}
	}
	return nil
}
