package plan

import (
	"bytes"
	"context"
	"time"

	"github.com/walpost/walpost/envelope"
)

const day = 24 * 60 * 60 * 1000 // in milliseconds

// headerFormat is Kafka Connect's SimpleHeaderConverter. It is JSON, but that strings escape only quotes and
// backslashes, and that Connect's own logical types stand unquoted.
type headerFormat struct{}

func (headerFormat) frame(context.Context, string, *envelope.Schema) (before, after []byte, err error) {
	return nil, nil, nil
}

func (headerFormat) punctuation(schema *envelope.Schema) [][]byte {
	return objectMarks(schema, appendHeaderString)
}

func (f headerFormat) encoder(schema *envelope.Schema) envelope.Encoder {
	encode := f.notNull(schema)
	return func(dst []byte, d envelope.Datum) []byte {
		if d.Null {
			return append(dst, "null"...)
		}
		return encode(dst, d)
	}
}

func (f headerFormat) notNull(schema *envelope.Schema) envelope.Encoder {
	switch schema.Name {
	case "org.apache.kafka.connect.data.Date":
		return func(dst []byte, d envelope.Datum) []byte { return appendHeaderDate(dst, d.Int*day) }
	case "org.apache.kafka.connect.data.Time", "org.apache.kafka.connect.data.Timestamp":
		return func(dst []byte, d envelope.Datum) []byte { return appendHeaderDate(dst, d.Int) }
	}
	switch schema.Type {
	case envelope.String:
		return appendHeaderString
	case envelope.Array:
		item := f.encoder(schema.Items)
		return func(dst []byte, d envelope.Datum) []byte {
			dst = append(dst, '[')
			for _, element := range d.Items {
				dst = append(item(dst, element), ',')
			}
			return append(bytes.TrimSuffix(dst, []byte(",")), ']')
		}
	case envelope.Float32, envelope.Float64:
		return unquoted(schema.JSONEncoder(true))
	default:
		return schema.JSONEncoder(true)
	}
}

func appendHeaderString(dst []byte, d envelope.Datum) []byte {
	dst = append(dst, '"')
	for _, c := range d.Bytes {
		if c == '"' || c == '\\' {
			dst = append(dst, '\\')
		}
		dst = append(dst, c)
	}
	return append(dst, '"')
}

// appendHeaderDate picks its layout by the value, as Connect does. Connect prints only the time of day for all that
// lies before 1970; here such a value keeps its date.
func appendHeaderDate(dst []byte, millis int64) []byte {
	layout := "2006-01-02T15:04:05.000Z"
	if 0 <= millis && millis < day {
		layout = "15:04:05.000Z"
	} else if millis%day == 0 {
		layout = time.DateOnly
	}
	return time.UnixMilli(millis).UTC().AppendFormat(dst, layout)
}
