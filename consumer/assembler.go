package consumer

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/walpost/walpost/envelope"
)

// ErrIncomplete is in the error of a source that cannot find all the events of a transaction.
var ErrIncomplete = errors.New("a transaction is incomplete")

// A transaction that makes no progress is given up only after both of these: time alone may have gone to a slow processor.
const (
	stallTime  = 20 * time.Second
	stallTries = 10
)

// assembler merges the partitions' queues back into transactions. It does no I/O.
//
// The transaction topic gives the order of transactions, and total_order that within one. The next event is the
// least among the heads of the queues, but only once each empty queue is known to have nothing on its way:
// its partition has been read up to the fence, the end that it had when the transaction's END was already there.
type assembler struct {
	topic      string
	partitions map[partitionID]*partition
	reads      func(topic string) (bool, error)
	// wanted says for each schema.table whether its topic is read.
	wanted map[string]bool
	// history is the end that the transaction topic had when a reader without a position began.
	// Compaction may have thinned the transactions before it, so they are taken as they are.
	history   int64
	truncates []envelope.Floor // in order of version

	pending []pendingTransaction
	last    envelope.Boundary
	refence bool // set when a partition is added that the fences may lack
	// ready is set if the last release stopped only because its batch was full.
	ready bool

	current progress
	tries   int
	since   time.Time
}

type pendingTransaction struct {
	envelope.Boundary
	offset int64
	// bound is above the Version.Commit of its events and of all before, and not above that of any later event.
	bound uint64
	fence map[partitionID]int64
	// expected counts its events in the topics that are read, and unread the others.
	expected, unread int64
}

// progress is how far the first pending transaction has come.
type progress struct {
	events       []envelope.Event // taken from the queues, and not yet in a batch
	bytes        int
	count        int64
	begun, split bool
}

func newAssembler(topic string, partitions map[partitionID]*partition, reads func(string) (bool, error)) *assembler {
	return &assembler{topic: topic, partitions: partitions, reads: reads, wanted: map[string]bool{}}
}

// reset forgets what was read, and reports whether part of a transaction had gone out.
func (a *assembler) reset() (split bool) {
	split = a.current.split
	*a = assembler{topic: a.topic, partitions: a.partitions, reads: a.reads, wanted: a.wanted, truncates: a.truncates}
	return split
}

func (a *assembler) add(b envelope.Boundary, offset int64) {
	// After a crash Debezium sends some transactions again. On a new cluster LSNs fall too, but not the time.
	if b.End && (b.Base+b.LSN > a.last.Base+a.last.LSN || b.Time.After(a.last.Time)) {
		a.pending, a.last = append(a.pending, pendingTransaction{Boundary: b, offset: offset, bound: b.Base + b.LSN}), b
	}
}

// learn takes the truncates out of a batch's floors, to put them in their place among the events.
func (a *assembler) learn(batch *Batch) {
	for _, table := range batch.Tables {
		a.wanted[table.Schema+"."+table.Name] = true
	}
	batch.Floors = slices.DeleteFunc(batch.Floors, func(f envelope.Floor) bool {
		if f.Cause == envelope.FloorTruncate {
			a.truncates = append(a.truncates, f)
		}
		return f.Cause == envelope.FloorTruncate
	})
	slices.SortStableFunc(a.truncates, func(x, y envelope.Floor) int { return x.Version.Compare(y.Version) })
}

func (a *assembler) unfenced() bool {
	if a.refence {
		for i := range a.pending {
			a.pending[i].fence = nil
		}
	}
	return len(a.pending) > 0 && a.pending[len(a.pending)-1].fence == nil
}

// fence takes the partitions' ends, listed after the last call of add.
func (a *assembler) fence(ends map[partitionID]int64) {
	for i := len(a.pending) - 1; i >= 0 && a.pending[i].fence == nil; i-- {
		a.pending[i].fence = ends
	}
}

func (a *assembler) stalled(now time.Time) bool {
	return a.tries >= stallTries && now.Sub(a.since) >= stallTime
}

