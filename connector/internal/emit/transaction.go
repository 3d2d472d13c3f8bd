package emit

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/connector/internal/plan"
	"github.com/walpost/walpost/envelope"
)

// messagesName stands for a table in the counts of a transaction's logical messages.
const messagesName = "message"

// transaction counts the events of the source transaction that is being streamed.
type transaction struct {
	// replay is set while the changes are ones that an earlier run published. They count, but go nowhere.
	replay bool
	total  int64
	counts []plan.Count
	index  map[string]int // in counts
	// baseHeader is made once for each base, and is nil for the base zero.
	base       uint64
	baseHeader []kgo.RecordHeader
}

func (t *transaction) count(table string) int64 {
	i, ok := t.index[table]
	if !ok {
		if t.index == nil {
			t.index = map[string]int{}
		}
		i, t.index[table] = len(t.counts), len(t.counts)
		t.counts = append(t.counts, plan.Count{Table: table})
	}
	t.total++
	t.counts[i].Events++
	return t.counts[i].Events
}

// uncount takes back the latest events, which were all in one table, until total are left.
func (t *transaction) uncount(table string, total int64) {
	if t.total == total {
		return
	}
	t.counts[t.index[table]].Events -= t.total - total
	t.total = total
}

// Replay says whether the changes that follow were published by an earlier run.
func (e *Emitter) Replay(replay bool) { e.transaction.replay = replay }

// admit gives an event its place in its transaction, and reports whether it is to be published.
func (e *Emitter) admit(table string, event *plan.Event) bool {
	if e.skipped[event.Op] {
		return false
	}
	// A delete that the connector makes up for a stale key has no XID, and belongs to no transaction.
	if e.cfg.Events.TransactionMetadata && event.Op != envelope.OpRead && event.XID != 0 {
		event.TableOrder = e.transaction.count(table)
		event.TotalOrder = e.transaction.total
	}
	return !e.transaction.replay
}

// Boundary adds a transaction's BEGIN or END, if transaction metadata is asked for.
func (e *Emitter) Boundary(ctx context.Context, boundary plan.Boundary, now time.Time) error {
	if !e.cfg.Events.TransactionMetadata {
		return nil
	}
	if boundary.End {
		boundary.Counts = slices.DeleteFunc(e.transaction.counts, func(c plan.Count) bool { return c.Events == 0 })
	} else {
		e.transaction.total, e.transaction.counts = 0, e.transaction.counts[:0]
		clear(e.transaction.index)
		e.discountWithheld()
	}
	if e.transaction.replay {
		return nil
	}
	err := e.boundaries.add(ctx, e, boundary, now, e.baseHeader()...)
	if err == nil {
		e.state.Withheld = nil
	}
	return err
}

// baseHeader returns the header that a boundary needs while versions have a base. A boundary's ID has a raw LSN,
// which consumers must compare with versions.
func (e *Emitter) baseHeader() []kgo.RecordHeader {
	t := &e.transaction
	if t.base != e.state.Base {
		t.base = e.state.Base
		t.baseHeader = []kgo.RecordHeader{{Key: envelope.HeaderBase, Value: strconv.AppendUint(nil, t.base, 10)}}
	}
	return t.baseHeader
}

// Message adds a logical decoding message, unless its prefix is filtered out.
func (e *Emitter) Message(ctx context.Context, message plan.Message, transactional bool) error {
	if captured, err := e.cfg.Capture.Message(message.Prefix); !captured {
		return err
	}
	if transactional && !e.admit(messagesName, &message.Event) {
		return nil
	}
	withheld := e.messages.withheld
	err := e.messages.add(ctx, e, message, message.Now)
	if err == nil && e.messages.withheld > withheld && transactional && e.cfg.Events.TransactionMetadata {
		e.discount(messagesName, e.transaction.total-1)
	}
	return err
}
