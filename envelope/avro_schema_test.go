package envelope_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/walpost/walpost/envelope"
)

func avroStruct(name string, fields ...envelope.Field) *envelope.Schema {
	return &envelope.Schema{Type: envelope.Struct, Name: name, Fields: fields}
}

func avroField(name string, schema *envelope.Schema) envelope.Field {
	return envelope.Field{Name: name, Schema: schema}
}

func avroRecordText(fields string) string {
	return `{"type":"record","name":"R","fields":[` + fields + `]}`
}

func mustParseAvro(t testing.TB, text string, referenced ...string) *envelope.AvroSchema {
	t.Helper()
	parsed, err := envelope.ParseAvro(text, referenced...)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return parsed
}

func wantAvroError(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want %q", err, want)
	}
}

func TestAvroSchemasAreThoseOfConfluentsConverter(t *testing.T) {
	text := &envelope.Schema{Type: envelope.String}
	row := avroStruct("shop.orders.Value", avroField("note", text))
	row.Optional = true
	price := &envelope.Schema{
		Type: envelope.Bytes, Name: "org.apache.kafka.connect.data.Decimal", Version: 1, Default: []byte(`"AP8="`),
		Parameters: []envelope.Parameter{{Name: "scale", Value: "2"}, {Name: "connect.decimal.precision", Value: "6"}},
	}
	for name, c := range map[string]struct {
		schema  *envelope.Schema
		options envelope.AvroOptions
		want    string
	}{
		"a bare primitive": {schema: text, want: `"string"`},
		"a narrow integer": {schema: &envelope.Schema{Type: envelope.Int16}, want: `{"type":"int","connect.type":"int16"}`},
		"one of Debezium's types": {
			schema: &envelope.Schema{Type: envelope.Int32, Optional: true, Name: "io.debezium.time.Date", Version: 1},
			want:   `["null",{"type":"int","connect.version":1,"connect.name":"io.debezium.time.Date"}]`,
		},
		"a decimal with a default": {
			schema: price,
			want: `{"type":"bytes","scale":2,"precision":6,"connect.version":1,` +
				`"connect.parameters":{"scale":"2","connect.decimal.precision":"6"},"connect.default":"\u0000ÿ",` +
				`"connect.name":"org.apache.kafka.connect.data.Decimal","logicalType":"decimal"}`,
		},
		"without metadata": {
			schema: price, options: envelope.AvroOptions{OmitMetadata: true},
			want: `{"type":"bytes","scale":2,"precision":6,"logicalType":"decimal"}`,
		},
		"a default comes first in its union": {
			schema: avroStruct("R", avroField("n", &envelope.Schema{Type: envelope.Int64, Optional: true, Default: []byte("9007199254740995")})),
			want: `{"type":"record","name":"R","fields":[{"name":"n","type":[{"type":"long","connect.default":9007199254740995},"null"],` +
				`"default":9007199254740995}],"connect.name":"R"}`,
		},
		"a record is defined once": {
			schema:  avroStruct("shop.orders.Envelope", avroField("before", row), avroField("after", row)),
			options: envelope.AvroOptions{OmitMetadata: true},
			want: `{"type":"record","name":"Envelope","namespace":"shop.orders","fields":[` +
				`{"name":"before","type":["null",{"type":"record","name":"Value","fields":[{"name":"note","type":"string"}]}],"default":null},` +
				`{"name":"after","type":["null","Value"],"default":null}]}`,
		},
		"a map of strings": {
			schema: &envelope.Schema{Type: envelope.Map, Keys: text, Values: text},
			want:   `{"type":"map","values":"string"}`,
		},
		"any other map": {
			schema: &envelope.Schema{Type: envelope.Map, Keys: &envelope.Schema{Type: envelope.Int32}, Values: text},
			want: `{"type":"array","items":{"type":"record","name":"MapEntry","namespace":"io.confluent.connect.avro",` +
				`"fields":[{"name":"key","type":"int"},{"name":"value","type":"string"}]}}`,
		},
		"scrubbed names": {
			schema: avroStruct("my-shop.2024.Key", avroField("größe in m", text)), options: envelope.AvroOptions{Scrub: true},
			want: `{"type":"record","name":"Key","namespace":"my_shop.x2024","fields":[{"name":"gr_C3_B6_C3_9Fe_in_m","type":"string"}],` +
				`"connect.name":"my-shop.2024.Key"}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := c.schema.Avro(c.options)
			if err != nil || got != c.want {
				t.Errorf("got  %s, %v\nwant %s", got, err, c.want)
			}
		})
	}
}

func TestNamesThatAvroCannotHoldAreRefusedWithTheCure(t *testing.T) {
	text := &envelope.Schema{Type: envelope.String}
	_, err := avroStruct("R", avroField("a b", text)).Avro(envelope.AvroOptions{})
	wantAvroError(t, err, `"a b" is not an Avro name: set field.name.adjustment.mode=avro`)
	_, err = avroStruct("R", avroField("a b", text), avroField("a_b", text)).Avro(envelope.AvroOptions{Scrub: true})
	wantAvroError(t, err, `"a b" and "a_b" have the same Avro name`)
	_, err = avroStruct("R", avroField("a", avroStruct("S", avroField("x", text))), avroField("b", avroStruct("S"))).Avro(envelope.AvroOptions{})
	wantAvroError(t, err, "two different records are named S")
}

func TestAvroSchemasOfOtherWritersParse(t *testing.T) {
	parsed := mustParseAvro(t, `{"type":"record","name":"Key","namespace":"my-shop.2024","fields":[
		{"name":"größe","type":["string","null"],"doc":"no default, and null last"},
		{"name":"price","type":{"type":"fixed","name":"F","size":2,"logicalType":"decimal","precision":4,"scale":1}},
		{"name":"mood","type":"other.Mood"}]}`,
		`{"type":"enum","name":"Mood","namespace":"other","symbols":["sad","happy"]}`)
	want := avroStruct(parsed.Schema().Name,
		avroField("größe", &envelope.Schema{Type: envelope.String, Optional: true}),
		avroField("price", &envelope.Schema{
			Type: envelope.Bytes, Name: "org.apache.kafka.connect.data.Decimal", Version: 1,
			Parameters: []envelope.Parameter{{Name: "scale", Value: "1"}, {Name: "connect.decimal.precision", Value: "4"}},
		}),
		avroField("mood", &envelope.Schema{Type: envelope.String}))
	if diff := cmp.Diff(want, parsed.Schema()); diff != "" {
		t.Error(diff)
	}
	datum, err := parsed.Decode([]byte{2, 0x01, 0x00, 2})
	if err != nil {
		t.Fatal(err)
	}
	if got, want := string(parsed.Schema().JSONEncoder(true)(nil, datum)), `{"größe":null,"price":25.6,"mood":"happy"}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAvroSchemasPastTheLimitsAreRefused(t *testing.T) {
	// Each record uses the one before it twice, so that twenty of them make a million values.
	doubling := `{"type":"record","name":"R0","fields":[{"name":"a","type":"int"}]}`
	for i := 1; i <= 20; i++ {
		doubling = fmt.Sprintf(`{"type":"record","name":"R%d","fields":[{"name":"a","type":%s},{"name":"b","type":"R%d"}]}`, i, doubling, i-1)
	}
	nested := func(depth int) string {
		return strings.Repeat(`{"type":"array","items":`, depth) + `"int"` + strings.Repeat("}", depth)
	}
	for _, c := range []struct{ text, want string }{
		{nested(32), ""},
		{nested(33), "nested more than 32 deep"},
		{nested(5000), "nested more than 32 deep"},
		{avroRecordText(`{"name":"next","type":["null","R"]}`), "recursive"},
		{doubling, "more than 100000 types"},
		{`"int"` + strings.Repeat(" ", 8<<20), "longer than 8 MiB"},
		{`["null","int","string"]`, "a union of something else"},
		{`{"type":"array","items":"null"}`, "a value of type null"},
		{`{"type":"array","items":` + avroRecordText("") + `}`, "has no fields"},
		{`{"type":"fixed","name":"F","size":0}`, "no size"},
		{`"Unknown"`, "unknown type"},
		{`syntax = "proto3";`, "unusable Avro schema"},
	} {
		_, err := envelope.ParseAvro(c.text)
		wantAvroError(t, err, c.want)
	}
}

func TestAvroConflictsNameTheirColumns(t *testing.T) {
	const (
		id      = `{"name":"id","type":"int"}`
		decimal = `{"name":"id","type":{"type":"bytes","logicalType":"decimal","precision":9,"scale":%d}}`
	)
	for name, c := range map[string]struct{ reader, writer, canRead, sameEncoding string }{
		"only attributes": {`{"name":"id","type":{"type":"int","connect.type":"int16"},"doc":"x"}`, id, "", ""},
		"a new nullable column": {
			id + `,{"name":"note","type":["null","string"],"default":null}`, id, "", `column "note" is read but not written`,
		},
		"a new required column": {
			id + `,{"name":"note","type":"string"}`, id,
			`column "note" is not written, and has no default to read`, `column "note" is read but not written`,
		},
		"a dropped column": {id, id + `,{"name":"note","type":"string"}`, "", `column "note" is written but not read`},
		"a wider type":     {`{"name":"id","type":"long"}`, id, "", `column "id" is written as int32 but read as int64`},
		"no longer nullable": {
			id, `{"name":"id","type":["null","int"]}`,
			`column "id" is written as nullable int32 but read as int32`, `column "id" is written as nullable int32 but read as int32`,
		},
		"other elements": {
			`{"name":"a","type":{"type":"array","items":"int"}}`, `{"name":"a","type":{"type":"array","items":"string"}}`,
			`column "a" is written as string but read as int32`, `column "a" is written as string but read as int32`,
		},
		"another scale": {
			fmt.Sprintf(decimal, 2), fmt.Sprintf(decimal, 3), "",
			`column "id" is written as bytes (decimal of scale 3) but read as bytes (decimal of scale 2)`,
		},
		"null last": {
			`{"name":"id","type":["int","null"]}`, `{"name":"id","type":["null","int"]}`, "",
			`column "id" has the branches of its union in another order`,
		},
		"swapped columns": {
			id + `,{"name":"n","type":"int"}`, `{"name":"n","type":"int"},` + id, "",
			`column "id" is in another position; column "n" is in another position`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			event := func(columns string) *envelope.AvroSchema {
				return mustParseAvro(t, `{"type":"record","name":"Envelope","fields":[{"name":"before","type":["null",`+
					avroRecordText(columns)+`]},{"name":"after","type":["null","R"]}]}`)
			}
			reader, writer := event(c.reader), event(c.writer)
			for _, result := range []struct {
				err  error
				want string
			}{{reader.CanRead(writer), c.canRead}, {reader.SameEncoding(writer), c.sameEncoding}} {
				if (result.err == nil) != (result.want == "") || result.err != nil && result.err.Error() != result.want {
					t.Errorf("got %v, want %q", result.err, result.want)
				}
			}
		})
	}
}
