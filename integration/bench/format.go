package main

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/big"
	"strconv"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/integration/stack"
)

// format is how keys and values are written. A record is checked against the bytes that it must hold, which is quick
// and owes nothing to walpost's own decoders.
type format struct {
	title      string
	converter  stack.Properties // without the "key." or "value." before each name
	idOf       func(key []byte) (int64, bool)
	holds      func(value []byte, op envelope.Op, row order) bool
	registered bool // needs a schema registry
	transforms stack.Properties
	suffix     string // is added to the names of topics
}

const jsonConverter = "org.apache.kafka.connect.json.JsonConverter"

var formats = map[string]*format{
	"json": {
		title: "JSON without schemas", idOf: jsonID, holds: jsonHolds,
		converter: stack.Properties{"converter": jsonConverter, "converter.schemas.enable": "false"},
	},
	"json-schemas": {
		title: "JSON with schemas", idOf: jsonID, holds: jsonHolds,
		converter: stack.Properties{"converter": jsonConverter, "converter.schemas.enable": "true"},
	},
	"avro": {
		title: "Avro", idOf: avroID, holds: avroHolds, registered: true,
		converter: stack.Properties{"converter": "io.confluent.connect.avro.AvroConverter"},
	},
}

// flattened is JSON through the transforms that are most used. Deletes are rewritten, so that no record is saved.
var flattened = &format{
	title: "flattened JSON", idOf: jsonID, holds: flatHolds, converter: formats["json"].converter, suffix: ".flat",
	transforms: stack.Properties{
		"transforms":             "unwrap,route,mask",
		"transforms.unwrap.type": "io.debezium.transforms.ExtractNewRecordState",
		"transforms.unwrap.delete.tombstone.handling.mode": "rewrite-with-tombstone",
		"transforms.route.type":                            "org.apache.kafka.connect.transforms.RegexRouter",
		"transforms.route.regex":                           `(.*\.public\..*)`,
		"transforms.route.replacement":                     "$1.flat",
		"transforms.mask.type":                             "org.apache.kafka.connect.transforms.MaskField$Value",
		"transforms.mask.fields":                           "status",
		"transforms.mask.replacement":                      "hidden",
	},
}

func (f *format) properties(registryURL string) stack.Properties {
	properties := stack.Merge(f.transforms)
	for _, part := range []string{"key.", "value."} {
		for name, value := range f.converter {
			properties[part+name] = value
		}
		if f.registered {
			properties[part+"converter.schema.registry.url"] = registryURL
		}
	}
	return properties
}

func jsonID(key []byte) (int64, bool) {
	_, digits, _ := bytes.Cut(key, []byte(`{"id":`))
	id, err := strconv.ParseInt(string(bytes.TrimRight(digits, "}")), 10, 64)
	return id, err == nil
}

func jsonHolds(value []byte, op envelope.Op, row order) bool {
	if bytes.HasPrefix(value, []byte(`{"schema":`)) {
		value = value[bytes.LastIndex(value, []byte(`"payload":`))+len(`"payload":`):]
	}
	if !bytes.Contains(value, []byte(`"op":"`+op.String()+`"`)) {
		return false
	}
	if op == envelope.OpDelete {
		return bytes.HasPrefix(value, []byte(`{"before":{"id":`+strconv.FormatInt(row.id, 10)+",")) &&
			bytes.Contains(value, []byte(`"after":null`))
	}
	return bytes.HasPrefix(value, row.appendJSON(append(make([]byte, 0, 512), `{"before":null,"after":`...)))
}

func flatHolds(value []byte, op envelope.Op, row order) bool {
	if op == envelope.OpDelete {
		return bytes.HasPrefix(value, []byte(`{"id":`+strconv.FormatInt(row.id, 10)+",")) && bytes.HasSuffix(value, []byte(`"__deleted":"true"}`))
	}
	row.status = "hidden"
	want := row.appendJSON(make([]byte, 0, 512))
	return bytes.Equal(value, append(want[:len(want)-1], `,"__deleted":"false"}`...))
}

