package envelope

import (
	"bytes"
	"cmp"
	"fmt"
	"strconv"
)

// Version orders the events of one key, and is the same each time an event is sent. It is the
// envelope's source.sequence.
//
// A change's own LSN cannot do this: a transaction may write early and commit late, and so put a
// low LSN on a row that a snapshot has already read. Commit order decides first, therefore.
// Events of one key with equal versions stand in the order of their Kafka partition.
type Version struct {
	// Commit is where the previous commit in the log ends, or the snapshot's point if that is later.
	// After a move to another cluster it is raised by a constant, so that it never falls.
	Commit uint64
	// Change is the LSN of the change. A snapshot's rows have one below that of any change yet to come.
	Change uint64
}

// Compare returns -1, 0 or +1 as v is older than, the same as or newer than other.
func (v Version) Compare(other Version) int {
	return cmp.Or(cmp.Compare(v.Commit, other.Commit), cmp.Compare(v.Change, other.Change))
}

// AppendText appends the form that source.sequence has: ["24023119","24023128"].
func (v Version) AppendText(dst []byte) ([]byte, error) {
	dst = strconv.AppendUint(append(dst, `["`...), v.Commit, 10)
	dst = strconv.AppendUint(append(dst, `","`...), v.Change, 10)
	return append(dst, `"]`...), nil
}

// MarshalText returns the form that source.sequence has.
func (v Version) MarshalText() ([]byte, error) { return v.AppendText(nil) }

// UnmarshalText reads a source.sequence. A null, which Debezium writes for a part it does not know, is zero.
func (v *Version) UnmarshalText(text []byte) error {
	inner, opened := bytes.CutPrefix(text, []byte("["))
	inner, closed := bytes.CutSuffix(inner, []byte("]"))
	first, second, _ := bytes.Cut(inner, []byte(","))
	commit, commitOK := versionPart(first)
	change, changeOK := versionPart(second)
	if !opened || !closed || !commitOK || !changeOK {
		return fmt.Errorf(`%.64q is not a sequence like ["24023119","24023128"]`, text)
	}
	*v = Version{Commit: commit, Change: change}
	return nil
}

func versionPart(text []byte) (uint64, bool) {
	if string(text) == "null" {
		return 0, true
	}
	if len(text) < 3 || text[0] != '"' || text[len(text)-1] != '"' {
		return 0, false
	}
	n, err := strconv.ParseUint(string(text[1:len(text)-1]), 10, 64)
	return n, err == nil
}
