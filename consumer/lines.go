package consumer

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/walpost/walpost/envelope"
)

// maxLine is far above Kafka's usual limit for a record.
const maxLine = 256 << 20

// Lines is a source of records as `kcat -C -J` prints them, one JSON object a line: for replays, and for
// tests of processors. Records of a control topic among them give the later events their types.
// A line may have 256 MiB.
type Lines struct {
	// Transactions makes the first Read take in the whole input, and sort it into transactions by version.
	Transactions bool
	// Decoder may be adjusted before the first Read.
	Decoder envelope.Decoder

	scanner *bufio.Scanner
	// drained is set while the scanner holds no further input, so that the next line may be long in coming.
	drained bool
	line    int
	deletes map[partitionID]*lastDelete
	err     error
}

// NewLines returns a source that reads r.
func NewLines(r io.Reader) *Lines {
	l := &Lines{scanner: bufio.NewScanner(r), deletes: map[partitionID]*lastDelete{}}
	l.scanner.Buffer(make([]byte, 64<<10), maxLine)
	l.scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		advance, line, err := bufio.ScanLines(data, atEOF)
		l.drained = advance == len(data)
		return advance, line, err
	})
	return l
}

// Read implements [Source]. It returns the lines that are at hand, so it can follow a running kcat.
// The end of ctx does not interrupt the wait for a line: close the reader for that.
func (l *Lines) Read(ctx context.Context) (*Batch, error) {
	if err := cmp.Or(l.err, ctx.Err()); err != nil {
		return nil, err
	}
	batch := &Batch{}
	for size := 0; l.err == nil && (l.Transactions || size < batchBytes); size += len(l.scanner.Bytes()) {
		l.line++
		if !l.scanner.Scan() && l.scanner.Err() == nil {
			l.err = io.EOF
		} else if err := cmp.Or(l.scanner.Err(), l.add(ctx, batch, l.scanner.Bytes())); err != nil {
			l.err = fmt.Errorf("line %d: %w", l.line, err)
		} else if l.drained && !l.Transactions {
			break
		}
	}
	if l.Transactions {
		if l.err != io.EOF { //nolint:errorlint // It is set just above.
			return nil, l.err // The rest of any transaction may lie beyond the fault.
		}
		batch.sortIntoTransactions()
	}
	return batch, nil
}

// Commit implements [Source]. A file has no position to keep.
func (*Lines) Commit(context.Context, *Batch) error { return nil }

func (l *Lines) add(ctx context.Context, batch *Batch, line []byte) error {
	if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\uFEFF"))); len(line) == 0 {
		return nil
	}
	record, err := parseLine(line)
	if err != nil {
		return fmt.Errorf("not a record as kcat -J prints it: %w", err)
	}
	next := record.Position
	next.Offset++
	batch.Next = append(slices.DeleteFunc(batch.Next, func(p envelope.Position) bool { return idOf(p) == idOf(next) }), next)

	if strings.HasPrefix(record.Topic, controlPrefix) {
		return readControl(record.Topic, record.Value, &l.Decoder, func(string) (bool, error) { return true, nil }, batch)
	}
	id := idOf(record.Position)
	if l.deletes[id] == nil {
		l.deletes[id] = new(lastDelete)
	}
	if l.deletes[id].covers(record.Key, record.Value) {
		return nil
	}
	event := envelope.Event{Record: record}
	if err := l.Decoder.Decode(ctx, &event); errors.Is(err, envelope.ErrNoEvent) {
		return nil
	} else if err != nil {
		return err
	}
	l.deletes[id].note(&event)
	batch.Events = append(batch.Events, event)
	return nil
}

func parseLine(line []byte) (envelope.Record, error) {
	var form struct {
		Topic        string
		Partition    int32
		Offset, TS   int64
		Key, Payload json.RawMessage
		Headers      json.RawMessage
	}
	if err := json.Unmarshal(line, &form); err != nil {
		return envelope.Record{}, err
	}
	if form.Topic == "" || form.Payload == nil {
		return envelope.Record{}, errors.New("it needs a topic and a payload")
	}
	record := envelope.Record{
		Position: envelope.Position{Topic: form.Topic, Partition: form.Partition, Offset: form.Offset},
		Key:      unquoted(form.Key), Value: unquoted(form.Payload), Time: time.UnixMilli(form.TS),
	}
	if form.Headers == nil {
		return record, nil
	}
	// Headers are a list of names and values in turn, or in newer releases of kcat an object.
	var list []json.RawMessage
	if json.Unmarshal(form.Headers, &list) == nil {
		for i := 0; i+1 < len(list); i += 2 {
			record.Headers = append(record.Headers, envelope.Header{Key: string(unquoted(list[i])), Value: unquoted(list[i+1])})
		}
		return record, nil
	}
	var object map[string]json.RawMessage
	err := json.Unmarshal(form.Headers, &object)
	for key, value := range object {
		record.Headers = append(record.Headers, envelope.Header{Key: key, Value: unquoted(value)})
	}
	return record, err
}

// unquoted returns the text of a string, nil for null, and other JSON as it is, which is easier to write by hand.
func unquoted(raw json.RawMessage) []byte {
	var text *string
	switch {
	case json.Unmarshal(raw, &text) != nil:
		return raw
	case text == nil:
		return nil
	default:
		return []byte(*text)
	}
}

func (b *Batch) sortIntoTransactions() {
	slices.SortStableFunc(b.Events, func(x, y envelope.Event) int {
		return cmp.Or(cmp.Compare(x.Version.Commit, y.Version.Commit), cmp.Compare(x.Order, y.Order), x.Version.Compare(y.Version))
	})
	xid := func(i int) uint64 {
		if b.Events[i].Op == envelope.OpRead {
			return 0
		}
		return b.Events[i].Origin.XID
	}
	for start, end := 0, 1; end <= len(b.Events); end++ {
		if end == len(b.Events) || xid(end) != xid(start) {
			b.Transactions = append(b.Transactions, envelope.Transaction{XID: xid(start), Time: b.Events[start].Origin.Time, Events: b.Events[start:end:end]})
			start = end
		}
	}
}
