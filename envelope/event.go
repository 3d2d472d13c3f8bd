package envelope

import (
	"fmt"
	"iter"
	"slices"
	"time"
)

// Position is a place in a Kafka topic.
type Position struct {
	Topic     string
	Partition int32
	Offset    int64
}

// String names the position as error messages do.
func (p Position) String() string {
	return fmt.Sprintf("topic %s, partition %d, offset %d", p.Topic, p.Partition, p.Offset)
}

// Record is a Kafka record, still encoded.
type Record struct {
	Position
	// Key is nil for a table without one, and Value for a tombstone.
	Key, Value []byte
	Headers    []Header
	Time       time.Time
}

// Header is a header of a [Record].
type Header struct {
	Key   string
	Value []byte
}

// Header returns the value of the last header with this key, or nil.
func (r *Record) Header(key string) []byte {
	for _, header := range slices.Backward(r.Headers) {
		if header.Key == key {
			return header.Value
		}
	}
	return nil
}

// Event is one change to one row, a truncate, or a logical decoding message.
//
// It refers to the memory of its record, and so to that of the records fetched with it.
// Copy out whatever is to be kept for long.
type Event struct {
	Op Op
	// Version is zero on a tombstone that Debezium wrote.
	Version Version
	// Key is empty for a table without one.
	Key Row
	// Before holds the whole old row only under REPLICA IDENTITY FULL. Otherwise it is empty on
	// an update, and on a delete has made-up values outside the key.
	Before Row
	// After is empty on a delete.
	After Row
	// Origin says where and when the change was made.
	Origin Origin
	// Order is the event's place in its transaction, from 1. It is zero without provide.transaction.metadata.
	Order int64
	// Tombstone marks a delete that was read from a tombstone, which may be all that compaction has left of it.
	// It has a key and no rows.
	Tombstone bool
	Record    Record
}

// Origin is the envelope's source block.
type Origin struct {
	// Connector is the connector's topic.prefix.
	Connector               string
	Database, Schema, Table string
	// Incremental marks a row of an incremental snapshot.
	Incremental bool
	// XID is the id of the transaction, or zero.
	XID uint64
	// Time is when the transaction committed, or when the snapshot was taken.
	Time time.Time
}

// Table returns the name of the event's table as schema.table.
func (e *Event) Table() string { return e.Origin.Schema + "." + e.Origin.Table }

// Changed returns the columns that the event may have changed. Without an old row to compare with,
// that is every column of the new row but for unchanged TOAST values.
func (e *Event) Changed() []string {
	var names []string
	for name, after := range e.After.All() {
		before := e.Before.Get(name)
		same := before.Exists() && !before.Unchanged() && before.equal(after)
		if !same && !after.Unchanged() && !after.Reselected() {
			names = append(names, name)
		}
	}
	return names
}

// RowKind is the part that a row plays in a changelog.
type RowKind string

// The kinds of row, as Flink prints them.
const (
	Insert       RowKind = "+I"
	UpdateBefore RowKind = "-U"
	UpdateAfter  RowKind = "+U"
	Delete       RowKind = "-D"
)

// Changelog yields the rows that the event adds to its table and takes from it.
// Where the event has no old row, its key stands for that.
func (e *Event) Changelog() iter.Seq2[RowKind, Row] {
	return func(yield func(RowKind, Row) bool) {
		old := e.Before
		if old.Len() == 0 {
			old = e.Key
		}
		switch e.Op {
		case OpCreate, OpRead:
			yield(Insert, e.After)
		case OpUpdate:
			_ = yield(UpdateBefore, old) && yield(UpdateAfter, e.After)
		case OpDelete:
			yield(Delete, old)
		default:
		}
	}
}

// Transaction is a transaction of the source database, with its events in the order in which it made them.
// Rows of a snapshot belong to no transaction, and come in ones whose XID is zero.
type Transaction struct {
	XID    uint64
	Time   time.Time
	Events []Event
}

// Boundary is a record of the transaction topic.
type Boundary struct {
	// End is false at the beginning of a transaction, and true at its end.
	End bool
	XID uint64
	// LSN is that of the first change at the beginning, and just past the commit at the end.
	LSN  uint64
	Time time.Time
	// Events counts the transaction's events by schema.table. It is set at the end.
	Events map[string]int64
	// Base is what the connector adds to LSNs in versions. It is zero until a move to another cluster.
	Base uint64
}
