package emit

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/connector/internal/plan"
	"github.com/walpost/walpost/connector/internal/publish"
	"github.com/walpost/walpost/connector/internal/tuple"
	"github.com/walpost/walpost/envelope"
)

// Row adds the records of an insert, update or delete, or of a row that a snapshot read. Reselected lists the
// columns of the new row that were read from the table. It reports whether that row was published, and whole.
func (e *Emitter) Row(ctx context.Context, t *Table, event *plan.Event, reselected []int) (bool, error) {
	whole, err := e.encode(ctx, t, event, reselected)
	if _, unfit := errors.AsType[unfitError](err); unfit {
		return false, e.unfit(ctx, t, event, reselected, err)
	}
	return whole, err
}

func (e *Emitter) encode(ctx context.Context, t *Table, event *plan.Event, reselected []int) (bool, error) {
	const attempts = 3 // Each of the two events of a key change may need a wider schema.
	whole, err := e.allOrNone(ctx, t, event, reselected)
	for attempt := 1; attempt < attempts && errors.Is(err, plan.ErrStale); attempt++ {
		if err = e.recompile(ctx, t); err == nil {
			whole, err = e.allOrNone(ctx, t, event, reselected)
		}
	}
	return whole, err
}

func (e *Emitter) allOrNone(ctx context.Context, t *Table, event *plan.Event, reselected []int) (bool, error) {
	if err := e.announceFresh(t, event.Version); err != nil {
		return false, err
	}
	mark, counted := e.batch.Mark(), e.transaction.total
	whole, err := e.row(ctx, t, event, reselected)
	if err != nil {
		e.batch.Rewind(mark)
		e.transaction.uncount(t.name, counted)
	} else if len(e.batch.Since(mark)) > 0 && !e.unlimited {
		e.count(t, event.Op)
	}
	return whole, err
}

func (e *Emitter) row(ctx context.Context, t *Table, event *plan.Event, reselected []int) (bool, error) {
	if len(t.Key) == 0 && t.Topic.Compacted && t.plan.Transformed == nil {
		return false, fmt.Errorf("table %s has no key, and its topic %s is compacted and so refuses records without one. "+
			"Give the table a primary key, name a key in message.key.columns, or set the topic's cleanup.policy to delete", t.name, t.Topic.Name)
	}
	if event.Op == envelope.OpDelete {
		return false, e.delete(ctx, t, event, nil)
	}
	if t.KeyDiffers(event.Before, event.After) {
		if changed, err := e.keyChanged(t, event); err != nil {
			return false, err
		} else if changed {
			return e.keyChange(ctx, t, event, reselected)
		}
	}
	if e.cfg.Events.SkipUnchanged && event.Op == envelope.OpUpdate && t.unaltered(event) {
		return false, nil
	}
	return e.upsert(ctx, t, event, nil, reselected)
}

// KeyDiffers reports whether an update may have changed the record key.
func (t *Table) KeyDiffers(before, after tuple.Row) bool {
	if before == nil || after == nil {
		return false
	}
	return slices.ContainsFunc(t.Key, func(c int) bool { return t.Columns[c].Identity && !before[c].Equal(after[c]) })
}

// keyChanged compares the keys as they are encoded, in which 1.0 and 1.00 may be the same. Where different keys can
// have the same bytes, as B'01' and B'1' do, any change of text counts.
func (e *Emitter) keyChanged(t *Table, event *plan.Event) (bool, error) {
	if t.plan.TellsKeysApart() {
		return true, nil
	}
	before, beforeErr := t.plan.AppendKey(nil, event.Before)
	after, afterErr := t.plan.AppendKey(nil, event.After)
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return false, t.unencodable(event.After, err)
	}
	return !bytes.Equal(before, after), nil
}

// unaltered reports whether an update is known to have left the published columns as they were.
func (t *Table) unaltered(event *plan.Event) bool {
	if event.Before == nil || event.KeyOnly {
		return false
	}
	for c := range event.After {
		if t.plan.Carries(c) && !event.Before[c].Equal(event.After[c]) {
			return false
		}
	}
	return true
}

// Lacks returns the published columns for which row has no value, since an update left them unchanged.
func (t *Table) Lacks(row tuple.Row) []int {
	var columns []int
	for c := range row {
		if row[c].Kind == tuple.Unchanged && t.plan.Needs(c) {
			columns = append(columns, c)
		}
	}
	return columns
}

// keyChange deletes the row under its old key and creates it under the new.
func (e *Emitter) keyChange(ctx context.Context, t *Table, event *plan.Event, reselected []int) (bool, error) {
	oldKey, oldErr := t.plan.AppendKeyHeader(nil, event.Before)
	newKey, newErr := t.plan.AppendKeyHeader(nil, event.After)
	if err := errors.Join(oldErr, newErr); err != nil {
		return false, t.unencodable(event.After, err)
	}
	removal, creation := *event, *event
	removal.Op, removal.After = envelope.OpDelete, nil
	creation.Op, creation.Before = envelope.OpCreate, nil
	if err := e.delete(ctx, t, &removal, []kgo.RecordHeader{{Key: envelope.HeaderNewKey, Value: newKey}}); err != nil {
		return false, err
	}
	return e.upsert(ctx, t, &creation, []kgo.RecordHeader{{Key: envelope.HeaderOldKey, Value: oldKey}}, reselected)
}