// excuse stops waiting for partitions that have given nothing although all before their fence is committed:
// compaction has removed their last records.
func (a *assembler) excuse(stable map[partitionID]int64) {
	for id, p := range a.partitions {
		if len(a.pending) > 0 && len(p.queue) == 0 && stable[id] >= a.pending[0].fence[id] {
			p.next = max(p.next, a.pending[0].fence[id])
		}
	}
}

// release moves into the batch all that is in order, up to the size of a batch.
func (a *assembler) release(batch *Batch, now time.Time) error {
	var ends []int // of each transaction in batch.Events
	emit := func(xid uint64, at time.Time) int {
		batch.Events = append(batch.Events, a.current.events...)
		if len(a.current.events) > 0 || a.current.split {
			batch.Transactions, ends = append(batch.Transactions, envelope.Transaction{XID: xid, Time: at}), append(ends, len(batch.Events))
		}
		size := a.current.bytes
		clear(a.current.events)
		a.current.events, a.current.bytes = a.current.events[:0], 0
		return size
	}
	done := map[*partition]int64{}
	a.ready = false
	for size := 0; !a.ready; a.ready = size >= batchBytes {
		if !a.current.begun {
			a.takeLoose()
			size += emit(0, time.Time{})
			if a.settle(done); len(a.pending) == 0 || size >= batchBytes {
				a.ready = size >= batchBytes
				break
			}
		}
		t := &a.pending[0]
		complete, err := a.advance(t, now)
		if err != nil {
			return err
		}
		if !complete {
			// A batch is Partial only if it holds nothing else, so that what is complete can always be committed.
			if a.ready = a.current.bytes >= batchBytes; a.ready && len(batch.Events) == 0 {
				emit(t.XID, t.Time)
				batch.Partial, a.current.split = true, true
			}
			break
		}
		size += emit(t.XID, t.Time)
		a.pending, a.current = a.pending[1:], progress{events: a.current.events}
		a.settle(done)
	}
	start := 0
	for i, end := range ends {
		batch.Transactions[i].Events, start = batch.Events[start:end:end], end
	}
	// An empty batch between the parts of a transaction is Partial too.
	if batch.Partial = batch.Partial || a.current.split; !batch.Partial {
		for p, offset := range done {
			if offset != p.reported {
				batch.Next, p.reported = append(batch.Next, p.id.at(offset)), offset
			}
		}
	}
	return nil
}

// settle notes where each partition would resume now, between two transactions.
func (a *assembler) settle(done map[*partition]int64) {
	for _, p := range a.partitions {
		switch {
		case p.id.topic == a.topic:
			offset := p.next
			if len(a.pending) > 0 {
				offset = a.pending[0].offset
			}
			// While there is no position, a restart knows that the history is still being read.
			if offset >= a.history {
				done[p] = offset
			}
		case len(p.queue) > 0:
			done[p] = p.queue[0].Record.Offset
		default:
			done[p] = p.next
		}
	}
}

// takeLoose takes the heads that belong to no transaction: a snapshot's rows, and changes from before the
// connector provided transaction metadata. Those wait until it does.
func (a *assembler) takeLoose() {
	provided := a.partitions[partitionID{a.topic, 0}] != nil
	for _, p := range a.partitions {
		for len(p.queue) > 0 && p.queue[0].Order == 0 && a.current.bytes < batchBytes {
			if !provided && p.queue[0].Op != envelope.OpRead {
				break
			}
			a.take(p)
		}
	}
}

func (a *assembler) take(p *partition) {
	size := sizeOf(&p.queue[0])
	a.current.events, a.current.bytes = append(a.current.events, p.queue[0]), a.current.bytes+size
	p.drop(size)
}

func (p *partition) drop(size int) {
	p.queue[0] = envelope.Event{}
	p.queue, p.queued = p.queue[1:], p.queued-size
}

