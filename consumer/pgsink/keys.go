package pgsink

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

// keySet is the keys that some changes to one table touch.
type keySet struct {
	*session
	table   *table
	byKey   map[string]*entry
	entries []entry // never grows beyond its capacity, since byKey points into it
	scratch []byte
	key     keyText
	// probed has an entry for each key, or for each spelling if spellings is set.
	probed    []*entry
	spellings *spellings
}

// step is a change with its entries. An update has an old one if it changes a key that is not the record's.
type step struct {
	*change
	entry, old *entry
}

// keyText is a key as one text, for maps and for absent_rows.
type keyText []byte

func (k *keyText) add(text []byte) { *k = append(appendCopyEscaped(*k, text), '\t') }

func (s *session) newKeySet(t *table, changes int) *keySet {
	if len(t.Key) > 0 {
		changes *= 2
	}
	return &keySet{session: s, table: t, byKey: make(map[string]*entry, changes), entries: make([]entry, 0, changes), scratch: make([]byte, 0, 256)}
}

func (k *keySet) step(c *change) (st step, err error) {
	e := c.event
	st.change = c
	switch {
	case c.key == nil:
		err = &poison{e, errors.New("the record does not have the columns of the table's key")}
	case c.key != c.row:
		st.entry, err = k.entry(e, e.Key, c.key)
	case e.Op == envelope.OpDelete:
		st.entry, err = k.entry(e, e.Before, c.key)
	default:
		if st.entry, err = k.entry(e, e.After, c.key); err == nil && e.Before.Len() == e.After.Len() {
			st.old, err = k.entry(e, e.Before, c.key)
		}
	}
	return st, err
}

func (k *keySet) entry(e *envelope.Event, row envelope.Row, p *plan) (_ *entry, err error) {
	k.key = k.key[:0]
	columns := p.key
	if p.equality != nil {
		columns = p.equality.spelledBy
	}
	for i := range columns {
		c := &columns[i]
		v := row.At(c.index)
		if v.IsNull() || v.Unchanged() {
			return nil, &poison{e, fmt.Errorf("the key column %s has no value; outside the source's key it needs REPLICA IDENTITY FULL, and NOT NULL", c.source)}
		}
		if k.scratch, err = c.add(&k.key, k.scratch, v, e); err != nil {
			return nil, err
		}
	}
	text := k.key[:len(k.key)-1]
	en := k.byKey[string(text)]
	if en == nil {
		k.entries = append(k.entries, entry{key: string(text), keyRow: row, keyPlan: p})
		en = &k.entries[len(k.entries)-1]
		k.byKey[en.key] = en
	}
	return en, nil
}

func (k *keySet) addKey(w valueWriter, en *entry) {
	for i := range en.keyPlan.key {
		c := &en.keyPlan.key[i]
		k.scratch, _ = c.add(w, k.scratch, en.keyRow.At(c.index), nil) // It has been converted once already.
	}
}

const storedVersion = "coalesce(t." + config.CommitColumn + ", 0)::int8, coalesce(t." + config.ChangeColumn + ", 0)::int8"

// probe reads what the target holds for each key. No other copy writes these keys: it would need their partitions.
func (k *keySet) probe(ctx context.Context) error {
	state := storedVersion + ", false"
	if k.table.marksDeleted {
		state = storedVersion + ", t." + config.DeletedColumn + " IS TRUE"
	}
	p, queue := k.entries[0].keyPlan, k.probeByJoin
	if p.equality != nil {
		queue = k.probeSpellings
	} else {
		k.probed = make([]*entry, len(k.entries))
		for i := range k.probed {
			k.probed[i] = &k.entries[i]
		}
		if len(p.key) == 1 && p.key[0].integer && len(k.entries) > 1 {
			queue = k.probeIntegers
		}
	}
	if err := queue(ctx, state); err != nil {
		return err
	}
	if err := k.db.flush(ctx); err != nil || !k.table.hasAbsent {
		return err
	}
	return k.probeAbsent(ctx)
}

func (en *entry) found(state [][]byte) {
	en.inTable, en.version, en.live = true, versionAt(state), state[2][0] == 0
}

func (k *keySet) probeByJoin(ctx context.Context, state string) error {
	p := k.entries[0].keyPlan
	_, casts := namesAndCasts(p.key)
	r := newRows(append([]string{"int4"}, casts...)...)
	for i := range k.entries {
		addInt(r, k.scratch, int64(i))
		k.addKey(r, &k.entries[i])
	}
	return k.db.queueRows(ctx, r, func(source string) string {
		return "SELECT s.c0, found.* FROM " + source + ", LATERAL (SELECT " + state + " FROM " + k.table.target + " t WHERE " + p.matchKey(1) + " OFFSET 0) found"
	}, func(values [][]byte) { k.entries[binary.BigEndian.Uint32(values[0])].found(values[1:]) })
}

// probeIntegers takes one pass over the index, in place of a descent for each key.
// It can because an integer has only one text, by which a row is matched to its entry.
func (k *keySet) probeIntegers(ctx context.Context, state string) error {
	key := "t." + k.entries[0].keyPlan.key[0].name
	r := newRows("int8")
	for i := range k.entries {
		r.add(append(k.scratch[:0], k.entries[i].key...))
	}
	return k.db.queueRows(ctx, r, func(source string) string {
		return "SELECT " + key + "::int8, " + state + " FROM " + k.table.target + " t WHERE " + key + " = ANY (ARRAY(SELECT * FROM " + source + "))"
	}, func(values [][]byte) {
		if en := k.byKey[string(strconv.AppendInt(k.scratch[:0], int64At(values[0]), 10))]; en != nil {
			en.found(values[1:])
		}
	})
}

func (k *keySet) probeAbsent(ctx context.Context) error {
	r := newRows("int4", "text")
	for i, en := range k.probed {
		if !en.live {
			addInt(r, k.scratch, int64(i))
			r.add(append(k.scratch[:0], en.key...))
		}
	}
	if err := k.db.queueRows(ctx, r, func(source string) string {
		return fmt.Sprintf("SELECT s.c0, found.* FROM %s, LATERAL (SELECT version_commit, version_change FROM %s WHERE table_id = %d AND key = s.c1 OFFSET 0) found",
			source, k.books.absent, k.table.id)
	}, func(values [][]byte) {
		en := k.probed[binary.BigEndian.Uint32(values[0])]
		if en.listed = true; !en.inTable {
			en.version = versionAt(values[1:])
		}
	}); err != nil {
		return err
	}
	return k.db.flush(ctx)
}