func (e *Emitter) upsert(ctx context.Context, t *Table, event *plan.Event, first []kgo.RecordHeader, reselected []int) (bool, error) {
	if !e.admit(t.name, event) {
		return false, nil
	}
	headers, lacking := e.headers(first), t.Lacks(event.After)
	if len(lacking) > 0 {
		headers = append(slices.Clip(headers), t.columnsHeader(envelope.HeaderUnchanged, lacking))
	}
	if len(reselected) > 0 {
		headers = append(slices.Clip(headers), t.columnsHeader(envelope.HeaderReselected, reselected))
	}
	headers = t.plan.WithExact(e.batch, headers, event.After, event.Before, event.After)
	sent, _, err := e.add(ctx, t, event, event.After, headers)
	return sent && len(lacking) == 0, err
}

func (e *Emitter) delete(ctx context.Context, t *Table, event *plan.Event, first []kgo.RecordHeader) error {
	if !e.admit(t.name, event) {
		return nil
	}
	headers := e.headers(first)
	withExact := t.plan.WithExact(e.batch, headers, event.Before, event.Before, nil)
	_, key, err := e.add(ctx, t, event, event.Before, withExact)
	if err != nil || !e.cfg.Events.Tombstones {
		return err
	}
	version, _ := event.Version.AppendText(e.batch.Room()) // It cannot fail.
	headers = append(slices.Clip(headers), kgo.RecordHeader{Key: envelope.HeaderVersion, Value: e.batch.Keep(version)})
	headers = t.plan.WithExact(e.batch, headers, event.Before, nil, nil)
	if x := t.plan.Transformed; x != nil {
		record, err := x.Tombstone(ctx, e.batch, event, headers)
		_, err = e.deliver(ctx, t, event, event.Before, &record, err)
		return err
	}
	e.batch.Add(t.Topic.Name, key, nil, headers, event.Now)
	return nil
}

// add appends one record, with the key of row if there is one, unless a transform drops it.
// Without transforms it returns that key.
func (e *Emitter) add(ctx context.Context, t *Table, event *plan.Event, row tuple.Row, headers []kgo.RecordHeader) (sent bool, key []byte, err error) {
	if x := t.plan.Transformed; x != nil {
		record, err := x.Event(ctx, e.batch, event, row, headers)
		sent, err = e.deliver(ctx, t, event, row, &record, err)
		return sent, nil, err
	}
	if row != nil && len(t.Key) > 0 {
		if key, err = t.plan.AppendKey(e.batch.Room(), row); err != nil {
			return false, nil, t.unencodable(row, err)
		}
		key = e.batch.Keep(key)
	}
	value, err := t.plan.AppendValue(e.batch.Room(), event)
	if err != nil {
		return false, nil, t.unencodable(row, err)
	}
	if err := e.fits(t, row, t.Topic, publish.Size(key, value, headers)); err != nil {
		return false, nil, err
	}
	e.batch.Add(t.Topic.Name, key, e.batch.Keep(value), headers, event.Now)
	return true, key, nil
}

// fits refuses a record of a row that is too large for its topic.
func (e *Emitter) fits(t *Table, row tuple.Row, topic *publish.Topic, size int) error {
	if size > topic.Limit && !e.unlimited {
		return unfitError{e.tooLarge("the record for "+t.describe(row), size, topic)}
	}
	return nil
}

func (e *Emitter) headers(first []kgo.RecordHeader) []kgo.RecordHeader {
	if first == nil {
		return e.context
	}
	return append(first, e.context...)
}

func (t *Table) columnsHeader(key string, columns []int) kgo.RecordHeader {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = t.Columns[c].Name
	}
	value, _ := json.Marshal(names) // Strings always encode.
	return kgo.RecordHeader{Key: key, Value: value}
}

// describe names a row for a message.
func (t *Table) describe(row tuple.Row) string {
	if row == nil || len(t.Key) == 0 {
		return "a row of table " + t.name
	}
	parts := make([]string, len(t.Key))
	for i, c := range t.Key {
		parts[i] = t.Columns[c].Name + " hidden"
		if t.plan.ShowsKey(t.Columns[c].Name) {
			parts[i] = fmt.Sprintf("%s=%.80s", t.Columns[c].Name, row[c].Text)
		}
	}
	return "key (" + strings.Join(parts, ", ") + ") of table " + t.name
}

// unfitError is a row that its plan cannot encode, or its topic cannot take.
type unfitError struct{ error }

func (e unfitError) Unwrap() error { return e.error }

func (t *Table) unencodable(row tuple.Row, err error) error {
	return unfitError{fmt.Errorf("cannot encode %s: %w", t.describe(row), err)}
}

func (e *Emitter) tooLarge(what string, size int, topic *publish.Topic) error {
	var err error = oversizeError{what, size, topic}
	if e.cfg.Events.SkipFailed {
		return err
	}
	return fmt.Errorf("%w. Raise that, or leave large columns out with column.exclude.list, and start again: nothing is lost. "+
		"Or have such changes set aside, with errors.tolerance=all and errors.deadletterqueue.topic.name", err)
}
