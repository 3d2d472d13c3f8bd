package envelope

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
)

// ErrNoEvent is the error for a record that is in order but is no change: a heartbeat, a transaction's
// boundary, a notification, or a tombstone without a key.
var ErrNoEvent = errors.New("the record is not a change event")

// Transcoder reads a format that needs a schema registry.
type Transcoder interface {
	// AppendJSON appends a key or value in the form that JsonConverter gives it without schemas, and returns
	// its schema: the same pointer each time. An error that is not the record's fault has a method
	// Temporary() bool, which tells whether to try again.
	AppendJSON(ctx context.Context, dst, data []byte) ([]byte, *Schema, error)
}

// Decoder turns records into events. It reads JSON with or without schemas, as walpost and Debezium write it.
// Its zero value is ready to use, by one goroutine.
type Decoder struct {
	// Keys and Values read keys and values that are in Confluent's wire format.
	Keys, Values Transcoder
	// Placeholder is Debezium's unavailable.value.placeholder, if that is not the default.
	Placeholder []byte

	topics       map[string]*topicMemory
	schemas      map[string]*Schema
	texts        map[string]string
	placeholders map[string]bool
	// These slabs are cut up for rows, so that rows do not each allocate.
	cells  []cell
	exacts []exactValues
	spans  []span
	// found has the places in the header for the row at hand.
	found   []span
	scratch []byte
	scanner scanner
}

// topicMemory is what the next record of a topic will most likely share with the last.
type topicMemory struct {
	tables           []*Table // in order of Since
	origin           Origin   // but for its XID and time
	form             sourceForm
	key, value       schemaMemory
	keyRows, rowRows rowMemory
}

type schemaMemory struct {
	json   string
	schema *Schema
}

// maxRemembered bounds each of the decoder's caches, against a topic in which every record differs.
const maxRemembered = 4096

func remember[V any](cache *map[string]V, key string, value V) {
	if *cache == nil || len(*cache) >= maxRemembered {
		*cache = map[string]V{}
	}
	(*cache)[key] = value
}

func (d *Decoder) topic(name string) *topicMemory {
	memory := d.topics[name]
	if memory == nil {
		if d.topics == nil {
			d.topics = map[string]*topicMemory{}
		}
		memory = &topicMemory{}
		d.topics[name] = memory
	}
	return memory
}

// Describe tells the decoder of a table's shape, from the control topic. Events of that shape
// then have the true names and types of their columns.
func (d *Decoder) Describe(table *Table) {
	m := d.topic(table.Topic)
	m.tables = slices.DeleteFunc(m.tables, func(t *Table) bool {
		return t.Since == table.Since && t.Schema == table.Schema && t.Name == table.Name
	})
	m.tables = append(m.tables, table)
	slices.SortStableFunc(m.tables, func(a, b *Table) int { return a.Since.Compare(b.Since) })
}

// shape returns the description that fits an event. For one that is older than all, which Debezium
// wrote before walpost took the topic over, it returns the first, and false.
func (m *topicMemory) shape(e *Event) (table *Table, ours bool) {
	for _, t := range slices.Backward(m.tables) {
		if e.Tombstone || t.Name == e.Origin.Table && t.Schema == e.Origin.Schema {
			if table = t; t.Since.Compare(e.Version) <= 0 {
				return t, true
			}
		}
	}
	return table, false
}

// Decode reads e.Record into the rest of e.
func (d *Decoder) Decode(ctx context.Context, e *Event) error {
	*e = Event{Record: e.Record}
	m := d.topic(e.Record.Topic)
	var rows rowImages
	schema, err := d.payload(ctx, d.Values, e.Record.Value, &m.value, func(s *scanner) {
		if e.Tombstone = s.null(); !e.Tombstone {
			d.envelope(s, m, e, &rows)
		}
	})
	if err == nil && e.Tombstone {
		err = m.tombstone(e)
	} else if err == nil {
		err = rows.check(e)
	}
	if errors.Is(err, ErrNoEvent) {
		return err
	} else if err != nil {
		return fmt.Errorf("the value: %w", err)
	}

	table, ours := m.shape(e)
	var key image
	keySchema, err := d.payload(ctx, d.Keys, e.Record.Key, &m.key, func(s *scanner) { key = d.image(s, &m.keyRows) })
	if err != nil {
		return fmt.Errorf("the key: %w", err)
	}
	if e.Key = key.row(table, keySchema); e.Tombstone && e.Key.Len() == 0 {
		return ErrNoEvent
	}
	schema = schema.field("after")
	e.Before, e.After = rows.before.row(table, schema), rows.after.row(table, schema)
	if header := e.Record.Header(HeaderExact); header != nil {
		if err := d.applyExact(e, header, table); err != nil {
			return err
		}
		ours = true
	}
	return d.markUnchanged(e, ours)
}

