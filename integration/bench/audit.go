package main

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/integration/stack"
)

// audit checks that records are the expected changes: each once, in order per key, with the right row.
type audit struct {
	format    *format
	extra     *extraColumns
	due       [][]change // by id: what is still to come
	tombstone []bool     // by id: whether a tombstone must come next
	missing   int64
	bytes     int64
}

func newAudit(f *format, extra *extraColumns, changes []change) *audit {
	ids := lastID(changes) + 1
	a := &audit{format: f, extra: extra, due: make([][]change, ids), tombstone: make([]bool, ids), missing: recordCount(changes)}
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
		if row := a.extra.row(c); !a.format.holds(value, c.op, row) {
			return fmt.Errorf("row %d: op %s with %.1000s is due, not %.4000q", id, c.op, row.appendJSON(nil), value)
		}
		a.due[id], a.tombstone[id] = a.due[id][1:], c.op == envelope.OpDelete
	}
	a.missing--
	a.bytes += int64(len(key) + len(value))
	return nil
}

func (a *audit) finish() error {
	if a.missing > 0 {
		return fmt.Errorf("%d records are missing", a.missing)
	}
	return nil
}

// auditTopics fails unless the committed records of the source's topics are exactly its changes, and returns their size.
func auditTopics(s *stack.Script, kafka *stack.Kafka, topics []string, f *format, src *source) int64 {
	a := newAudit(f, src.extra, src.changes)
	kafka.Reader(s, topics...).Each(s, func(r *kgo.Record) {
		stack.Check(s, "the output is wrong", a.add(r.Key, r.Value))
		if id, _ := f.idOf(r.Key); r.Topic != topics[src.tableOf(id)] {
			s.Fatalf("the output is wrong: row %d is in topic %s", id, r.Topic)
		}
	})
	stack.Check(s, "the output is incomplete", a.finish())
	return a.bytes
}

// auditBoundaries fails unless a topic has a BEGIN and then an END for each of n transactions.
func auditBoundaries(s *stack.Script, kafka *stack.Kafka, topic string, n int) {
	var count int
	kafka.Reader(s, topic).Each(s, func(r *kgo.Record) {
		if want := []string{"BEGIN", "END"}[count%2]; !bytes.Contains(r.Value, []byte(want)) {
			s.Fatalf("the output is wrong: %s is due in topic %s, not %q", want, topic, r.Value)
		}
		count++
	})
	if count != 2*n {
		s.Fatalf("the output is wrong: topic %s has %d records for %d transactions", topic, count, n)
	}
}

// digest sums up a table's rows, whatever their order.
func digest(s *stack.Script, db *stack.Database, where string) string {
	return db.Rows(s, "SELECT count(*), sum(hash_record_extended(ROW("+orderColumns+"), 0)) FROM orders WHERE "+where)[0]
}
