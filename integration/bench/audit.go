package main

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/integration/stack"
)

// audit checks that records are the expected changes: each once, in order per key, with the right row.
type audit struct {
	format    format
	due       [][]change // by id: what is still to come
	tombstone []bool     // by id: whether a tombstone must come next
	missing   int64
}

func newAudit(f format, changes []change) *audit {
	ids := lastID(changes) + 1
	a := &audit{format: f, due: make([][]change, ids), tombstone: make([]bool, ids), missing: recordCount(changes)}
	for _, c := range changes {
		a.due[c.id] = append(a.due[c.id], c)
	}
	return a
}

func lastID(changes []change) int64 {
	return slices.MaxFunc(changes, func(a, b change) int { return int(a.id - b.id) }).id
}

func (a *audit) add(key, value []byte) error {
	id, ok := a.format.idOf(key)
	switch {
	case !ok || id < 1 || id >= int64(len(a.due)):
		return fmt.Errorf("no row has key %q", key)
	case a.tombstone[id]:
		if value != nil {
			return fmt.Errorf("row %d: a tombstone is due, not %q", id, value)
		}
		a.tombstone[id] = false
	case len(a.due[id]) == 0:
		return fmt.Errorf("row %d has a record too many: %q", id, value)
	default:
		c := a.due[id][0]
		if !a.format.holds(value, c) {
			return fmt.Errorf("row %d: op %s with %s is due, not %q", id, c.op, orderAt(id, c.revision).appendJSON(nil), value)
		}
		a.due[id], a.tombstone[id] = a.due[id][1:], c.op == envelope.OpDelete
	}
	a.missing--
	return nil
}

func (a *audit) finish() error {
	if a.missing > 0 {
		return fmt.Errorf("%d records are missing", a.missing)
	}
	return nil
}

// auditTopic reads a topic's committed records, and fails unless they are exactly the changes.
func auditTopic(s *stack.Script, kafka *stack.Kafka, topic string, f format, changes []change) {
	a := newAudit(f, changes)
	kafka.Reader(s, topic).Each(s, func(r *kgo.Record) { stack.Check(s, "the output is wrong", a.add(r.Key, r.Value)) })
	stack.Check(s, "the output is incomplete", a.finish())
}

// digest sums up a table's rows, whatever their order.
func digest(s *stack.Script, db *stack.Database, where string) string {
	return db.Rows(s, "SELECT count(*), sum(hash_record_extended(ROW("+orderColumns+"), 0)) FROM orders WHERE "+where)[0]
}
