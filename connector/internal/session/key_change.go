package session

import (
	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/connector/internal/wal"
	"github.com/walpost/walpost/offsets"
)

// keyPhase says on which side of a change of a table's key the stream is.
type keyPhase int

const (
	currentKey keyPhase = iota
	formerKey
	// uncertainKey uses today's key, and looks for another row with that key after each delete.
	uncertainKey
)

// keyState places a change of key in the stream, which has no message for one.
//
// The change takes an exclusive lock, so each other transaction that writes the table lies wholly before or after it.
// The first write after it follows a new Relation message. Transaction IDs nearly always give the side, but are
// assigned when a transaction first writes, which need not be the order of commits.
type keyState struct {
	// change is nil unless the stream has yet to pass a change of key.
	change *catalog.KeyChange
	phase  keyPhase
	// until is a place in the log after the change.
	until offsets.LSN
	// again is set if the stream has described the table before.
	again bool
}

// keyAfter returns the state for the next Relation message of the same table. The relation may be nil.
func (r *relation) keyAfter() keyState {
	if r == nil {
		return keyState{}
	}
	key := r.key
	key.again = true
	return key
}

// phaseIn returns the phase of a change in transaction t. Described says whether a Relation message has just come.
func (k *keyState) phaseIn(t *wal.Transaction, described bool) keyPhase {
	if k.change == nil || t.Commit >= k.until {
		return currentKey
	}
	switch order := int32(t.XID - k.change.By); {
	case k.change.Ahead:
		return formerKey
	case k.change.By == 0: // The key was dropped, which leaves no trace.
		if described && k.again {
			return currentKey
		}
		return formerKey
	case order > 0 && described:
		return currentKey
	case order > 0, order == 0 && described && (k.again || !k.change.Narrowed):
		return uncertainKey
	default:
		return k.phase
	}
}

// choose returns the description of a table for the present phase.
func (k *keyState) choose(current *catalog.Table, change *catalog.KeyChange) *catalog.Table {
	if k.phase == formerKey && change != nil {
		return change.Former
	}
	return current
}

// unenforced reports whether rows may have shared the key even between transactions, though it is unique today.
func (k *keyState) unenforced() bool {
	return k.phase == uncertainKey || k.phase == formerKey && k.change.Rebuilt
}
