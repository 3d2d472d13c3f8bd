package pgsink

import (
	"github.com/walpost/walpost/envelope"
)

// versionOf returns the version under which an event is stored. walpost's is used as it is. Debezium leaves
// out the commit on the rows of a snapshot and in the first transaction after it, and there the LSN stands in.
func versionOf(e *envelope.Event) envelope.Version {
	switch v := e.Version; {
	case v.Commit != 0:
		return v
	case e.Op == envelope.OpRead && !e.Origin.Incremental:
		return envelope.Version{Commit: v.Change} // before every change that is streamed after the snapshot
	default:
		return envelope.Version{Commit: v.Change, Change: v.Change}
	}
}

// admit is the version guard: it reports whether an event is at least as new as what is stored, and the version to store.
func admit(e *envelope.Event, stored, floor envelope.Version) (envelope.Version, bool) {
	v := versionOf(e)
	switch {
	case v == envelope.Version{}: // Debezium's tombstone has only its place in the partition.
		return stored, true
	case v.Compare(floor) < 0:
		return stored, false
	case v.Compare(stored) >= 0:
		return v, true
	case v.Change != 0 && (stored.Change == 0 || e.Version.Commit == 0 && v.Change >= stored.Change):
		// A transaction that was open during Debezium's snapshot has LSNs below the snapshot's.
		return envelope.Version{Commit: stored.Commit, Change: v.Change}, true
	default:
		return stored, false
	}
}

// entry is one key on its way from what the target holds to what it should.
type entry struct {
	key string
	// keyRow has the key's values, for keyPlan.
	keyRow  envelope.Row
	keyPlan *plan

	// inTable says whether the target has a row for the key, deleted or not, and listed whether absent_rows has.
	inTable, listed bool
	version         envelope.Version
	live            bool

	// event is the last one admitted, or nil if there is nothing to write.
	event *envelope.Event
	// row has the last values. If some of them came from earlier, merged has all: one that does not exist is
	// to stay as it is in the table.
	row    envelope.Row
	merged []envelope.Value
	// lacks names the column for whose value the row waits.
	lacks string
	// displaced is set if a key that the target holds equal has taken the row while this key was live.
	displaced bool
}

// stays reports whether the key should have a row on the target, which under soft deletes may be a deleted row.
func (en *entry) stays(soft bool) bool { return en.live || soft && (en.inTable || en.row.Len() > 0) }

// reducer folds events into entries. It does no I/O.
type reducer struct {
	floor envelope.Version
	// preferHeld keeps a value that the target has, rather than take one that the connector read later.
	preferHeld bool
}

func (r reducer) delete(en *entry, e *envelope.Event) {
	if version, ok := admit(e, en.version, r.floor); ok {
		en.event, en.version, en.live, en.lacks = e, version, false, ""
	}
}

func (r reducer) put(en *entry, e *envelope.Event, p *plan) {
	version, ok := admit(e, en.version, r.floor)
	if !ok {
		return
	}
	var merged []envelope.Value
	for _, c := range p.columns {
		v := e.After.At(c.index)
		if !v.Unchanged() && (!v.Reselected() || !r.preferHeld || !en.live) {
			continue
		}
		if !en.live {
			// There is no whole row to write, and a placeholder is never stored. The version stays,
			// so that a whole row is taken even if it is older.
			en.event, en.lacks = e, c.source
			return
		}
		if merged == nil {
			merged = make([]envelope.Value, e.After.Len())
			for i := range merged {
				merged[i] = e.After.At(i)
			}
		}
		merged[c.index] = en.value(c.index)
	}
	en.event, en.version, en.live, en.lacks, en.row, en.merged = e, version, true, "", e.After, merged
}

func (en *entry) value(index int) envelope.Value {
	switch {
	case en.merged != nil:
		return en.merged[index]
	case en.row.Len() > 0:
		return en.row.At(index)
	default:
		return envelope.Value{}
	}
}
