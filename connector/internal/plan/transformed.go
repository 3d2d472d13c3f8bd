package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/connector/internal/transform"
	"github.com/walpost/walpost/connector/internal/tree"
	"github.com/walpost/walpost/connector/internal/tuple"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

// Transformed encodes a table's records as the transforms leave them, and says what holds for all of those.
type Transformed struct {
	// Silent is set if every record is dropped, and Keyless if a row may go out without a key.
	Silent, Keyless bool
	// Unique is set if no two rows of the table come to share a key.
	Unique bool
	// Intact is set if every event keeps its key and its envelope, so that the table's shape describes it.
	Intact bool

	// hiddenKey names the key columns that a MaskField or a ReplaceField hides in the key.
	hiddenKey []string

	table                         *Table
	events, tombstones, truncates *routes
}

func (c *Compiler) transformed(t *Table, key, value tree.Node) (*Transformed, error) {
	keyed := len(t.Source.Key) > 0
	start := func(withKey, withValue bool) *transform.Record {
		r := &transform.Record{Topic: t.Topic, Came: c.cameWith}
		if withKey {
			r.Key = new(key)
		}
		if withValue {
			r.Value = new(value)
		}
		return r
	}
	x := &Transformed{
		table:     t,
		events:    c.newRoutes(func() *transform.Record { return start(keyed, true) }),
		truncates: c.newRoutes(func() *transform.Record { return start(false, true) }),
		tombstones: c.newRoutes(func() *transform.Record {
			r := start(keyed, false)
			r.Follows = start(keyed, true)
			return r
		}),
	}
	x.Silent, x.Unique, x.Intact = true, true, true
	events := x.events.Explore()
	for _, outcome := range events {
		if errors.Is(outcome.Err, transform.ErrUnreached) {
			return nil, fmt.Errorf("table %s: %w", t.Source, outcome.Err)
		}
		x.weigh(outcome, key, value)
		for _, field := range key.Fields {
			if !outcome.Dropped && c.transformHides(field.Name, true) && !heldColumns(outcome.Key)[field.Column] {
				x.hiddenKey = append(x.hiddenKey, field.Column)
			}
		}
	}
	c.logDoubts(t, events, "every change")
	if c.cfg.Events.Tombstones && !c.cfg.Events.Skipped[envelope.OpDelete] {
		tombstones := x.tombstones.Explore()
		for _, o := range tombstones {
			if o.Err == nil && !o.Dropped {
				x.Silent = false
				x.Unique = x.Unique && isUnique(o.Key, t.Source)
				x.Intact = x.Intact && o.Value == nil && sameKey(o.Key, key)
			}
		}
		if slices.ContainsFunc(events, func(o transform.Outcome) bool { return o.Err == nil }) {
			c.logDoubts(t, tombstones, "the tombstone of every delete")
		}
	}
	return x, nil
}

// transformHides reports whether a MaskField or a ReplaceField of the key, or else of the value, names a field to hide.
func (c *Compiler) transformHides(field string, onKey bool) bool {
	names := func(name string) bool { return transform.ColumnOf(name) == field }
	return slices.ContainsFunc(c.cfg.Transforms, func(t config.Transform) bool {
		mask, _ := t.Operation.(config.MaskField)
		replace, _ := t.Operation.(config.ReplaceField)
		return t.OnKey == onKey && slices.ContainsFunc(slices.Concat(mask.Fields, replace.Exclude), names)
	})
}

// weigh takes one thing that may become of an event into account.
func (x *Transformed) weigh(o transform.Outcome, key, value tree.Node) {
	switch {
	case o.Guessed:
		x.Silent, x.Unique, x.Intact = false, false, false
	case o.Err != nil || o.Dropped:
		x.Intact = false
	default:
		x.Silent, x.Keyless = false, x.Keyless || o.Key == nil
		x.Unique = x.Unique && isUnique(o.Key, x.table.Source)
		x.Intact = x.Intact && sameKey(o.Key, key) && keepsEnvelope(o.Value, value)
	}
}

func sameKey(key *tree.Node, original tree.Node) bool {
	if key == nil {
		return len(original.Fields) == 0
	}
	return key.Same(original)
}

func keepsEnvelope(value *tree.Node, original tree.Node) bool {
	return value != nil && !slices.ContainsFunc([]string{"before", "after", "source", "op"}, func(name string) bool {
		field, found := value.Field(name)
		was, _ := original.Field(name)
		return !found || !field.Same(was)
	})
}

// heldColumns returns the columns whose values a key, which may be nil, tells apart.
func heldColumns(key *tree.Node) map[string]bool {
	held := map[string]bool{}
	if key != nil {
		key.Each(func(n tree.Node) tree.Node {
			held[n.Column] = true
			return n
		})
	}
	return held
}

// isUnique reports whether a key holds all the columns of one of the table's unique keys.
func isUnique(key *tree.Node, table *catalog.Table) bool {
	held := heldColumns(key)
	holds := func(columns []int) bool {
		return len(columns) > 0 && !slices.ContainsFunc(columns, func(c int) bool { return !held[table.Columns[c].Name] })
	}
	return table.KeyUnique && holds(table.Key) || holds(table.RowKey)
}

// logDoubts warns, before any record comes, of what looks like a mistake in the transforms.
func (c *Compiler) logDoubts(t *Table, outcomes []transform.Outcome, records string) {
	var doubts []string
	var failure error
	passes := false
	for _, o := range outcomes {
		doubts, passes = append(doubts, o.Doubts...), passes || o.Err == nil && !o.Dropped
		if failure == nil {
			failure = o.Err
		}
	}
	if failure != nil && !passes {
		doubts = append(doubts, "this will fail on "+records+" that is not dropped: "+failure.Error())
	}
	for _, doubt := range doubts {
		if id := t.Source.String() + " " + doubt; !c.doubted[id] {
			c.doubted[id] = true
			c.log.Warn("a transform does not suit a table", "table", t.Source.String(), "cause", doubt)
		}
	}
}

// Event encodes an event, with the key of row unless that is nil. It may wait on a schema registry.
func (x *Transformed) Event(ctx context.Context, slab Slab, event *Event, row tuple.Row, headers []kgo.RecordHeader) (Record, error) {
	if row == nil {
		return x.encode(ctx, x.truncates, slab, event, row, headers)
	}
	return x.encode(ctx, x.events, slab, event, row, headers)
}

// Tombstone encodes the tombstone that follows a delete.
func (x *Transformed) Tombstone(ctx context.Context, slab Slab, deletion *Event, headers []kgo.RecordHeader) (Record, error) {
	return x.encode(ctx, x.tombstones, slab, deletion, deletion.Before, headers)
}

func (x *Transformed) encode(ctx context.Context, rs *routes, slab Slab, event *Event, row tuple.Row, headers []kgo.RecordHeader) (Record, error) {
	if err := x.table.load(event); err != nil {
		return Record{}, err
	}
	x.table.keyRow = row
	record, err := rs.encode(ctx, slab, headers)
	x.table.unload(err)
	return record, err
}
