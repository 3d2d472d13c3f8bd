package emit

import (
	"context"
	"encoding/binary"
	"maps"

	"github.com/walpost/walpost/connector/internal/plan"
	"github.com/walpost/walpost/connector/internal/tuple"
	"github.com/walpost/walpost/envelope"
)

// AppendIdentity appends bytes that are the same just for rows of this table that have the same record key.
func (t *Table) AppendIdentity(dst []byte, row tuple.Row) ([]byte, error) {
	return t.plan.AppendKeyHeader(binary.BigEndian.AppendUint32(dst, t.OID), row)
}

// Carries reports whether the row images include a column.
func (t *Table) Carries(column int) bool { return t.plan.Carries(column) }

// RowAndRemaining is [Emitter.Row] for a change that takes a row from a key at which another row remains.
// The remaining row follows the change, under the same version.
func (e *Emitter) RowAndRemaining(ctx context.Context, t *Table, event *plan.Event, reselected []int,
	remaining tuple.Row,
) (whole bool, err error) {
	mark, shape, withheld := e.batch.Mark(), t.stored.Shape, maps.Clone(e.state.Withheld)
	whole, err = e.Row(ctx, t, event, reselected)
	if err == nil {
		err = e.restore(ctx, t, *event, remaining)
	}
	if err != nil {
		e.batch.Rewind(mark)
		t.stored.Shape, e.state.Withheld = shape, withheld
	}
	return whole, err
}

// restore sends a row as an update that changes nothing. That is right both for a consumer that keeps the last record
// of each key, and for one that adds and retracts rows.
func (e *Emitter) restore(ctx context.Context, t *Table, event plan.Event, row tuple.Row) error {
	event.Op, event.Before, event.After, event.KeyOnly = envelope.OpUpdate, row, row, false
	if e.cfg.Events.SkipUnchanged || e.skipped[envelope.OpUpdate] {
		event.Op, event.Before = envelope.OpCreate, nil
	}
	counted, withheld := e.transaction.total, e.state.Withheld[t.name]
	if _, err := e.Row(ctx, t, &event, nil); err != nil || !e.cfg.Events.TransactionMetadata {
		return err
	}
	// A replay does not send the row again, and so must be told to count it.
	if e.state.Withheld == nil {
		e.state.Withheld = map[string]int64{}
	}
	e.state.Withheld[t.name] = withheld - (e.transaction.total - counted)
	return nil
}
