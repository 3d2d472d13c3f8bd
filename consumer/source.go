// Package consumer reads change events, as walpost and Debezium write them, and hands them to your code.
//
// A [Source] yields batches: [Kafka] from a cluster, [Lines] from a file. A [Runner] gives their events,
// transactions or the batches themselves to a [Processor], in the [Order] that you choose, and commits a position
// only when everything before it is done. After a crash some events therefore come again.
// Either make that harmless, with [envelope.Event.Version], or store positions with your data:
// see [KafkaConfig.Resume].
package consumer

import (
	"context"

	"github.com/walpost/walpost/envelope"
)

// Source is where events come from.
type Source interface {
	// Read returns the next batch, which may be empty, or io.EOF after the last.
	Read(ctx context.Context) (*Batch, error)
	// Commit says that a batch is done with. Every batch must be committed, in the order of reading,
	// but Read may be called for the next in the meantime.
	Commit(ctx context.Context, batch *Batch) error
}

// Batch is what one [Source.Read] gives.
type Batch struct {
	// Events are in order for each key. A delete and its tombstone are one event.
	Events []envelope.Event
	// Transactions divides Events into the source's transactions, if the source was asked to assemble them.
	Transactions []envelope.Transaction
	// Partial is set if the last transaction is too large for one batch, and goes on in the next.
	Partial bool
	// Next is where to resume once this batch is done, for each partition in which that has changed.
	Next []envelope.Position
	// Witnesses has the last record read from each partition in Next, if any has been. Whoever stores positions
	// can store these too, and ask [Contradicted] whether the positions still hold.
	Witnesses []Witness

	// Tables and Floors are the news from walpost's control topic; after a start, all that it holds.
	// They may all come again after the control topic has been deleted or restored.
	// A compacted topic has no event for a truncate, so whoever keeps a copy of a table needs Floors.
	// Among assembled transactions a truncate is an event instead, which may also come again after a start.
	Tables []*envelope.Table
	Floors []envelope.Floor
	// Canaries has the latest of each connector that has sent one since the last batch.
	Canaries []envelope.Canary
	// Servers says which databases the connectors read.
	Servers []envelope.Server
	// Prefixes gives, for the topic of each of Tables, the topic.prefix of the connector that writes the topic.
	Prefixes map[string]string
}

// The size at which a source ends a batch.
const (
	batchBytes  = 8 << 20
	batchEvents = 16 << 10
)
