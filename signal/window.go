package signal

import "slices"

// maxWindowBytes bounds what a window remembers of the stream. Past it the window is spoilt.
const maxWindowBytes = 16 << 20

// Window merges one chunk of a table, read beside the stream, into that stream, so that no row of the chunk is
// older than what was published before it.
//
// A window is opened before its chunk is read. From then on it is told of each streamed change to the table. Once the
// stream has passed all that the read could see, it is closed between two transactions, and says what is left of
// each row. That leaves the changes that were streamed before it opened: the read must have seen those, and
// [Window.Fill] checks that it did.
//
// C is a change to a row. A Window is not safe for concurrent use.
type Window[C any] struct {
	unseen  []uint32
	effects map[string]effect[C]
	bytes   int

	filled, spoilt bool
	closesAt       uint64
}

// effect is what the stream did to one key. If superseded is not set, there are amendments.
type effect[C any] struct {
	superseded bool
	amendments []C
}

// Open returns a window for a read that has not begun. Unseen holds every transaction that has been streamed,
// wholly or in part, and is not known to be visible to queries.
func Open[C any](unseen []uint32) *Window[C] {
	return &Window[C]{unseen: slices.Clone(unseen), effects: map[string]effect[C]{}}
}

// Supersede notes that the stream has deleted the row with this key, or has published all of it.
func (w *Window[C]) Supersede(key []byte) {
	if !w.effects[string(key)].superseded && w.remember(len(key)) {
		w.effects[string(key)] = effect[C]{superseded: true}
	}
}

// Amend notes a change, of size bytes, that did not publish all of its row. The chunk's copy of that row may be
// the only one to come, and so is brought up to date instead of being dropped.
func (w *Window[C]) Amend(key []byte, change C, size int) {
	if e := w.effects[string(key)]; !e.superseded && w.remember(len(key)+size) {
		w.effects[string(key)] = effect[C]{amendments: append(e.amendments, change)}
	}
}

func (w *Window[C]) remember(size int) bool {
	const perEntry = 64
	if w.bytes += size + perEntry; w.bytes > maxWindowBytes {
		w.Spoil()
	}
	return !w.spoilt
}

// Spoil notes a change that cannot be told by key, such as a truncate. The chunk must be read again.
func (w *Window[C]) Spoil() { w.spoilt, w.effects = true, nil }

// Spoilt reports whether the chunk must be read again.
func (w *Window[C]) Spoilt() bool { return w.spoilt }

// Fill notes that the chunk has been read. Sees tells which transactions were visible before the read began, and
// those that it saw all commit before closesAt. If it missed one that was streamed earlier, the window is spoilt,
// and Fill returns that transaction and false.
func (w *Window[C]) Fill(sees func(xid uint32) bool, closesAt uint64) (uint32, bool) {
	w.filled, w.closesAt = true, closesAt
	for _, xid := range w.unseen {
		if !sees(xid) {
			w.Spoil()
			return xid, false
		}
	}
	return 0, true
}

// Closes reports whether the chunk is due, given that the stream has delivered every transaction that commits
// before reached, and no part of another.
func (w *Window[C]) Closes(reached uint64) bool {
	return w.filled && !w.spoilt && reached >= w.closesAt
}

// Row says what becomes of the chunk's row with this key: whether it is published, and which changes to apply to it
// first, in order.
func (w *Window[C]) Row(key []byte) ([]C, bool) {
	e := w.effects[string(key)]
	return e.amendments, !e.superseded
}
