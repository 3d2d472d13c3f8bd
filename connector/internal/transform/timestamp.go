package transform

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/walpost/walpost/connector/internal/tree"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

var timestampSchemas = map[config.TimestampForm]envelope.Schema{
	config.AsString:    {Type: envelope.String},
	config.AsUnix:      {Type: envelope.Int64},
	config.AsDate:      {Type: envelope.Int32, Name: tree.Date, Version: 1},
	config.AsTime:      {Type: envelope.Int32, Name: tree.Time, Version: 1},
	config.AsTimestamp: {Type: envelope.Int64, Name: tree.Timestamp, Version: 1},
}

// convertTimestamp, unlike most transforms, changes the schema of a null too.
func (r *Record) convertTimestamp(op config.TimestampConverter) {
	side, what := r.side()
	switch n := *side; {
	case n == nil:
	case op.Field == "":
		*n = r.converted(*n, op)
	case r.open(n, what):
		n.Fields = r.copied(n.Fields)
		if i := slices.IndexFunc(n.Fields, func(field tree.Node) bool { return field.Name == op.Field }); i >= 0 {
			n.Fields[i] = r.converted(n.Fields[i], op)
		}
	}
}

func (r *Record) converted(n tree.Node, op config.TimestampConverter) tree.Node {
	schema := timestampSchemas[op.Target]
	schema.Optional = n.Schema.Optional
	read, write := millisReader(&n.Schema, op), millisWriter(op)
	switch {
	case read != nil:
	case n.Schema.Type == envelope.String:
		return r.mapped(n, schema, r.impossible(n, "it is text, and no format is set to read it by"))
	default:
		return r.mapped(n, schema, r.impossible(n, "%s is no timestamp to this transform; for a date or a time, set time.precision.mode=connect", describe(&n.Schema)))
	}
	return r.mapped(n, schema, func(d envelope.Datum) (envelope.Datum, error) {
		millis, err := read(d)
		if err != nil {
			return d, fmt.Errorf("%w: format is %s", err, op.Format)
		}
		return write(millis), nil
	})
}

// millisReader returns nil for a schema that holds no instant. As in Kafka Connect, every int64 is in the unit of
// unix.precision, whatever its logical type says.
func millisReader(schema *envelope.Schema, op config.TimestampConverter) func(envelope.Datum) (int64, error) {
	switch {
	case schema.Name == tree.Date:
		return func(d envelope.Datum) (int64, error) { return d.Int * tree.Day, nil }
	case isConnectTime(schema):
		return func(d envelope.Datum) (int64, error) { return d.Int, nil }
	case schema.Type == envelope.Int64:
		return func(d envelope.Datum) (int64, error) { return rescale(d.Int, op.Unit, time.Millisecond), nil }
	case schema.Type == envelope.String && op.Format != nil:
		return func(d envelope.Datum) (int64, error) { return op.Format.Parse(d.Bytes) }
	default:
		return nil
	}
}

func millisWriter(op config.TimestampConverter) func(int64) envelope.Datum {
	var room []byte
	return func(millis int64) envelope.Datum {
		ofDay := (millis%tree.Day + tree.Day) % tree.Day
		switch op.Target {
		case config.AsString:
			room = op.Format.Append(room[:0], millis)
			return envelope.Datum{Bytes: room}
		case config.AsUnix:
			return envelope.Datum{Int: rescale(millis, time.Millisecond, op.Unit)}
		case config.AsDate:
			return envelope.Datum{Int: narrow((millis-ofDay)/tree.Day, envelope.Int32)}
		case config.AsTime:
			return envelope.Datum{Int: ofDay}
		default:
			return envelope.Datum{Int: millis}
		}
	}
}

// rescale is Java's TimeUnit.convert: it rounds towards zero, and stops at the ends of an int64.
func rescale(n int64, from, to time.Duration) int64 {
	if from <= to {
		return n / int64(to/from)
	}
	switch factor := int64(from / to); {
	case n > math.MaxInt64/factor:
		return math.MaxInt64
	case n < math.MinInt64/factor:
		return math.MinInt64
	default:
		return n * factor
	}
}
