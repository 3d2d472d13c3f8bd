package session

import (
	"context"
	"errors"
	"slices"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/connector/internal/collision"
	"github.com/walpost/walpost/connector/internal/emit"
	"github.com/walpost/walpost/connector/internal/plan"
	"github.com/walpost/walpost/connector/internal/query"
	"github.com/walpost/walpost/connector/internal/tuple"
	"github.com/walpost/walpost/connector/internal/wal"
)

// collisions is what the loop knows of rows that share a record key for a moment. See package collision.
type collisions struct {
	tracker collision.Tracker
	// followed has the description under which the rows of each table were kept in this transaction.
	followed map[uint32]*catalog.Table
	identity []byte

	// remaining is a row at the key that the present change has left.
	// If it is nil, unknown says whether there may be one.
	remaining tuple.Row
	unknown   bool
	// unreadable is the last description whose rows could not be read as they were.
	unreadable *catalog.Table
}

// collides reports whether two of the relation's rows may share a record key that is meant to be unique.
// Unless the replica identity has the key, no change says that a row has left it.
func (r *relation) collides() bool {
	t := r.table
	return (t.KeyDeferred || r.key.unenforced() && t.KeyUnique) && t.Columns[t.Key[0]].Identity
}

// endTransaction frees the rows that were kept.
func (c *collisions) endTransaction() {
	if c.followed != nil {
		c.tracker.Reset()
		c.followed, c.remaining = nil, nil
	}
}

// follow notes a change to a relation that collides. It must see replayed changes too.
func (c *collisions) follow(r *relation, kind wal.Kind, change *wal.Change) {
	table := r.table
	if last := c.followed[table.OID]; last != nil && last != table.Table {
		c.tracker.Forget() // The table may have been altered or truncated.
	}
	if c.followed == nil {
		c.followed = map[uint32]*catalog.Table{}
	}
	c.followed[table.OID], c.remaining, c.unknown = table.Table, nil, false

	whole := table.FullIdentity && !change.KeyOnly && (kind == wal.Insert || change.Before != nil)
	if !whole {
		c.tracker.Forget()
	}
	from, leaves := c.keyOf(table, change.Before)
	to, arrives := c.keyOf(table, change.After)
	if kind == wal.Update && (change.Before == nil || from == to) {
		if whole && arrives {
			c.tracker.Update(to, change.Before, change.After)
		}
		return
	}
	if leaves {
		c.remaining, c.unknown = c.tracker.Depart(from, change.Before)
		c.unknown = c.unknown || c.remaining == nil && r.key.unenforced()
	}
	if arrives && whole {
		c.tracker.Arrive(to, change.After)
	} else if arrives {
		c.tracker.Touch(to)
	}
}

// keyOf reports false for no row, and for a key with a NULL, which any number of rows may have.
func (c *collisions) keyOf(table *emit.Table, row tuple.Row) (collision.Key, bool) {
	if !hasKey(table, row) {
		return collision.Key{}, false
	}
	var err error
	c.identity, err = table.AppendIdentity(c.identity[:0], row)
	return collision.KeyOf(c.identity), err == nil // A key that cannot be encoded fails when its change is published.
}

func hasKey(table *emit.Table, row tuple.Row) bool {
	lacks := func(c int) bool { return row[c].Kind != tuple.Text }
	return len(row) == len(table.Columns) && !slices.ContainsFunc(table.Key, lacks)
}

// publishColliding publishes the present change, and after it any row that remains at the key that the change has left.
func (s *session) publishColliding(ctx context.Context, r *relation, event *plan.Event, reselected []int,
	messages []wal.Message,
) error {
	remaining, err := s.remainingRow(ctx, r.table, messages)
	if err != nil {
		return err
	}
	var whole bool
	if remaining == nil {
		whole, err = s.emitter.Row(ctx, r.table, event, reselected)
	} else {
		whole, err = s.emitter.RowAndRemaining(ctx, r.table, event, reselected, remaining)
	}
	if err == nil {
		s.backfills.Changed(r.table.Table, event.Before, event.After, whole)
	}
	return err
}

// remainingRow reads the row from the table if the stream has not shown it. The transaction has committed, so the row
// is as the transaction left it, or newer.
func (s *session) remainingRow(ctx context.Context, table *emit.Table, messages []wal.Message) (tuple.Row, error) {
	asked := question{message: &messages[0], remaining: true}
	defer func() { delete(s.answers, asked) }()
	if c := &s.collisions; !c.unknown || c.unreadable == table.Table {
		return c.remaining, nil
	}
	if _, ok := s.answers[asked]; !ok {
		if err := s.readRemaining(ctx, table, messages); err != nil {
			return nil, err
		}
	}
	if answer := s.answers[asked]; answer.Found != nil {
		return answer.Row, nil
	}
	return nil, nil
}

// readRemaining reads the keys that the present change and the next ones leave.
func (s *session) readRemaining(ctx context.Context, table *emit.Table, messages []wal.Message) error {
	current, err := s.catalog.Current(ctx, s.conn, table.OID)
	if errors.Is(err, catalog.ErrNoTable) {
		s.collisions.unreadable = table.Table
		return nil
	} else if err != nil {
		return err
	}
	var columns []int
	for c, column := range table.Columns {
		if !table.Carries(c) && !slices.Contains(table.Key, c) {
			continue
		}
		same := func(now catalog.Column) bool { return now.Name == column.Name && now.TypeOID == column.TypeOID }
		if !slices.ContainsFunc(current.Columns, same) {
			return s.readAlteredTable(ctx, table)
		}
		columns = append(columns, c)
	}
	byKey, source := *table, *table.Table
	byKey.Table, source.RowKey, source.RowFilter = &source, source.Key, current.RowFilter
	err = s.readAhead(ctx, &byKey, messages, true, func(kind wal.Kind, c *wal.Change) (tuple.Row, []int) {
		if !hasKey(table, c.Before) || kind != wal.Delete && !table.KeyDiffers(c.Before, c.After) {
			return nil, nil
		}
		return c.Before, columns
	})
	return query.Explain(err, table.Schema, table.Name)
}

// readAlteredTable has a table read whole, since its rows no longer have the columns that the stream's rows have.
func (s *session) readAlteredTable(ctx context.Context, table *emit.Table) error {
	s.collisions.unreadable = table.Table
	stored := s.state.Table(table.Schema, table.Name)
	if !table.KeyDeferred || stored.OID != table.OID {
		return nil
	}
	return s.readAgain(ctx, stored, "", "rows may have shared its deferrable key, and its columns have changed since")
}
