package pgsink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/panics"
)

func (k *keySet) reduce(st step) {
	r := reducer{floor: k.table.floor, preferHeld: k.cfg.TransactionTopic != ""}
	gone := st.old
	if st.event.Op == envelope.OpDelete {
		gone = st.entry
	} else if gone == st.entry {
		gone = nil
	}
	if gone != nil && k.spellings != nil {
		k.spellings.delete(r, gone, st.event)
	} else if gone != nil {
		r.delete(gone, st.event)
	}
	if st.event.Op != envelope.OpDelete && !k.refusesAsPruned(st.entry, st.event) {
		r.put(st.entry, st.event, st.row)
	}
}

// upsert applies changes of one shape to one table, with one statement for each kind of write.
func (s *session) upsert(ctx context.Context, changes []*change, p *plan) (err error) {
	k := s.newKeySet(changes[0].table, len(changes))
	steps := make([]step, len(changes))
	for i, c := range changes {
		if steps[i], err = k.step(c); err != nil {
			return err
		}
	}
	if err := k.probe(ctx); err != nil {
		return err
	}
	for _, st := range steps {
		k.reduce(k.spellings.resolve(st))
	}
	return k.write(ctx, p, k.probed...)
}

// write brings the target to the state of the entries, whose rows are for p.
func (k *keySet) write(ctx context.Context, p *plan, entries ...*entry) error {
	var inserts, deletes, list, unlist []*entry
	updates := map[string][]*entry{} // by the columns that they set
	soft := k.table.Delete == config.DeleteSoft
	if k.spellings != nil {
		entries = k.spellings.settle(entries, soft, k.table.Delete != config.DeleteIgnore)
	}
	for _, en := range entries {
		if en.event == nil {
			continue
		}
		stays := en.stays(soft)
		switch {
		case stays && en.inTable:
			k.scratch = en.appendColumnsSet(k.scratch[:0], p)
			updates[string(k.scratch)] = append(updates[string(k.scratch)], en)
		case stays:
			inserts = append(inserts, en)
		case en.inTable:
			deletes = append(deletes, en)
		}
		if !stays || en.lacks != "" {
			list = append(list, en)
		} else if en.listed {
			unlist = append(unlist, en)
		}
		en.inTable, en.listed = stays, !stays || en.lacks != ""
	}
	err := k.delete(ctx, deletes)
	if err == nil {
		err = k.insertAndUpdate(ctx, p, inserts, updates)
	}
	if err == nil {
		err = errors.Join(k.list(ctx, list), k.unlist(ctx, unlist))
	}
	for _, en := range entries {
		en.event, en.row, en.merged, en.displaced = nil, envelope.Row{}, nil, false
	}
	return err
}

// insertAndUpdate makes the updates' statements while the server is busy with the inserts.
func (k *keySet) insertAndUpdate(ctx context.Context, p *plan, inserts []*entry, updates map[string][]*entry) error {
	var statements []updateStatement
	makeAll := func(k *keySet) error {
		for set, entries := range updates {
			statement, err := k.update(p, set, entries)
			if err != nil {
				return err
			}
			statements = append(statements, statement)
		}
		return nil
	}
	var making errgroup.Group
	var makeErr error
	if len(inserts) < copyFrom {
		makeErr = makeAll(k)
	} else {
		making.Go(panics.Guard(func() error { return makeAll(&keySet{table: k.table, scratch: make([]byte, 0, 256)}) }))
	}
	err := k.insert(ctx, p, inserts)
	err = cmp.Or(err, making.Wait(), makeErr)
	for i := 0; i < len(statements) && err == nil; i++ {
		err = k.db.queueRows(ctx, statements[i].rows, statements[i].sql, nil)
	}
	return err
}

// appendColumnsSet appends a 1 for each column of p that an update sets, and a 0 for the others.
func (en *entry) appendColumnsSet(dst []byte, p *plan) []byte {
	if en.row.Len() == 0 {
		return dst
	}
	for _, c := range p.columns {
		if c.constant || en.merged != nil && !en.merged[c.index].Exists() {
			dst = append(dst, 0)
		} else {
			dst = append(dst, 1)
		}
	}
	return dst
}

// ownValues returns the names and types of what addOwn adds.
func (k *keySet) ownValues() (names, casts []string) {
	if k.table.marksDeleted {
		return []string{config.CommitColumn, config.ChangeColumn, config.DeletedColumn}, []string{"int8", "int8", "bool"}
	}
	return []string{config.CommitColumn, config.ChangeColumn}, []string{"int8", "int8"}
}

var textTrue, textFalse = []byte("t"), []byte("f")

func boolText(b bool) []byte {
	if b {
		return textTrue
	}
	return textFalse
}

func (k *keySet) addOwn(w valueWriter, en *entry) {
	addInt(w, k.scratch, int64(en.version.Commit))
	addInt(w, k.scratch, int64(en.version.Change))
	if k.table.marksDeleted {
		w.add(boolText(!en.live))
	}
}

func (k *keySet) addValues(w valueWriter, en *entry, columns []planColumn) (err error) {
	for i := 0; i < len(columns) && err == nil; i++ {
		k.scratch, err = columns[i].add(w, k.scratch, en.value(columns[i].index), en.event)
	}
	return err
}

func blameOf(entries []*entry) *envelope.Event {
	if len(entries) == 1 {
		return entries[0].event
	}
	return nil
}

