package session

import (
	"context"
	"fmt"
	"slices"

	"github.com/walpost/walpost/connector/internal/emit"
	"github.com/walpost/walpost/connector/internal/query"
	"github.com/walpost/walpost/connector/internal/reread"
	"github.com/walpost/walpost/connector/internal/tuple"
	"github.com/walpost/walpost/connector/internal/wal"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

// lookAhead is how many messages are searched for further rows to read in the same round trip.
const lookAhead = 2048

// rereads holds what was read ahead for changes later in the same block.
type rereads struct {
	reader  reread.Reader
	answers map[question]reread.Request
	// denied is set once a missing grant has been logged.
	denied bool

	collisions collisions
}

// question asks for the unchanged values of a change, or for the row that remains at the key that the change leaves.
type question struct {
	message   *wal.Message
	remaining bool
}

// wanted returns the columns of a change that must be read from its table.
func (s *session) wanted(table *emit.Table, kind wal.Kind, c *wal.Change) []int {
	lacking, reselected := table.Lacks(c.After), table.Reselects(nil, c.After)
	if len(table.RowKey) == 0 {
		lacking = nil
	}
	if lacking == nil && reselected == nil {
		return nil
	}
	// No earlier record of a new key has the value. An update that moves a row into a row filter comes as an insert.
	newKey := kind == wal.Insert || table.KeyDiffers(c.Before, c.After)
	if skipped := s.cfg.Events.Skipped; (newKey && skipped[envelope.OpCreate]) || (!newKey && skipped[envelope.OpUpdate]) {
		return nil
	}
	mode := s.cfg.Events.Unavailable
	if newKey || mode == config.UnavailableReselect || (mode != config.UnavailablePlaceholder && table.Topic.Compacted) {
		return table.Reselects(lacking, c.After)
	}
	return reselected
}

// reread fills in values of the present change from its table, as far as that is asked for and can be done,
// and returns the columns among them that the change left alone.
func (s *session) reread(ctx context.Context, table *emit.Table, messages []wal.Message) ([]int, error) {
	m := &messages[0]
	if s.wanted(table, m.Kind(), &s.change) == nil {
		return nil, nil
	}
	asked := question{message: m}
	if _, ok := s.answers[asked]; !ok {
		if err := s.readUnchanged(ctx, table, messages); err != nil {
			return nil, err
		}
	}
	answer, answered := s.answers[asked]
	delete(s.answers, asked)
	if answered && answer.Found == nil {
		return nil, s.emitter.RowGone(table, s.change.After)
	}
	var unchanged []int
	for _, c := range answer.Found {
		// A NULL that a post-processor has read again may have been a change, so consumers must not keep their old value for it.
		if s.change.After[c].Kind == tuple.Unchanged {
			unchanged = append(unchanged, c)
		}
		s.change.After[c] = answer.Row[c]
	}
	return unchanged, nil
}

// readUnchanged reads the unchanged values of the present change and of the next ones.
func (s *session) readUnchanged(ctx context.Context, table *emit.Table, messages []wal.Message) error {
	err := s.readAhead(ctx, table.ForReading(), messages, false, func(kind wal.Kind, c *wal.Change) (tuple.Row, []int) {
		if len(c.After) != len(table.Columns) {
			return nil, nil
		}
		return c.After, s.wanted(table, kind, c)
	})
	switch {
	case query.Denied(err) && s.cfg.Events.Unavailable == config.UnavailablePlaceholder && s.cfg.Reselects == nil:
		if !s.denied {
			s.denied = true
			s.log.Warn("a row whose key changed goes out with placeholders", "error", query.Explain(err, table.Schema, table.Name))
		}
		return nil
	case query.Denied(err):
		return fmt.Errorf("%w. Or set unavailable.value.handling.mode=placeholder", query.Explain(err, table.Schema, table.Name))
	default:
		return err
	}
}

// readAhead reads for the first of messages, and for the later ones of the same table. Ask returns the row by whose
// key to read for a change and the columns to read, or no columns.
func (s *session) readAhead(ctx context.Context, table *emit.Table, messages []wal.Message, remaining bool,
	ask func(wal.Kind, *wal.Change) (tuple.Row, []int),
) error {
	var (
		askers   []*wal.Message
		requests []reread.Request
		change   wal.Change
		// A value must be no older than its own change, nor than any other that is published before it.
		xids   = slices.Clone(s.state.Unseen)
		needed = len(xids)
	)
	for i := 0; i < min(len(messages), lookAhead) && len(requests) < s.reader.Batch(); i++ {
		m := &messages[i]
		kind := m.Kind()
		if kind == wal.Relation {
			break // It may change what the rows after it mean.
		}
		if kind == wal.Begin {
			t, _ := m.Transaction() // A malformed message fails in its turn.
			xids = append(xids, t.XID)
		}
		isChange := kind == wal.Insert || kind == wal.Update || kind == wal.Delete
		if !isChange || m.Change(&change) != nil || change.Relation != table.OID {
			continue
		}
		if row, columns := ask(kind, &change); columns != nil {
			askers, requests = append(askers, m), append(requests, reread.Request{Row: slices.Clone(row), Columns: columns})
			needed = len(xids)
		}
	}
	answered, err := s.readVisible(ctx, table, xids[:needed], requests)
	if err != nil {
		return err
	}
	if s.answers == nil {
		s.answers = map[question]reread.Request{}
	}
	for i := range answered {
		s.answers[question{askers[i], remaining}] = requests[i]
	}
	return nil
}
