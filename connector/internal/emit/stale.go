package emit

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/connector/internal/plan"
	"github.com/walpost/walpost/connector/internal/tuple"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/offsets"
)

// Stale is a key whose last record in a partition is from before a cut, and is no delete.
type Stale struct {
	Partition int32
	Key       []byte
	// Exact is the key's part of the record's exact-value header, if there is one.
	Exact []byte
	// Version and Cause are those of the delete.
	Version envelope.Version
	Cause   envelope.Missed

	// Row holds the key's values. It is nil if the table is gone, or no longer has a key of that kind.
	Row tuple.Row
	// InTable is set if the table has a row with that key now.
	InTable bool
	// Republished is set if the stream has just published a record with the same key bytes.
	Republished bool
}

// Deleter makes the deletes for the stale keys of one sweep. Their records belong to no source transaction.
type Deleter struct {
	emitter *Emitter
	cut     *offsets.Cut
	// table is nil if the table is gone.
	table *Table
	// CanResend is set if the caller can have a row published again.
	CanResend bool
}

// Deleter returns the deleter for a table's topic. Source is nil if the table is gone.
func (e *Emitter) Deleter(ctx context.Context, source *catalog.Table, cut *offsets.Cut) (*Deleter, error) {
	d := &Deleter{emitter: e, cut: cut}
	if source == nil {
		return d, nil
	}
	// Only the key is known of a stale row, whatever the table's replica identity.
	keyOnly := *source
	keyOnly.FullIdentity, keyOnly.Columns = false, slices.Clone(source.Columns)
	for i := range keyOnly.Columns {
		keyOnly.Columns[i].Identity = slices.Contains(source.Key, i)
	}
	table, err := e.Table(ctx, &keyOnly)
	if err == nil && table.Topic.Name == cut.Topic && table.sweepable() {
		d.table = table
	}
	return d, err
}

// Shape describes the table's columns. It is nil if there is no table to make deletes for.
func (d *Deleter) Shape() *envelope.Table {
	if d.table == nil {
		return nil
	}
	return d.table.Shape()
}

// Exclusive reports whether the connector is known to send no other table's records to the topic.
func (d *Deleter) Exclusive() bool {
	e := d.emitter
	return len(e.routing.sources[d.cut.Topic]) <= 1 && (d.table != nil || !e.cfg.Reroutes())
}

// Outcome is what became of a stale key.
type Outcome int

// The outcomes.
const (
	// Kept means that nothing was sent.
	Kept Outcome = iota
	// Deleted means that the key's record is void now.
	Deleted
	// Displaced is Deleted, for a key that has other bytes or another partition today. A consumer that decodes keys
	// takes both forms for one, so the caller must have the row published again if it exists.
	Displaced
)

// Delete adds a delete and a tombstone for a stale key, with the bytes and in the partition of its last record.
func (d *Deleter) Delete(ctx context.Context, stale *Stale) (Outcome, error) {
	if stale.Row == nil {
		return d.tombstoneOnly(stale), nil
	}
	records, err := d.encode(ctx, stale, stale.Cause)
	if err != nil || len(records) == 0 {
		return Kept, err
	}
	e, outcome := d.emitter, Deleted
	if !bytes.Equal(records[0].Key, stale.Key) ||
		e.topics.PartitionOf(d.cut.Topic, stale.Key, int32(len(d.cut.Ends))) != stale.Partition {
		outcome = Displaced
	}
	alive := stale.InTable || stale.Republished
	switch {
	case outcome == Deleted && stale.Republished, outcome == Displaced && alive && !d.CanResend:
		return Kept, nil
	case outcome == Displaced && alive:
		if records, err = d.encode(ctx, stale, envelope.MissedMoved); err != nil || len(records) == 0 {
			return Kept, err
		}
		records = records[len(records)-1:] // The row was not deleted, so the tombstone goes alone if there is one.
	default:
		e.count(d.table, envelope.OpDelete)
	}
	for _, record := range records {
		d.put(stale, record.Value, record.Headers, record.Timestamp)
	}
	return outcome, nil
}

// encode returns the records that the stream would send for the row's delete. Their bytes are in the batch.
func (d *Deleter) encode(ctx context.Context, stale *Stale, cause envelope.Missed) ([]kgo.Record, error) {
	e, now := d.emitter, time.Now()
	event := &plan.Event{
		Op: envelope.OpDelete, Before: stale.Row, KeyOnly: true, Version: stale.Version, Time: now, Now: now,
	}
	mark := e.batch.Mark()
	defer e.batch.Replace(mark, nil)
	if err := e.delete(ctx, d.table, event, missedHeader(cause)); err != nil {
		return nil, err
	}
	return slices.Clone(e.batch.Since(mark)), nil
}

// tombstoneOnly removes a key for which no delete event can be made.
func (d *Deleter) tombstoneOnly(stale *Stale) Outcome {
	e := d.emitter
	// Transforms may be there to keep tombstones from the topic.
	transformed := len(e.cfg.Transforms) > 0 && (d.table == nil || !d.table.plan.Transformed.Intact)
	if stale.Republished || !e.cfg.Events.Tombstones || transformed {
		return Kept
	}
	cause := stale.Cause
	if d.table != nil {
		cause = envelope.MissedMoved // The table has another key by now, under which the row may exist.
	}
	version, _ := stale.Version.MarshalText() // It cannot fail.
	headers := append(e.headers(missedHeader(cause)), kgo.RecordHeader{Key: envelope.HeaderVersion, Value: version})
	if stale.Exact != nil {
		headers = append(headers, kgo.RecordHeader{Key: envelope.HeaderExact, Value: stale.Exact})
	}
	d.put(stale, nil, headers, time.Now())
	return Deleted
}

func missedHeader(cause envelope.Missed) []kgo.RecordHeader {
	return []kgo.RecordHeader{{Key: envelope.HeaderMissed, Value: []byte(cause)}}
}

func (d *Deleter) put(stale *Stale, value []byte, headers []kgo.RecordHeader, now time.Time) {
	batch := d.emitter.batch
	batch.Add(d.cut.Topic, batch.Keep(append(batch.Room(), stale.Key...)), value, headers, now)
	batch.Pin(stale.Partition)
}