func (k *keySet) insert(ctx context.Context, p *plan, entries []*entry) error {
	if len(entries) == 0 {
		return nil
	}
	names, casts := k.ownValues()
	sourceNames, sourceCasts := namesAndCasts(p.columns)
	return k.db.insert(ctx, insertion{
		table: k.table.target, names: append(names, sourceNames...), types: append(casts, sourceCasts...), count: len(entries), blame: blameOf(entries),
		write: func(w valueWriter, row int) error {
			k.addOwn(w, entries[row])
			return k.addValues(w, entries[row], p.columns)
		},
	})
}

type updateStatement struct {
	rows *rows
	sql  func(source string) string
}

func (k *keySet) update(p *plan, set string, entries []*entry) (updateStatement, error) {
	keyPlan := entries[0].keyPlan
	key := keyPlan.key
	var columns []planColumn
	for i := range set {
		// A key that the target holds equal may have a new spelling.
		inKey := slices.ContainsFunc(key, func(c planColumn) bool { return c.name == p.columns[i].name })
		if set[i] == 1 && (!inKey || keyPlan.equality != nil) {
			columns = append(columns, p.columns[i])
		}
	}
	names, casts := k.ownValues()
	sourceNames, sourceCasts := namesAndCasts(columns)
	_, keyCasts := namesAndCasts(key)
	names = append(names, sourceNames...)
	r := newRows(slices.Concat(casts, sourceCasts, keyCasts)...)
	for _, en := range entries {
		k.addOwn(r, en)
		if err := k.addValues(r, en, columns); err != nil {
			return updateStatement{}, err
		}
		k.addKey(r, en)
		r.expect(len(entries))
	}
	for i := range names {
		names[i] += " = s.c" + strconv.Itoa(i)
	}
	r.blame = blameOf(entries)
	// The guard is repeated for a key that is in two partitions, after their number has been raised.
	guard := " AND (" + storedVersion + ") <= (s.c0, s.c1)"
	if keyPlan.scattered() {
		guard = "" // A live spelling takes the row of a newer deleted one, and the batch has the lock alone.
	}
	return updateStatement{r, func(source string) string {
		return "UPDATE " + k.table.target + " t SET " + strings.Join(names, ", ") + " FROM " + source +
			" WHERE " + keyPlan.matchKey(len(names)) + guard
	}}, nil
}

func (k *keySet) delete(ctx context.Context, entries []*entry) error {
	if len(entries) == 0 {
		return nil
	}
	p := entries[0].keyPlan
	_, casts := namesAndCasts(p.key)
	r := newRows(append([]string{"int8", "int8"}, casts...)...)
	for _, en := range entries {
		addInt(r, k.scratch, int64(en.version.Commit))
		addInt(r, k.scratch, int64(en.version.Change))
		k.addKey(r, en)
	}
	r.blame = blameOf(entries)
	return k.db.queueRows(ctx, r, func(source string) string {
		return "DELETE FROM " + k.table.target + " t USING " + source + " WHERE " + p.matchKey(2) + " AND (" + storedVersion + ") <= (s.c0, s.c1)"
	}, nil)
}

// move changes a row's key in place, so that foreign keys follow it as they did at the source.
func (k *keySet) move(ctx context.Context, from, to *entry, e *envelope.Event) error {
	key := to.keyPlan.key
	names, casts := namesAndCasts(key)
	r := newRows(append(casts, casts...)...)
	k.addKey(r, to)
	k.addKey(r, from)
	for i := range names {
		names[i] += " = s.c" + strconv.Itoa(i)
	}
	from.inTable, to.inTable, to.live, r.blame = false, true, true, e
	to.version, _ = admit(e, to.version, k.table.floor)
	return k.db.queueRows(ctx, r, func(source string) string {
		return "UPDATE " + k.table.target + " t SET " + strings.Join(names, ", ") + " FROM " + source + " WHERE " + to.keyPlan.matchKey(len(key))
	}, nil)
}

// list notes keys that have no live row, so that a late duplicate cannot bring one back.
func (k *keySet) list(ctx context.Context, entries []*entry) error {
	if len(entries) == 0 {
		return nil
	}
	r := newRows("text", "int8", "int8", "text", "bool")
	var waiting []*entry
	for _, en := range entries {
		r.add([]byte(en.key))
		addInt(r, k.scratch, int64(en.version.Commit))
		addInt(r, k.scratch, int64(en.version.Change))
		if r.add([]byte(en.lacks)); en.lacks != "" {
			waiting = append(waiting, en)
		}
		r.add(boolText(en.displaced))
	}
	if k.table.hasAbsent = true; len(waiting) > 0 {
		k.log.Warn("rows are left out until their delete or a backfill: an update lacks a large value that the sink has never seen",
			"table", k.db.readable(k.table.target), "column", waiting[0].lacks, "rows", len(waiting), "listed_in", k.db.readable(k.books.absent))
	}
	return k.db.queueRows(ctx, r, func(source string) string {
		return fmt.Sprintf(`INSERT INTO %s (table_id, key, version_commit, version_change, lacks, displaced)
			SELECT %d, c0, c1, c2, nullif(c3, ''), c4 FROM %s
			ON CONFLICT (table_id, key) DO UPDATE SET version_commit = excluded.version_commit, version_change = excluded.version_change,
			lacks = excluded.lacks, displaced = excluded.displaced, since = excluded.since`, k.books.absent, k.table.id, source)
	}, nil)
}

func (k *keySet) unlist(ctx context.Context, entries []*entry) error {
	if len(entries) == 0 {
		return nil
	}
	r := newRows("text")
	for _, en := range entries {
		r.add([]byte(en.key))
	}
	return k.db.queueRows(ctx, r, func(source string) string {
		return fmt.Sprintf("DELETE FROM %s USING %s WHERE table_id = %d AND key = s.c0", k.books.absent, source, k.table.id)
	}, nil)
}
