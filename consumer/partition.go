package consumer

import (
	"bytes"

	"github.com/walpost/walpost/envelope"
)

type partitionID struct {
	topic  string
	number int32
}

func idOf(p envelope.Position) partitionID { return partitionID{p.Topic, p.Partition} }

func (id partitionID) at(offset int64) envelope.Position {
	return envelope.Position{Topic: id.topic, Partition: id.number, Offset: offset}
}

// partition is the state of one that is assigned to this reader.
type partition struct {
	id partitionID
	// next is the offset after the last record read, and reported the last that a batch has named.
	next, reported int64
	// first is the offset at which the reading began. The record before that is fetched only as a witness.
	first      int64
	lastDelete lastDelete

	// While transactions are assembled, events wait here for their turn.
	queue  []envelope.Event
	queued int // bytes
	paused bool
	// taken is the last event that has left the queue: the LSN of its transaction's END, and its order.
	taken struct {
		lsn   uint64
		order int64
	}
}

// lastDelete is the key of a partition's latest record, if that was a delete.
type lastDelete struct {
	key []byte
	set bool
}

func (d *lastDelete) note(e *envelope.Event) {
	if d.set = e.Op == envelope.OpDelete && !e.Tombstone; d.set {
		d.key = append(d.key[:0], e.Record.Key...)
	}
}

// covers reports whether a record is only the tombstone of that delete.
func (d *lastDelete) covers(key, value []byte) bool {
	return d.set && value == nil && bytes.Equal(d.key, key)
}
