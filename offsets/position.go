// Package offsets holds what a connector must remember between runs: how far it has published, and how far its
// snapshots and signals have come. It reads and writes that in walpost's own topic, and in Kafka Connect's format.
package offsets

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// LSN is a place in PostgreSQL's write-ahead log. Its text is PostgreSQL's, such as 16/B374D848.
type LSN uint64

// String returns PostgreSQL's form.
func (l LSN) String() string { return fmt.Sprintf("%X/%X", uint64(l)>>32, uint64(l)&0xFFFFFFFF) }

// MarshalText returns PostgreSQL's form.
func (l LSN) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText reads PostgreSQL's form.
func (l *LSN) UnmarshalText(text []byte) error {
	first, second, _ := strings.Cut(string(text), "/")
	high, highErr := strconv.ParseUint(first, 16, 32)
	low, lowErr := strconv.ParseUint(second, 16, 32)
	if highErr != nil || lowErr != nil {
		return fmt.Errorf("%.32q is not an LSN like 16/B374D848", text)
	}
	*l = LSN(high<<32 | low)
	return nil
}

// Position is a place in the stream of changes. Positions rise strictly as the stream is read, and each change has
// the same one whenever it is sent.
//
// An LSN alone has neither property: the rows of one COPY share theirs, and a transaction that wrote first may
// commit last.
type Position struct {
	// Commit is where the commit record of the change's transaction begins. Every transaction that commits before
	// it is done, so it is also where the slot resumes, and how far the slot may be confirmed.
	Commit LSN `json:"commit"`
	// Change is the LSN of the change. It is zero at the start of a transaction.
	Change LSN `json:"change,omitempty"`
	// Nth counts, from 1, the messages that share Commit and Change. It is zero between transactions.
	Nth uint32 `json:"nth,omitempty"`
}

// Between is the position after every transaction that commits before lsn, and before all others.
func Between(lsn LSN) Position { return Position{Commit: lsn} }

// Begin is the position of the BEGIN of the transaction that commits at lsn.
func Begin(lsn LSN) Position { return Position{Commit: lsn, Nth: 1} }

// Next is the position of the change at lsn that follows p in the same transaction.
func (p Position) Next(lsn LSN) Position {
	if lsn <= p.Change {
		return Position{Commit: p.Commit, Change: p.Change, Nth: p.Nth + 1}
	}
	return Position{Commit: p.Commit, Change: lsn, Nth: 1}
}

// InTransaction reports whether a transaction is partly done.
func (p Position) InTransaction() bool { return p.Nth > 0 }

// Compare returns -1, 0 or +1 as p comes before, at or after other.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(p.Commit, other.Commit), cmp.Compare(p.Change, other.Change), cmp.Compare(p.Nth, other.Nth))
}

// String describes the position for a person.
func (p Position) String() string {
	switch {
	case !p.InTransaction():
		return p.Commit.String()
	case p.Change == 0:
		return fmt.Sprintf("%s (at the start of that transaction)", p.Commit)
	default:
		return fmt.Sprintf("%s (in that transaction, after change %d at %s)", p.Commit, p.Nth, p.Change)
	}
}
