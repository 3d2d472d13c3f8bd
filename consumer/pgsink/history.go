package pgsink

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/postgres"
)

// historyColumns follow the version in a table of an append mode.
var historyColumns = []sourceColumn{
	{name: "__op", storable: "text"},
	{name: "__committed_at", storable: "timestamp with time zone"},
	{name: "__topic", storable: "text"},
	{name: "__partition", storable: "integer"},
	{name: "__offset", storable: "bigint"},
	{name: "__unavailable", storable: "text[]"},
}

// The columns that addFacts fills.
var (
	factNames = []string{config.CommitColumn, config.ChangeColumn, "__op", "__committed_at", "__topic", "__partition", "__offset"}
	factCasts = []string{"int8", "int8", "text", "timestamptz", "text", "int4", "int8"}
)

func addFacts(w valueWriter, scratch []byte, e *envelope.Event) {
	version := versionOf(e)
	addInt(w, scratch, int64(version.Commit))
	addInt(w, scratch, int64(version.Change))
	w.add(append(scratch[:0], byte(e.Op)))
	if e.Origin.Time.IsZero() {
		w.add(nil)
	} else {
		w.add(e.Origin.Time.AppendFormat(scratch[:0], time.RFC3339Nano))
	}
	w.add(append(scratch[:0], e.Record.Topic...))
	for _, n := range []int64{int64(e.Record.Partition), e.Record.Offset} {
		if n < 0 { // a truncate from the control topic
			w.add(nil)
		} else {
			addInt(w, scratch, n)
		}
	}
}

// historyRow returns what a change adds to a history. Of a delete that is the key, since the rest may be made up.
func historyRow(c *change) (envelope.Row, *plan) {
	switch e := c.event; {
	case e.Op != envelope.OpDelete:
		return e.After, c.row
	case c.key != c.row:
		return e.Key, c.key
	default:
		return e.Before, c.row
	}
}

// appendHistory adds a row for each change to one table.
func (s *session) appendHistory(ctx context.Context, changes []*change) error {
	groups := map[*plan][]*change{}
	var singles []*change // those that look at the rows before them
	for _, c := range changes {
		row, p := historyRow(c)
		switch {
		case p == nil:
			return &poison{c.event, fmt.Errorf("op %s has neither a key nor a row", c.event.Op)}
		case c.event.Tombstone || slices.ContainsFunc(p.columns, func(column planColumn) bool { return borrowed(row.At(column.index)) }):
			singles = append(singles, c)
		default:
			groups[p] = append(groups[p], c)
		}
	}
	t, scratch := changes[0].table, make([]byte, 0, 256)
	for p, group := range groups {
		names, casts := namesAndCasts(p.columns)
		in := insertion{table: t.target, names: slices.Concat(factNames, names), types: slices.Concat(factCasts, casts), count: len(group), suffix: onConflict(t)}
		if len(group) == 1 {
			in.blame = group[0].event
		}
		in.write = func(w valueWriter, i int) error { return addHistory(w, &scratch, group[i]) }
		if err := s.db.insert(ctx, in); err != nil {
			return err
		}
	}
	for _, c := range singles {
		if err := s.appendSingle(ctx, c, &scratch); err != nil {
			return err
		}
	}
	return nil
}

// borrowed reports whether a value is that of the row before.
func borrowed(v envelope.Value) bool { return v.Unchanged() || v.Reselected() }

func onConflict(t *table) string {
	if t.Write == config.WriteAppendIdempotent {
		return " ON CONFLICT (" + recordColumns + ") DO NOTHING"
	}
	return ""
}

func addHistory(w valueWriter, scratch *[]byte, c *change) (err error) {
	addFacts(w, *scratch, c.event)
	row, p := historyRow(c)
	for i := 0; i < len(p.columns) && err == nil; i++ {
		if v := row.At(p.columns[i].index); v.Unchanged() {
			w.add(nil)
		} else {
			*scratch, err = p.columns[i].add(w, *scratch, v, c.event)
		}
	}
	return err
}

// appendSingle takes unchanged values from the key's last row. Where there is none, a value that the connector
// read later will do; failing that, the column is NULL and is named in __unavailable.
func (s *session) appendSingle(ctx context.Context, c *change, scratch *[]byte) error {
	t := c.table
	row, p := historyRow(c)
	names, casts := namesAndCasts(p.columns)
	r := newRows(slices.Concat(factCasts, casts)...)
	if err := addHistory(r, scratch, c); err != nil {
		return err
	}
	r.blame = c.event

	var values, unavailable, sameKey []string
	for i := range factNames {
		values = append(values, "s.c"+strconv.Itoa(i))
	}
	for _, column := range p.columns {
		value, name := "s.c"+strconv.Itoa(len(values)), postgres.Literal(column.source)
		held := "last.__op NOT IN ('d', 't') AND NOT coalesce(" + name + " = ANY (last.__unavailable), false)"
		if slices.ContainsFunc(p.key, func(k planColumn) bool { return k.name == column.name }) {
			sameKey = append(sameKey, "t."+column.name+" = "+value)
		}
		if v := row.At(column.index); borrowed(v) {
			value = "CASE WHEN " + held + " THEN last." + column.name + " ELSE " + value + " END"
			if v.Unchanged() {
				unavailable = append(unavailable, "CASE WHEN "+held+" THEN NULL ELSE "+name+" END")
			}
		}
		values = append(values, value)
	}
	if sameKey == nil {
		sameKey = []string{"false"}
	}
	where := "true"
	if c.event.Tombstone { // After a rewind, compaction may have left only the tombstone of a delete that is here.
		where = "NOT coalesce(last.__op = 'd' AND (last.__partition, last.__offset) = (s.c5, s.c6 - 1), false)"
	}
	return s.db.queueRows(ctx, r, func(source string) string {
		return fmt.Sprintf(`INSERT INTO %[1]s (%[2]s, __unavailable) OVERRIDING SYSTEM VALUE
			SELECT %[3]s, nullif(array_remove(ARRAY[%[4]s]::text[], NULL), '{}') FROM %[5]s LEFT JOIN LATERAL (
				SELECT * FROM %[1]s t WHERE %[6]s AND (t.__topic <> s.c4 OR t.__partition <> s.c5 OR t.__offset < s.c6)
				ORDER BY %[7]s DESC, %[8]s DESC, __offset DESC LIMIT 1) last ON true
			WHERE %[9]s%[10]s`,
			t.target, strings.Join(slices.Concat(factNames, names), ", "), strings.Join(values, ", "), strings.Join(unavailable, ", "),
			source, strings.Join(sameKey, " AND "), config.CommitColumn, config.ChangeColumn, where, onConflict(t))
	}, nil)
}
