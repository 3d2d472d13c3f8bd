package audit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/integration/stack"
)

// Tombstone is the Op of a record without a value.
const Tombstone = "-"

// Event is a record of a table's topic.
type Event struct {
	Record        *kgo.Record `json:"-"`
	Key           Row         `json:"-"`
	Op            string
	Before, After Row
	Source        struct {
		Snapshot, Sequence, Schema, Table string
		TxID, LSN                         uint64
	}
	Transaction *struct {
		ID                  string
		TotalOrder          int `json:"total_order"`
		DataCollectionOrder int `json:"data_collection_order"`
	}
	Message struct {
		Prefix  string
		Content []byte
	}
}

// Row is a JSON object as it was sent.
type Row string

// UnmarshalJSON keeps the text, and makes null the empty row.
func (r *Row) UnmarshalJSON(text []byte) error {
	if string(text) != "null" {
		*r = Row(text)
	}
	return nil
}

func (r Row) fields() map[string]any {
	var fields map[string]any
	decoder := json.NewDecoder(bytes.NewReader([]byte(r)))
	decoder.UseNumber()
	_ = decoder.Decode(&fields) // the empty row has none
	return fields
}

// Text returns a string field, or "".
func (r Row) Text(field string) string {
	text, _ := r.fields()[field].(string)
	return text
}

// Int returns an integer field, or 0.
func (r Row) Int(field string) int {
	number, _ := r.fields()[field].(json.Number)
	n, _ := strconv.Atoi(number.String())
	return n
}

// canonical sorts the fields and drops the spaces, so that PostgreSQL's JSON compares with the connector's.
func (r Row) canonical() string {
	text, _ := json.Marshal(r.fields()) // it came from JSON
	return string(text)
}

// ID returns the id in the key.
func (e Event) ID() int { return e.Key.Int("id") }

// String returns the op and the new row, or the key if there is no new row.
func (e Event) String() string {
	if row := e.After; row != "" {
		return e.Op + " " + string(row)
	}
	return e.Op + " " + string(e.Key)
}

// Header returns the value of a header, or "".
func (e Event) Header(name string) string {
	for _, header := range e.Record.Headers {
		if header.Key == name {
			return string(header.Value)
		}
	}
	return ""
}

// Missed reports whether e is a delete, or its tombstone, that the log lacked and the connector made up for.
func (e Event) Missed() bool { return e.Record != nil && e.Header("__walpost.missed") != "" }

func (e Event) place() string {
	if e.Record == nil {
		return "in no topic"
	}
	return fmt.Sprintf("offset %d, written at %s", e.Record.Offset, e.Record.Timestamp.Format("15:04:05.000"))
}

func (e Event) version() []uint64 { return version(e.Source.Sequence) }

// version returns the two numbers of a source.sequence. A null is zero.
func version(sequence string) []uint64 {
	var parts []string
	_ = json.Unmarshal([]byte(sequence), &parts) // the caller checks the length
	numbers := make([]uint64, len(parts))
	for i, part := range parts {
		numbers[i], _ = strconv.ParseUint(part, 10, 64)
	}
	return numbers
}

// Strings returns the [Event.String] of each event.
func Strings(events []Event) []string {
	return Map(events, Event.String)
}

// Map returns f of each element, or nil if there are none.
func Map[E, V any](elements []E, f func(E) V) []V {
	var values []V
	for _, e := range elements {
		values = append(values, f(e))
	}
	return values
}

// Count returns how many events have an op.
func Count(events []Event, op string) int {
	return len(slices.DeleteFunc(slices.Clone(events), func(e Event) bool { return e.Op != op }))
}

// Decode reads envelopes in JSON, with or without schemas.
func (r *Rig) Decode(records []*kgo.Record) []Event {
	r.Helper()
	return Map(records, func(record *kgo.Record) Event {
		e := Event{Record: record, Op: Tombstone}
		r.Unmarshal(record.Key, &e.Key)
		r.Unmarshal(record.Value, &e)
		return e
	})
}

// Unmarshal reads a record's key or value, if it has one, with or without a schema.
func (r *Rig) Unmarshal(text []byte, into any) {
	if text == nil {
		return
	}
	if bytes.HasPrefix(text, []byte(`{"schema":{`)) {
		into = &struct{ Payload any }{into}
	}
	if err := json.Unmarshal(text, into); err != nil {
		r.Fatalf("reading %.300s: %v", text, err)
	}
}

// Mirrors checks that the settled topic of a table, replayed by key, holds exactly the table's rows.
// It suits columns that the envelope carries as to_json does. It returns the events.
func (r *Rig) Mirrors(table string) []Event {
	r.Helper()
	events := r.Settled(table)
	r.Equal("the replay of "+table, Replay(events), r.Rows("SELECT * FROM "+table))
	return events
}

// Replay returns the rows that the last event of each key leaves, as [Rig.Rows] does.
func Replay(events []Event) []string {
	rows := map[Row]Row{}
	for _, e := range events {
		if rows[e.Key] = e.After; e.After == "" {
			delete(rows, e.Key)
		}
	}
	return sortedRows(slices.Collect(maps.Values(rows)))
}

// Rows returns the rows of a query as sorted JSON objects.
func (r *Rig) Rows(query string) []string {
	r.Helper()
	return sortedRows(stack.Column[Row](r, r.DB, "SELECT to_json(q)::text FROM ("+query+") q"))
}

// Afters returns the new row of every event, as [Rig.Rows] does.
func Afters(events []Event) []string {
	return sortedRows(Map(events, func(e Event) Row { return e.After }))
}

func sortedRows(rows []Row) []string {
	return slices.Sorted(slices.Values(Map(rows, Row.canonical)))
}
