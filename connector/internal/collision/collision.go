// Package collision finds the rows that a transaction's deletes would wrongly remove from a topic.
//
// A deferrable key lets two rows share a key until the end of a transaction. A topic holds one row for each key, the
// last one written. If the last change to a key puts a row there or updates one, that row has the key in the end, and
// the topic is right. If the last change takes a row away, another row may remain, and must be sent again.
// That can only happen to a key at which a row has arrived in the same transaction.
package collision

import (
	"hash/maphash"
	"slices"

	"github.com/walpost/walpost/connector/internal/tuple"
)

const (
	// budget is the size of the rows that are kept. Beyond it the oldest keys go to a filter of filterWords words.
	budget      = 4 << 20
	filterWords = 1 << 17
	// slotBytes is about what a key costs without its rows.
	slotBytes = 128
)

// Key stands for one record key of one table.
type Key [2]uint64

var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

// KeyOf returns the Key for bytes that name a table and a record key.
func KeyOf(encoded []byte) Key {
	return Key{maphash.Bytes(seeds[0], encoded), maphash.Bytes(seeds[1], encoded)}
}

// Tracker follows the rows that arrive at keys in one transaction, in bounded memory. Its zero value is ready to use.
type Tracker struct {
	slots map[Key]*slot
	// order has the keys of slots, oldest first.
	order []Key
	bytes int
	// forgotten is a Bloom filter of the keys at which rows have arrived that are no longer kept.
	forgotten []uint64
}

// slot is what is known of one key.
type slot struct {
	// rows have arrived and not left, in order.
	rows []tuple.Row
	// vacated is set once the row that the key had before the transaction has left, or is among rows.
	vacated bool
}

// Reset begins a new transaction.
func (t *Tracker) Reset() { *t = Tracker{} }

// Arrive notes a row that is inserted, or whose key has changed.
func (t *Tracker) Arrive(key Key, row tuple.Row) {
	s := t.slots[key]
	if s == nil {
		if t.slots == nil {
			t.slots = map[Key]*slot{}
		}
		s = &slot{}
		t.slots[key], t.order, t.bytes = s, append(t.order, key), t.bytes+slotBytes
	}
	s.rows, t.bytes = append(s.rows, row.Clone()), t.bytes+row.Size()
	t.shrink(budget)
}

// Update notes a change that leaves a row's key alone.
func (t *Tracker) Update(key Key, before, after tuple.Row) {
	if t.slots[key] != nil {
		t.Depart(key, before)
		t.Arrive(key, after)
	}
}

// Depart notes a row that is deleted, or whose key has changed. It returns a row that remains at the key, if it knows
// one. Otherwise unknown says whether one may remain, which only the table can tell.
func (t *Tracker) Depart(key Key, row tuple.Row) (remains tuple.Row, unknown bool) {
	s := t.slots[key]
	if s == nil {
		return nil, t.wasForgotten(key)
	}
	at := slices.IndexFunc(s.rows, func(kept tuple.Row) bool { return slices.EqualFunc(kept, row, tuple.Cell.Equal) })
	if at >= 0 {
		s.rows, t.bytes = slices.Delete(s.rows, at, at+1), t.bytes-row.Size()
	} else {
		s.vacated = true
	}
	if len(s.rows) > 0 {
		return s.rows[len(s.rows)-1], false
	}
	return nil, !s.vacated || t.wasForgotten(key)
}

// Forget drops the rows that are kept, since they cannot be compared with those to come.
func (t *Tracker) Forget() { t.shrink(0) }

// Touch notes that a row has arrived whose values cannot be followed.
func (t *Tracker) Touch(key Key) {
	if t.forgotten == nil {
		t.forgotten = make([]uint64, filterWords)
	}
	word, bits := key.inFilter()
	t.forgotten[word] |= bits
}

func (t *Tracker) shrink(to int) {
	for ; t.bytes > to; t.order = t.order[1:] {
		key := t.order[0]
		for _, row := range t.slots[key].rows {
			t.bytes -= row.Size()
		}
		t.bytes -= slotBytes
		delete(t.slots, key)
		t.Touch(key)
	}
}

func (t *Tracker) wasForgotten(key Key) bool {
	word, bits := key.inFilter()
	return t.forgotten != nil && t.forgotten[word]&bits == bits
}

// inFilter returns the key's word in the filter, and up to four bits in that word.
func (k Key) inFilter() (word, bits uint64) {
	for shift := 0; shift < 24; shift += 6 {
		bits |= 1 << (k[1] >> shift & 63)
	}
	return k[0] % filterWords, bits
}
