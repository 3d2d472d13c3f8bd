package tree

import (
	"bytes"
	"encoding/base64"
	"time"

	"github.com/walpost/walpost/envelope"
)

// Kafka Connect's own logical types.
const (
	Decimal   = "org.apache.kafka.connect.data.Decimal"
	Date      = "org.apache.kafka.connect.data.Date"
	Time      = "org.apache.kafka.connect.data.Time"
	Timestamp = "org.apache.kafka.connect.data.Timestamp"
)

// Day is a day in milliseconds.
const Day = 24 * 60 * 60 * 1000

// Printer returns the encoder of a datum that is not null as Kafka Connect prints it on its own: in a header,
// or cast to a string.
func Printer(schema *envelope.Schema) envelope.Encoder {
	switch {
	case schema.Type == envelope.String:
		return func(dst []byte, d envelope.Datum) []byte { return append(dst, d.Bytes...) }
	case schema.Type == envelope.Bytes && schema.Name != Decimal:
		return func(dst []byte, d envelope.Datum) []byte { return base64.StdEncoding.AppendEncode(dst, d.Bytes) }
	default:
		return NestedPrinter(schema)
	}
}

// NestedPrinter is [Printer] for the parts of a struct, an array or a map, which may be null. It writes JSON, but that
// strings escape only quotes and backslashes, and that Connect's own logical types stand unquoted.
func NestedPrinter(schema *envelope.Schema) envelope.Encoder {
	encode := nestedNotNull(schema)
	return func(dst []byte, d envelope.Datum) []byte {
		if d.Null {
			return append(dst, "null"...)
		}
		return encode(dst, d)
	}
}

func nestedNotNull(schema *envelope.Schema) envelope.Encoder {
	switch schema.Name {
	case Date:
		return func(dst []byte, d envelope.Datum) []byte { return appendDate(dst, d.Int*Day) }
	case Time, Timestamp:
		return func(dst []byte, d envelope.Datum) []byte { return appendDate(dst, d.Int) }
	}
	switch schema.Type {
	case envelope.String:
		return appendQuoted
	case envelope.Array:
		return List("[", ",", "]", NestedPrinter(schema.Items))
	case envelope.Float32, envelope.Float64:
		// JSON has quotes around NaN and the infinities.
		number := schema.JSONEncoder(true)
		return func(dst []byte, d envelope.Datum) []byte {
			start := len(dst)
			dst = number(dst, d)
			return append(dst[:start], bytes.Trim(dst[start:], `"`)...)
		}
	default:
		return schema.JSONEncoder(true)
	}
}

// List returns the encoder of an array.
func List(open, between, end string, item envelope.Encoder) envelope.Encoder {
	return func(dst []byte, d envelope.Datum) []byte {
		dst = append(dst, open...)
		for i := range d.Items {
			if i > 0 {
				dst = append(dst, between...)
			}
			dst = item(dst, d.Items[i])
		}
		return append(dst, end...)
	}
}

func appendQuoted(dst []byte, d envelope.Datum) []byte {
	dst = append(dst, '"')
	for _, c := range d.Bytes {
		if c == '"' || c == '\\' {
			dst = append(dst, '\\')
		}
		dst = append(dst, c)
	}
	return append(dst, '"')
}

// appendDate picks its layout by the value, as Connect does. Connect prints only the time of day for all that
// lies before 1970; here such a value keeps its date.
func appendDate(dst []byte, millis int64) []byte {
	layout := "2006-01-02T15:04:05.000Z"
	if 0 <= millis && millis < Day {
		layout = "15:04:05.000Z"
	} else if millis%Day == 0 {
		layout = time.DateOnly
	}
	return time.UnixMilli(millis).UTC().AppendFormat(dst, layout)
}
