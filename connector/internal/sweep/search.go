package sweep

import (
	"context"
	"encoding/binary"
	"errors"
	"hash/maphash"
	"math"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// maxKeys is how many keys a window holds. That many take about 36 MB, whatever their size.
const maxKeys = 1_600_000

// partitionLog is one partition of a topic that the connector goes on writing to.
type partitionLog interface {
	// read gives each the committed records from one offset up to another, in order, until each returns an error.
	// A record lasts only until each returns.
	read(ctx context.Context, from, to int64, each func(*kgo.Record) error) error
	// end returns the offset after the last record.
	end(ctx context.Context) (int64, error)
	// settle returns once all that the connector had sent or was about to send is in the log.
	settle(ctx context.Context) error
}

// search looks through one window of a partition, which starts at from and ends at cut or when it is full. It gives
// found each record in the window that is no tombstone, and after which the log has no record with the same key.
// It returns where the next window starts.
//
// The connector may publish such a key again at any time. If it tells the window of every key that it publishes, then
// [window.republished] is true for each key that has a later record which the search did not see.
func search(
	ctx context.Context, log partitionLog, w *window, from, cut int64, found func(*kgo.Record) error,
) (int64, error) {
	w.reset()
	errFull, errEmpty := errors.New("the window is full"), errors.New("the window is empty")
	next := cut
	err := log.read(ctx, from, cut, func(record *kgo.Record) error {
		if !w.add(record) {
			next = record.Offset
			return errFull
		}
		return nil
	})
	if err != nil && !errors.Is(err, errFull) {
		return 0, err
	}

	// The first pass does most of the reading, and usually leaves no key. The second pass covers the records that
	// were sent before their keys were in the window.
	position := next
	for _, before := range []func(context.Context) error{context.Context.Err, log.settle} {
		if w.empty() {
			return next, nil
		}
		if err := before(ctx); err != nil {
			return 0, err
		}
		end, err := log.end(ctx)
		if err != nil {
			return 0, err
		}
		err = log.read(ctx, position, end, func(record *kgo.Record) error {
			if w.remove(record.Key) == 0 {
				return errEmpty
			}
			return nil
		})
		if err != nil && !errors.Is(err, errEmpty) {
			return 0, err
		}
		position = end
	}

	first, last := w.span()
	return next, log.read(ctx, first, last+1, func(record *kgo.Record) error {
		if !w.holds(record) {
			return nil
		}
		return found(record)
	})
}

// window remembers where the last record of each key is, in a stretch of a partition. It is safe for concurrent use.
type window struct {
	limit int
	seeds [2]maphash.Seed

	mu    sync.Mutex
	start int64
	keys  map[digest]place
}

// digest stands for a key. If two keys had the same digest, one would be left undeleted: no row is ever lost by that.
type digest [12]byte

// place is an offset from the window's start, and the flag republished.
type place uint32

const republished place = 1 << 31

func newWindow(limit int) *window {
	return &window{limit: limit, seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}, keys: map[digest]place{}}
}

func (w *window) digest(key []byte) (d digest) {
	binary.LittleEndian.PutUint64(d[:], maphash.Bytes(w.seeds[0], key))
	binary.LittleEndian.PutUint32(d[8:], uint32(maphash.Bytes(w.seeds[1], key)))
	return d
}

func (w *window) reset() {
	w.mu.Lock()
	defer w.mu.Unlock()
	clear(w.keys)
}

// add takes in the next record, and reports false if the window has no room for the record.
func (w *window) add(record *kgo.Record) bool {
	if record.Key == nil {
		return true
	}
	d := w.digest(record.Key)
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.keys) == 0 {
		w.start = record.Offset
	}
	_, known := w.keys[d]
	switch {
	case record.Value == nil:
		delete(w.keys, d)
	case record.Offset-w.start > math.MaxInt32, !known && len(w.keys) >= w.limit:
		return false
	default:
		w.keys[d] = place(record.Offset - w.start)
	}
	return true
}

// remove drops a key that has a later record, and returns how many keys are left.
func (w *window) remove(key []byte) int {
	d := w.digest(key)
	w.mu.Lock()
	defer w.mu.Unlock()
	if key != nil {
		delete(w.keys, d)
	}
	return len(w.keys)
}

func (w *window) empty() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.keys) == 0
}

// span returns the offsets of the first and the last record that the window holds.
// If it holds none, last is below first.
func (w *window) span() (first, last int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	first, last = math.MaxInt64, -1
	for _, at := range w.keys {
		offset := w.start + int64(at&^republished)
		first, last = min(first, offset), max(last, offset)
	}
	return first, last
}

// holds reports whether a record is the last one of its key.
func (w *window) holds(record *kgo.Record) bool {
	d := w.digest(record.Key)
	w.mu.Lock()
	defer w.mu.Unlock()
	at, ok := w.keys[d]
	return ok && w.start+int64(at&^republished) == record.Offset
}

// publish notes that the connector is sending a record with a key.
func (w *window) publish(key []byte) {
	d := w.digest(key)
	w.mu.Lock()
	defer w.mu.Unlock()
	if at, ok := w.keys[d]; ok {
		w.keys[d] = at | republished
	}
}

// republished reports whether the connector has sent a record with a key since the key came into the window.
func (w *window) republished(key []byte) bool {
	d := w.digest(key)
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.keys[d]&republished != 0
}
