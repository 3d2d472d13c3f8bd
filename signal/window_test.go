package signal_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/walpost/walpost/signal"
)

const keys, chunkSize = 6, 2

// row has a small value and a large one, each the number of the transaction that wrote it. In a change,
// a large value of zero is one that was left unchanged and is not in the log.
type row struct{ small, large int }

// commit is a transaction of one change. Its id is its place in the log, from 1.
type commit struct {
	key     byte
	row     row
	deleted bool
}

// published is all that survives a crash.
type published struct {
	topic    map[byte]row
	streamed int // commits
	unseen   []uint32
	next     byte // the first key that is not backfilled
}

func (p published) clone() published {
	p.topic, p.unseen = maps.Clone(p.topic), slices.Clone(p.unseen)
	return p
}

type pending struct {
	*signal.Window[row]
	from  byte
	chunk map[byte]row // nil until it is read
}

// world is a table, its log, and a connector that backfills it while streaming.
type world struct {
	log       []commit
	invisible map[int]bool // by id
	initial   map[byte]row

	published
	stored  published
	windows []*pending
}

// table is what a query sees.
func (w *world) table() map[byte]row {
	table := maps.Clone(w.initial)
	for i, c := range w.log {
		if !w.invisible[i+1] {
			apply(table, c)
		}
	}
	return table
}

func apply(table map[byte]row, c commit) {
	switch {
	case c.deleted:
		delete(table, c.key)
	case c.row.large == 0:
		table[c.key] = row{c.row.small, table[c.key].large}
	default:
		table[c.key] = c.row
	}
}

func (w *world) write(t *rapid.T) {
	key, id := rapid.ByteRange(0, keys-1).Draw(t, "key"), len(w.log)+1
	for locked := range w.invisible {
		if w.log[locked-1].key == key {
			t.Skip("the row is locked until its last writer is visible")
		}
	}
	c := commit{key: key, row: row{id, id}}
	if _, exists := w.table()[key]; exists {
		switch rapid.IntRange(0, 2).Draw(t, "kind") {
		case 0:
			c.deleted = true
		case 1:
			c.row.large = 0
		}
	}
	if w.log = append(w.log, c); rapid.Bool().Draw(t, "late") {
		w.invisible[id] = true
	}
}

func (w *world) reveal(t *rapid.T) {
	if len(w.invisible) == 0 {
		t.Skip("all are visible")
	}
	delete(w.invisible, rapid.SampledFrom(slices.Sorted(maps.Keys(w.invisible))).Draw(t, "transaction"))
}

func (w *world) stream(*rapid.T) {
	if w.streamed == len(w.log) {
		return
	}
	c := w.log[w.streamed]
	w.streamed++
	w.unseen = append(w.unseen, uint32(w.streamed))
	apply(w.topic, c)
	for _, p := range w.windows {
		if c.deleted || c.row.large != 0 {
			p.Supersede([]byte{c.key})
		} else {
			p.Amend([]byte{c.key}, c.row, 16)
		}
	}
}

func (w *world) sees(xid uint32) bool { return !w.invisible[int(xid)] }

func (w *world) open(*rapid.T) {
	from := w.next
	if n := len(w.windows); n > 0 {
		from = w.windows[n-1].from + chunkSize
	}
	if from < keys {
		w.windows = append(w.windows, &pending{Window: signal.Open[row](w.unseen), from: from})
	}
}

func (w *world) read(*rapid.T) {
	i := slices.IndexFunc(w.windows, func(p *pending) bool { return p.chunk == nil })
	if i < 0 {
		return
	}
	p := w.windows[i]
	p.chunk = w.table()
	maps.DeleteFunc(p.chunk, func(key byte, _ row) bool { return key < p.from || key >= p.from+chunkSize })
	p.Fill(w.sees, uint64(len(w.log)))
}

func (w *world) close(t *rapid.T) {
	if len(w.windows) > 0 && w.windows[0].Spoilt() {
		w.windows = nil
	}
	if len(w.windows) == 0 || !w.windows[0].Closes(uint64(w.streamed)) {
		return
	}
	p := w.windows[0]
	for key, r := range p.chunk {
		amendments, kept := p.Row([]byte{key})
		if !kept {
			continue
		}
		for _, newer := range amendments {
			r.small = newer.small
		}
		if was, ok := w.topic[key]; ok && (r.small < was.small || (was.large != 0 && r.large < was.large)) {
			t.Fatalf("key %d goes back from %v to %v", key, was, r)
		}
		if r.small > w.streamed {
			t.Fatalf("key %d is published as %v ahead of the stream, which will take it back", key, r)
		}
		w.topic[key] = r
	}
	w.windows, w.next = w.windows[1:], p.from+chunkSize
}

func TestTopicEqualsTableAfterAnyInterleaving(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := &world{invisible: map[int]bool{}, initial: map[byte]row{}, published: published{topic: map[byte]row{}}}
		for key := range byte(keys) {
			w.initial[key] = row{-1, -1}
		}
		w.stored = w.clone()
		// One run of rapid's own is too short to reach the rare interleavings.
		for range 8 {
			t.Repeat(map[string]func(*rapid.T){
				"write": w.write, "reveal": w.reveal, "stream": w.stream, "open": w.open, "read": w.read, "close": w.close,
				"prune":  func(*rapid.T) { w.unseen = slices.DeleteFunc(w.unseen, w.sees) },
				"commit": func(*rapid.T) { w.stored = w.clone() },
				"crash": func(t *rapid.T) {
					if rapid.IntRange(0, 3).Draw(t, "luck") == 0 {
						w.published, w.windows = w.stored.clone(), nil
					}
				},
			})
			for clear(w.invisible); w.next < keys || w.streamed < len(w.log); {
				w.open(t)
				w.read(t)
				w.stream(t)
				w.close(t)
			}
			if diff := cmp.Diff(w.table(), w.topic, cmp.AllowUnexported(row{})); diff != "" {
				t.Fatalf("(-table +topic):\n%s", diff)
			}
			// Again, for a new consumer.
			w.topic, w.next, w.windows = map[byte]row{}, 0, nil
			w.stored = w.clone()
		}
	})
}

func TestAWindowThatWouldGrowWithoutBoundIsSpoilt(t *testing.T) {
	w := signal.Open[row](nil)
	for range 100 {
		w.Amend([]byte("key"), row{}, 1<<20)
		w.Supersede([]byte("other"))
	}
	if w.Fill(func(uint32) bool { return true }, 0); !w.Spoilt() || w.Closes(1) {
		t.Errorf("spoilt %t, closes %t", w.Spoilt(), w.Closes(1))
	}
}