// payload gives read a scanner at the payload of a key or value, whatever its format, and returns its schema if it has one.
func (d *Decoder) payload(ctx context.Context, format Transcoder, data []byte, last *schemaMemory, read func(*scanner)) (schema *Schema, err error) {
	switch {
	case data == nil:
		data = jsonNull
	case len(data) > 0 && data[0] == 0:
		if format == nil {
			return nil, errors.New("it is in Confluent's wire format, and no schema registry is set: " +
				"give the converter's class and its schema.registry.url")
		}
		if d.scratch, schema, err = format.AppendJSON(ctx, d.scratch[:0], data); err != nil {
			return nil, err
		}
		data = bytes.Clone(d.scratch)
	}
	if len(data) > math.MaxInt32 {
		return nil, errors.New("it is larger than 2 GiB")
	}
	d.scanner = scanner{json: data}
	s := &d.scanner
	wrapped := false
	if schema == nil {
		if schema, wrapped, err = d.schema(s, last); err != nil {
			return nil, err
		}
	}
	if read(s); wrapped {
		s.expect('}')
	}
	return schema, s.end()
}

var jsonNull = []byte("null")

// schema steps over `{"schema":…,"payload":` if the text begins so.
func (d *Decoder) schema(s *scanner, last *schemaMemory) (_ *Schema, wrapped bool, _ error) {
	if !s.take('{') || s.peek() != '"' || !s.takeText(`"schema"`) || !s.take(':') || (s.peek() != '{' && s.peek() != 'n') {
		s.at = 0
		return nil, false, nil
	}
	if last.json == "" || !s.takeText(last.json) {
		json := s.value()
		schema, known := d.schemas[string(json)]
		if !known && s.err == nil && !isNull(json) {
			schema = new(Schema)
			if err := schema.UnmarshalJSON(json); err != nil {
				return nil, false, fmt.Errorf("its schema: %w", err)
			}
			remember(&d.schemas, string(json), schema)
		}
		if s.err != nil {
			return nil, false, s.err
		}
		*last = schemaMemory{string(json), schema}
	}
	if s.expect(','); string(s.name()) != "payload" {
		s.fail(`"payload"`)
	}
	return last.schema, true, s.err
}

// rowImages is what an envelope holds that has no meaning before all of it has been read.
type rowImages struct {
	before, after image
	hasSource     bool
	// strangers counts the members that no record of Debezium's has.
	strangers int
}

func (d *Decoder) envelope(s *scanner, m *topicMemory, e *Event, rows *rowImages) {
	for more := s.open('{', '}'); more; more = s.next('}') {
		switch string(s.name()) {
		case "before":
			rows.before = d.image(s, &m.rowRows)
		case "after":
			rows.after = d.image(s, &m.rowRows)
		case "source":
			if rows.hasSource = s.peek() == '{'; rows.hasSource {
				d.source(s, m, e)
			} else {
				s.value()
				rows.strangers++
			}
		case "transaction":
			e.Order = totalOrder(s)
		case "op":
			if op := s.value(); len(op) == len(`"c"`) && op[0] == '"' {
				e.Op = Op(op[1])
			} else {
				e.Op = '?'
			}
		case "data_collections", "aggregate_type": // Only boundaries and notifications have these.
			s.value()
			rows.strangers = math.MinInt32
		case "ts_ms", "ts_us", "ts_ns":
			s.value()
		default:
			s.value()
			rows.strangers++
		}
	}
}

func (rows *rowImages) check(e *Event) error {
	if e.Op == 0 && !rows.hasSource && rows.strangers <= 0 && rows.before.fields == nil && rows.after.fields == nil {
		return ErrNoEvent
	}
	if e.Op == 0 || !rows.hasSource {
		return errors.New("it is not a Debezium envelope, which has op and source. A topic that ExtractNewRecordState or another transform " +
			"has flattened has no version to guard on: read one that keeps its envelopes")
	}
	switch e.Op {
	case OpCreate, OpRead, OpUpdate:
		if rows.after.fields == nil {
			return fmt.Errorf("op %s has no after image", e.Op)
		}
	case OpDelete, OpTruncate, OpMessage:
	default:
		return errors.New("its op is none of c, r, u, d, t and m")
	}
	return nil
}

func totalOrder(s *scanner) (order int64) {
	if s.peek() != '{' {
		s.value()
		return 0
	}
	for more := s.open('{', '}'); more; more = s.next('}') {
		if string(s.name()) == "total_order" {
			order = s.integer()
		} else {
			s.value()
		}
	}
	return order
}

// tombstone makes a delete of a record without a value, which does not itself say what table it is of.
func (m *topicMemory) tombstone(e *Event) error {
	e.Op = OpDelete
	if header := e.Record.Header(HeaderVersion); header != nil {
		if err := e.Version.UnmarshalText(header); err != nil {
			return fmt.Errorf("header %s: %w", HeaderVersion, err)
		}
	}
	e.Origin = Origin{Connector: m.origin.Connector, Database: m.origin.Database, Schema: m.origin.Schema, Table: m.origin.Table}
	if e.Origin.Table != "" {
		return nil
	}
	if parts := strings.Split(e.Record.Topic, "."); len(parts) >= 3 {
		last := len(parts) - 1
		e.Origin.Connector, e.Origin.Schema, e.Origin.Table = strings.Join(parts[:last-1], "."), parts[last-1], parts[last]
	}
	if connector := e.Record.Header("__debezium.context.connectorLogicalName"); connector != nil {
		e.Origin.Connector = string(connector)
	}
	if table, _ := m.shape(e); table != nil {
		e.Origin.Schema, e.Origin.Table = table.Schema, table.Name
	}
	return nil
}