// advance takes events of t for as long as the next is certain, and reports whether it has all.
func (a *assembler) advance(t *pendingTransaction, now time.Time) (complete bool, _ error) {
	if err := a.count(t); err != nil {
		return false, err
	}
	c := &a.current
	for c.bytes < batchBytes {
		p, certain := a.earliest(t)
		if !certain {
			a.wait(now)
			return false, nil
		}
		if p == nil {
			return a.finish(t, now)
		}
		if e := &p.queue[0]; e.Order != 0 && e.Origin.XID == t.XID {
			// An END from an earlier release does not give the base.
			t.bound = max(t.bound, e.Version.Commit+1)
			if p.taken.lsn == t.Base+t.LSN && e.Order <= p.taken.order { // sent again after a crash
				p.drop(sizeOf(e))
				continue
			}
			// Debezium may write an END before the events that it counts, so an earlier one may still be on its way.
			if e.Order-1 > c.count+t.unread && t.offset >= a.history && !a.stalled(now) {
				a.wait(now)
				return false, nil
			}
			if p.taken.lsn, p.taken.order = t.Base+t.LSN, e.Order; e.Op != envelope.OpMessage {
				c.count++
			}
			a.takeTruncates(t, func(v envelope.Version) bool { return v.Compare(e.Version) <= 0 })
		}
		a.tries, c.begun = 0, true
		a.take(p)
	}
	return false, nil
}

// earliest returns the partition whose head comes next, or nil if none has anything up to the end of t.
func (a *assembler) earliest(t *pendingTransaction) (earliest *partition, certain bool) {
	certain = t.fence != nil
	for id, p := range a.partitions {
		if len(p.queue) == 0 {
			certain = certain && (id.topic == a.topic || p.next >= t.fence[id])
			continue
		}
		switch e := &p.queue[0]; {
		case e.Order == 0, e.Origin.XID != t.XID && e.Version.Commit < t.bound: // a snapshot's row, or of an earlier transaction
			return p, true
		case e.Origin.XID == t.XID && (earliest == nil || e.Order < earliest.queue[0].Order):
			earliest = p
		}
	}
	return earliest, certain
}

func (a *assembler) wait(now time.Time) {
	if a.tries++; a.tries == 1 {
		a.since = now
	}
}

func (a *assembler) count(t *pendingTransaction) error {
	t.expected, t.unread = 0, 0
	for table, count := range t.Events {
		if wanted, err := a.wants(table); err != nil {
			return err
		} else if wanted {
			t.expected += count
		} else {
			t.unread += count
		}
	}
	return nil
}

// finish compares what has come with the END's counts.
func (a *assembler) finish(t *pendingTransaction, now time.Time) (complete bool, _ error) {
	if a.current.count < t.expected && t.offset >= a.history {
		if a.wait(now); a.stalled(now) {
			return false, fmt.Errorf("%w: %d of the %d events of transaction %d (%s) are missing; compaction has removed them, or a transform",
				ErrIncomplete, t.expected-a.current.count, t.expected, t.XID, partitionID{a.topic, 0}.at(t.offset))
		}
		return false, nil
	}
	a.tries = 0
	a.takeTruncates(t, func(v envelope.Version) bool { return v.Commit < t.bound })
	return true, nil
}

var notInTopics = regexp.MustCompile(`[^A-Za-z0-9._-]`)

func (a *assembler) wants(table string) (wanted bool, err error) {
	wanted, known := a.wanted[table]
	// Logical messages are counted as "message", and by Debezium under the name of a Java object.
	if !known && strings.Contains(table, ".") && !strings.Contains(table, "$LogicalDecodingMessageId") {
		prefix := a.topic[:strings.LastIndexByte(a.topic, '.')+1]
		wanted, err = a.reads(prefix + notInTopics.ReplaceAllString(table, "_"))
		a.wanted[table] = wanted
	}
	return wanted, err
}

func (a *assembler) takeTruncates(t *pendingTransaction, due func(envelope.Version) bool) {
	for ; len(a.truncates) > 0 && due(a.truncates[0].Version); a.truncates = a.truncates[1:] {
		f := a.truncates[0]
		a.current.events = append(a.current.events, envelope.Event{
			Op: envelope.OpTruncate, Version: f.Version,
			Origin: envelope.Origin{Schema: f.Schema, Table: f.Name, XID: t.XID, Time: t.Time},
			Record: envelope.Record{Position: envelope.Position{Topic: f.Topic, Partition: -1, Offset: -1}},
		})
	}
}
