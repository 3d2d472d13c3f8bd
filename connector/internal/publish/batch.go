// Package publish commits batches of records to Kafka, each in one transaction, and creates their topics.
package publish

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/offsets"
)

const (
	// batchBytes is the size at which a batch is full. There are two: one fills while the other is committed.
	batchBytes = 7 << 20
	// smallBytes is all the slab that a quiet connector keeps.
	smallBytes = 32 << 10
	// recordBytes is about what a record costs beyond its key and value, here and in the client.
	recordBytes = 200
)

// Batch is the records of one Kafka transaction. Their bytes lie in one slab, which is used again once Kafka has them.
type Batch struct {
	// Confirm is how far the slot may be confirmed once the batch is committed.
	Confirm offsets.LSN

	// slab is small until the batch outgrows that, and then large.
	slab, small []byte
	large       *largeSlab

	records   []kgo.Record
	floors    []envelope.Floor
	committed []func()
	size      int
}

// Room returns an empty slice to append a key, value or header to. Pass the result to [Batch.Keep] before asking again.
func (b *Batch) Room() []byte {
	switch {
	case b.small == nil:
		b.small = make([]byte, 0, smallBytes)
		b.slab = b.small
	case b.size > smallBytes/2 && b.large == nil:
		b.large = takeSlab()
		b.slab = b.large.bytes[:len(b.slab)] // What was kept so far stays where it is, and marks keep their meaning.
	}
	return b.slab[len(b.slab):]
}

// Keep makes what was appended to [Batch.Room] last until the batch is committed.
func (b *Batch) Keep(bytes []byte) []byte {
	// What did not fit has been moved to the heap by append.
	if end := len(b.slab) + len(bytes); end <= cap(b.slab) {
		b.slab = b.slab[:end]
	}
	b.size += len(bytes)
	return bytes[:len(bytes):len(bytes)]
}

// Add appends a record. Its bytes must not change until the batch is committed.
func (b *Batch) Add(topic string, key, value []byte, headers []kgo.RecordHeader, now time.Time) {
	if b.large != nil && cap(b.records) < cap(b.large.records) {
		b.records = append(b.large.records, b.records...)
	}
	b.records = append(b.records, kgo.Record{Topic: topic, Key: key, Value: value, Headers: headers, Timestamp: now})
	b.size += recordBytes
}

// AddFloor has a floor follow the batch's records. The publisher fills in its Ends.
func (b *Batch) AddFloor(floor envelope.Floor) { b.floors = append(b.floors, floor) }

// OnCommit has the publisher's goroutine call f once the batch is committed.
func (b *Batch) OnCommit(f func()) { b.committed = append(b.committed, f) }

// Empty reports whether nothing has been added.
func (b *Batch) Empty() bool { return len(b.records)+len(b.floors)+len(b.committed) == 0 }

// Full reports whether the batch should be sent before another change is added.
func (b *Batch) Full() bool { return b.size >= batchBytes }

// Bytes is about how much memory the batch's records take.
func (b *Batch) Bytes() int { return b.size }

// Payload is the size of their keys, values and headers.
func (b *Batch) Payload() int { return max(0, b.size-len(b.records)*recordBytes) }

// Mark is a place in a batch to go back to.
type Mark struct{ slab, records, floors, size int }

// Mark returns the batch's present end.
func (b *Batch) Mark() Mark { return Mark{len(b.slab), len(b.records), len(b.floors), b.size} }

// Rewind takes back the records and floors that were added after mark.
func (b *Batch) Rewind(mark Mark) {
	clear(b.records[mark.records:]) // They may hold large values on the heap.
	b.slab, b.records, b.floors, b.size = b.slab[:mark.slab], b.records[:mark.records], b.floors[:mark.floors], mark.size
}

// Since returns the records that were added after mark. They last until the batch next changes.
func (b *Batch) Since(mark Mark) []kgo.Record { return b.records[mark.records:] }

// Remove takes back the first n of the records for a topic that were added after mark.
func (b *Batch) Remove(mark Mark, topic string, n int) {
	kept := slices.DeleteFunc(b.Since(mark), func(record kgo.Record) bool {
		if record.Topic != topic {
			return false
		}
		n--
		return n >= 0
	})
	b.records = b.records[:mark.records+len(kept)]
}

// Replace puts other records in the place of those that were added after mark, whose bytes stay where they are.
func (b *Batch) Replace(mark Mark, records []kgo.Record) {
	clear(b.records[mark.records:])
	b.records = append(b.records[:mark.records], records...)
	b.size += len(records) * recordBytes
}

func (b *Batch) reset() {
	b.Rewind(Mark{})
	if b.large != nil {
		b.large.records, b.records = b.records, nil
		b.large.release()
	}
	b.slab, b.large, b.committed = b.small, nil, nil
}
