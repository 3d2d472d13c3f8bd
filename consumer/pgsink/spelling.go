package pgsink

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"

	"github.com/walpost/walpost/envelope"
)

// spellings groups the entries of a table that has a [keyEquality].
//
// Versions order the events of one record key only. So each spelling is an entry with a version of its own, and the
// entries that the target holds equal are rivals for its one row. The newest live rival gets the row, and absent_rows
// keeps the versions of the others. The outcome does not depend on the order in which partitions are read.
type spellings struct {
	*keyEquality
	// canonical leads from the entry of a key's text to the entry of its spelling.
	canonical map[*entry]*entry
	rivals    map[*entry]*[]*entry
}

// probeSpellings asks the target which keys are equal, how each is spelled, and which spelling has the row.
func (k *keySet) probeSpellings(ctx context.Context, state string) error {
	p := k.entries[0].keyPlan
	casts := []string{"int4"}
	for _, c := range p.equality.columns {
		casts = append(casts, c.cast)
	}
	r := newRows(casts...)
	for i := range k.entries {
		en := &k.entries[i]
		addInt(r, k.scratch, int64(i))
		for _, c := range en.keyPlan.equality.columns {
			k.scratch, _ = c.add(r, k.scratch, en.keyRow.At(c.index), nil) // It has been converted once already.
		}
	}
	k.spellings = &spellings{keyEquality: p.equality, canonical: map[*entry]*entry{}, rivals: map[*entry]*[]*entry{}}
	groups := make([][]*entry, len(k.entries))
	rival := func(of *entry, group uint32, spelling [][]byte) *entry {
		k.key = k.key[:0]
		for _, text := range spelling {
			k.key.add(text)
		}
		key := string(k.key[:len(k.key)-1])
		if at := slices.IndexFunc(groups[group], func(en *entry) bool { return en.key == key }); at >= 0 {
			return groups[group][at]
		}
		en := &entry{key: key, keyRow: of.keyRow, keyPlan: of.keyPlan}
		k.probed, groups[group] = append(k.probed, en), append(groups[group], en)
		k.spellings.rivals[en] = &groups[group]
		return en
	}
	width := len(p.equality.columns)
	sql := func(source string) string { return k.spellingsSQL(p, source, state) }
	return k.db.queueRows(ctx, r, sql, func(values [][]byte) {
		en, group := &k.entries[binary.BigEndian.Uint32(values[0])], binary.BigEndian.Uint32(values[1])
		k.spellings.canonical[en] = rival(en, group, values[2:2+width])
		if stored := values[2+width:]; stored[0] != nil && holderOf(groups[group]) == nil {
			rival(en, group, stored[:width]).found(stored[width:])
		}
	})
}

// spellingsSQL selects for each key its number, the first key that equals it, and its spelling.
// The spelling and state of the target's row follow, or else NULLs.
func (k *keySet) spellingsSQL(p *plan, source, state string) string {
	var equal, sent, stored []string
	for i, c := range p.equality.columns {
		value, column := "s.c"+strconv.Itoa(i+1), "t."+c.name
		switch {
		case i >= len(p.key): // Rows from before the column was added have no value in it.
			column = "coalesce(" + column + ", " + value + ")"
		case c.target.Nondeterministic != "":
			equal = append(equal, value+" COLLATE "+c.target.Nondeterministic)
		default:
			equal = append(equal, value)
		}
		sent, stored = append(sent, c.spell(value)), append(stored, c.spell(column))
	}
	return "SELECT s.c0, min(s.c0) OVER (PARTITION BY " + strings.Join(equal, ", ") + "), " + strings.Join(sent, ", ") +
		", found.* FROM " + source + " LEFT JOIN LATERAL (SELECT " + strings.Join(stored, ", ") + ", " + state +
		" FROM " + k.table.target + " t WHERE " + p.matchKey(1) + " OFFSET 0) found ON true"
}

// holderOf returns the rival that has the target's row, or nil.
func holderOf(rivals []*entry) *entry {
	if at := slices.IndexFunc(rivals, func(en *entry) bool { return en.inTable }); at >= 0 {
		return rivals[at]
	}
	return nil
}

// rowTaken reports whether a rival of en, other than except, has the target's row.
// Without spellings there are no rivals.
func (s *spellings) rowTaken(en, except *entry) bool {
	if s == nil {
		return false
	}
	holder := holderOf(*s.rivals[en])
	return holder != nil && holder != except
}

// resolve returns a step with the entries of its spellings. A nil s has nothing to resolve.
func (s *spellings) resolve(st step) step {
	if s != nil {
		st.entry, st.old = s.canonical[st.entry], s.canonical[st.old]
	}
	return st
}

// delete applies a delete to its own spelling, and to the rivals that it proves gone.
func (s *spellings) delete(r reducer, en *entry, e *envelope.Event) {
	version := versionOf(e)
	// The two halves of a change of key share a version, and the target may store both spellings alike.
	if en.live && version == en.version && version != (envelope.Version{}) {
		return
	}
	r.delete(en, e)
	// If the source holds the rivals equal too, a transaction that deleted one had no other from before it.
	// A delete outside any transaction only removes a stale spelling from the topic.
	if s.mayCoexist || e.Origin.XID == 0 {
		return
	}
	for _, rival := range *s.rivals[en] {
		if rival.live && rival.version.Commit < version.Commit {
			r.delete(rival, e)
		}
	}
}

// settle gives each row to one rival, and returns the entries to write, which include the rivals that lost a row.
// If awaitDeletes is set, a live rival that loses is marked as displaced until its delete comes.
func (s *spellings) settle(entries []*entry, soft, awaitDeletes bool) []*entry {
	var settled []*entry
	done := map[*[]*entry]bool{}
	for _, en := range entries {
		if rivals := s.rivals[en]; !done[rivals] {
			done[rivals] = true
			settleRivals(*rivals, soft, awaitDeletes && s.mayCoexist)
			settled = append(settled, *rivals...)
		}
	}
	return settled
}

func settleRivals(rivals []*entry, soft, markDisplaced bool) {
	var winner *entry
	for _, en := range rivals {
		if en.stays(soft) && (winner == nil || en.outranks(winner)) {
			winner = en
		}
	}
	for _, en := range rivals {
		if winner == nil || en == winner || !en.inTable && !en.stays(soft) {
			continue
		}
		// A table that is read again may replace a row whose delete was missed.
		replaced := winner.event != nil && winner.event.Op == envelope.OpRead && winner.version != en.version
		en.displaced = markDisplaced && en.live && !replaced
		winner.inTable = winner.inTable || en.inTable
		en.event = cmp.Or(en.event, winner.event)
		en.inTable, en.live, en.row, en.merged = false, false, envelope.Row{}, nil
	}
}

func (en *entry) outranks(other *entry) bool {
	if en.live != other.live {
		return en.live
	}
	return en.version.Compare(other.version) > 0
}
