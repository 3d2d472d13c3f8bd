package transform

import (
	"bytes"
	"errors"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/walpost/walpost/connector/internal/tree"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

// outbox is EventRouter.
func (r *Record) outbox(op config.EventRouter, parsed *document) {
	if r.Dropped = r.IsNull(r.Value); r.Dropped || !isEnvelope(r.Value) {
		return
	}
	whole := *r.Value
	row := r.field(whole, "after")
	// Without a new row it is a delete or a truncate.
	if r.Dropped = r.IsNull(&row) || r.refuseUpdate(op, whole); r.Dropped {
		return
	}
	// Debezium's router always takes a default in place of NULL; here the converter's option decides.
	row.Fields = r.copied(row.Fields)

	payload, key, routeBy := r.field(row, op.Payload), r.field(row, op.Key), r.typed(row, op.RouteBy, envelope.String)
	r.Headers = append(r.Headers, r.field(row, op.ID).Named("id"))
	r.Key, r.Partition, r.Timestamp = new(key.Named("")), nil, new(r.eventTime(op, whole, row))
	extras, wrapped := r.place(op, row)
	if r.IsNull(&routeBy) {
		r.fail("the column %q is NULL, so the event has no topic", op.RouteBy)
	}
	route := r.what(routeBy, tree.Printer(&routeBy.Schema))
	r.Topic, _ = r.rewrite(op.Route, route)

	isText := payload.Schema.Type == envelope.String
	if op.EmptyIsTombstone && r.holds(payload, func(d envelope.Datum) bool { return d.Null || isText && isBlank(d.Bytes) }) {
		r.Value = nil
		return
	}
	if op.Expansion != nil && !r.IsNull(&payload) {
		payload = r.expand(payload, op.Expansion, parsed)
	}
	if r.Value = new(payload.Named("")); wrapped {
		// The name of the row's schema, with the route before its last part.
		dot := strings.LastIndexByte(row.Schema.Name, '.') + 1
		r.Value = new(tree.Group("", envelope.Schema{Name: row.Schema.Name[:dot] + route + "." + row.Schema.Name[dot:]}))
		r.rebuild(r.Value, append([]tree.Node{payload.Named("payload")}, extras...))
		if op.SchemaVersion != "" {
			version := r.typed(row, op.SchemaVersion, envelope.Int32)
			r.Value.Schema.Version, _ = strconv.Atoi(r.what(version, tree.Printer(&version.Schema))) // NULL is no version.
		}
	}
}

// isBlank follows Java's String.trim.
func isBlank(text []byte) bool {
	return !bytes.ContainsFunc(text, func(c rune) bool { return c > ' ' })
}

// refuseUpdate reports whether the event is an update, which an outbox should not have.
func (r *Record) refuseUpdate(op config.EventRouter, whole tree.Node) bool {
	if !r.holds(r.field(whole, "op"), func(d envelope.Datum) bool { return string(d.Bytes) == envelope.OpUpdate.String() }) {
		return false
	}
	switch op.OnUpdate {
	case "fatal":
		r.fail("a row of the outbox was updated, and table.op.invalid.behavior is fatal; set it to warn to pass over updates")
	case "error":
		r.complain(slog.LevelError, "dropped an update of the outbox")
	default:
		r.complain(slog.LevelWarn, "dropped an update of the outbox")
	}
	return true
}

// place applies table.fields.additional.placement. It returns the fields that go beside the payload, and whether
// the value is a struct for their sake, which it is even if the table lacks them all.
func (r *Record) place(op config.EventRouter, row tree.Node) (extras []tree.Node, wrapped bool) {
	for _, placement := range op.Additional {
		wrapped = wrapped || placement.Place == config.InEnvelope
		if _, found := row.Field(placement.Column); !found && op.IgnoreMissing {
			continue
		}
		switch column := r.field(row, placement.Column).Named(placement.As); placement.Place {
		case config.InEnvelope:
			extras = append(extras, column)
		case config.InHeader:
			r.Headers = append(r.Headers, column)
		case config.AsPartition:
			if column = r.typed(row, placement.Column, envelope.Int32); !r.IsNull(&column) {
				r.Partition = &column
			}
		}
	}
	return extras, wrapped
}

var timestampUnits = map[string]time.Duration{
	tree.Timestamp: time.Millisecond, "io.debezium.time.Timestamp": time.Millisecond,
	"io.debezium.time.MicroTimestamp": time.Microsecond, "io.debezium.time.NanoTimestamp": time.Nanosecond,
}

// eventTime returns the record's timestamp, in milliseconds.
func (r *Record) eventTime(op config.EventRouter, whole, row tree.Node) tree.Node {
	if op.Timestamp == "" {
		return r.field(whole, "ts_ms").Given(false)
	}
	column := r.field(row, op.Timestamp)
	unit, known := timestampUnits[column.Schema.Name]
	if !known {
		r.fail("the column %q is a %s, and must be a timestamp without time zone", op.Timestamp, describe(&column.Schema))
	}
	if r.IsNull(&column) {
		return r.field(whole, "ts_ms").Given(false)
	}
	return r.mapped(column, envelope.Schema{Type: envelope.Int64}, func(d envelope.Datum) (envelope.Datum, error) {
		if d.Int < 0 {
			return d, errors.New("Kafka takes no timestamp before 1970") //nolint:staticcheck // It begins with a name.
		}
		return envelope.Datum{Int: rescale(d.Int, unit, time.Millisecond)}, nil
	})
}

// expand returns the payload as a struct, or else as it is.
func (r *Record) expand(payload tree.Node, how *config.Expansion, parsed *document) tree.Node {
	var schema *envelope.Schema
	// The answer is the payload's outline, which is all that its schema depends on. Asking leaves it parsed.
	if payload.Schema.Type == envelope.String && r.what(payload, func(dst []byte, d envelope.Datum) []byte { return parsed.parse(dst, d.Bytes) }) != "" {
		schema = inference{parsed, how}.schema(payload.Name)
	}
	if schema == nil {
		r.complain(slog.LevelWarn, "left a payload as it is, since it is no JSON object that one schema can describe")
		return payload
	}
	layout := newLayout(schema, how.FieldNames)
	return tree.Leaf(payload.Name, *schema, func() envelope.Datum { return parsed.datum(layout) }).Given(false)
}