func (o order) appendJSON(b []byte) []byte {
	b = strconv.AppendInt(append(b, `{"id":`...), o.id, 10)
	b = strconv.AppendInt(append(b, `,"revision":`...), int64(o.revision), 10)
	b = strconv.AppendInt(append(b, `,"customer_id":`...), int64(o.customer), 10)
	b = strconv.AppendQuote(append(b, `,"status":`...), o.status)
	b = strconv.AppendQuote(append(b, `,"total":`...), base64.StdEncoding.EncodeToString(o.unscaledTotal()))
	b = strconv.AppendBool(append(b, `,"gift":`...), o.gift)
	b = strconv.AppendQuote(append(b, `,"reference":`...), o.referenceText())
	if b = append(b, `,"note":`...); o.note.Valid {
		b = strconv.AppendQuote(b, o.note.String)
	} else {
		b = append(b, "null"...)
	}
	b = strconv.AppendQuote(append(b, `,"attributes":`...), o.attributes)
	b = strconv.AppendQuote(append(b, `,"updated_at":`...), o.updatedText())
	for i, value := range o.extra {
		b = append(strconv.AppendInt(append(b, `,"extra_`...), int64(i), 10), `":`...)
		if text, is := value.(string); is {
			b = append(append(append(b, '"'), text...), '"')
		} else {
			b = fmt.Append(b, value)
		}
	}
	return append(b, '}')
}

// Avro writes a union's branch as it does any integer, and null is the first branch.
const (
	avroNull, avroPresent = 0, 2
	avroPrefix            = 5 // a zero and the schema's id
)

func avroID(key []byte) (int64, bool) {
	id, n := binary.Varint(key[min(avroPrefix, len(key)):])
	return id, n > 0
}

func avroHolds(value []byte, op envelope.Op, row order) bool {
	// The op is a string of one letter, after the null of the transaction.
	if len(value) < avroPrefix || !bytes.Contains(value, []byte{avroNull, 2, byte(op)}) {
		return false
	}
	if op == envelope.OpDelete {
		return bytes.HasPrefix(value[avroPrefix:], binary.AppendVarint([]byte{avroPresent}, row.id))
	}
	return bytes.HasPrefix(value[avroPrefix:], row.appendAvro([]byte{avroNull, avroPresent}))
}

func (o order) appendAvro(b []byte) []byte {
	text := func(b []byte, s string) []byte { return append(binary.AppendVarint(b, int64(len(s))), s...) }
	for _, n := range []int64{o.id, int64(o.revision), int64(o.customer)} {
		b = binary.AppendVarint(b, n)
	}
	b = text(text(b, o.status), string(o.unscaledTotal()))
	if o.gift {
		b = append(b, 1)
	} else {
		b = append(b, 0)
	}
	if b = text(b, o.referenceText()); o.note.Valid {
		b = text(append(b, avroPresent), o.note.String)
	} else {
		b = append(b, avroNull)
	}
	b = text(text(b, o.attributes), o.updatedText())
	for _, value := range o.extra {
		switch value := value.(type) {
		case string:
			b = text(b, value)
		case int32:
			b = binary.AppendVarint(b, int64(value))
		}
	}
	return b
}

// unscaledTotal is in two's complement, so a leading one needs a zero before it.
func (o order) unscaledTotal() []byte {
	n := big.NewInt(o.cents)
	return n.FillBytes(make([]byte, n.BitLen()/8+1))
}

func (o order) referenceText() string {
	h := hex.EncodeToString(o.reference[:])
	return h[:8] + "-" + h[8:12] + "-" + h[12:16] + "-" + h[16:20] + "-" + h[20:]
}

func (o order) updatedText() string { return o.updated.Format("2006-01-02T15:04:05.000000Z") }
