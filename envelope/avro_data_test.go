package envelope_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"runtime"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/hamba/avro/v2"
	"pgregory.net/rapid"

	"github.com/walpost/walpost/envelope"
)

// drawAvroSchema draws a Connect schema. Its path is what keeps the names of its structs apart.
func drawAvroSchema(t *rapid.T, path string, depth int) *envelope.Schema {
	types := []envelope.Type{
		envelope.Struct, envelope.Array, envelope.Map, envelope.Boolean, envelope.Int8, envelope.Int16, envelope.Int32,
		envelope.Int64, envelope.Float32, envelope.Float64, envelope.String, envelope.Bytes,
	}
	if depth == 3 {
		types = types[3:]
	}
	s := &envelope.Schema{Type: rapid.SampledFrom(types).Draw(t, "type"), Optional: rapid.Bool().Draw(t, "optional")}
	switch s.Type {
	case envelope.Struct:
		s.Name = path + ".Value"
		for i := range rapid.IntRange(1, 4).Draw(t, "fields") {
			name := fmt.Sprint("f", i)
			s.Fields = append(s.Fields, avroField(name, drawAvroSchema(t, path+"."+name, depth+1)))
		}
	case envelope.Array:
		s.Items = drawAvroSchema(t, path+".items", depth+1)
	case envelope.Map:
		s.Keys, s.Values = &envelope.Schema{Type: envelope.String}, drawAvroSchema(t, path+".values", depth+1)
		if rapid.Bool().Draw(t, "entries") {
			s.Name, s.Keys.Type = path+".Entry", envelope.Int32
		}
	default:
		if rapid.Bool().Draw(t, "described") {
			s.Name, s.Version, s.Doc = "io.debezium.data.Thing", 2, rapid.String().Draw(t, "doc")
			s.Parameters = []envelope.Parameter{{Name: "z", Value: "1"}, {Name: "a", Value: rapid.String().Draw(t, "parameter")}}
		}
		if s.Type != envelope.String && rapid.Bool().Draw(t, "default") {
			required := &envelope.Schema{Type: s.Type}
			s.Default = required.JSONEncoder(false)(nil, drawAvroDatum(t, required))
		}
	}
	return s
}

func drawAvroDatum(t *rapid.T, s *envelope.Schema) (d envelope.Datum) {
	if s.Optional && rapid.Bool().Draw(t, "null") {
		return envelope.Datum{Null: true}
	}
	switch s.Type {
	case envelope.Boolean:
		d.Int = rapid.Int64Range(0, 1).Draw(t, "boolean")
	case envelope.Int8:
		d.Int = int64(rapid.Int8().Draw(t, "int8"))
	case envelope.Int16:
		d.Int = int64(rapid.Int16().Draw(t, "int16"))
	case envelope.Int32:
		d.Int = int64(rapid.Int32().Draw(t, "int32"))
	case envelope.Int64:
		d.Int = rapid.Int64().Draw(t, "int64")
	case envelope.Float32:
		d.Float = float64(rapid.Float32().Draw(t, "float"))
	case envelope.Float64:
		d.Float = rapid.Float64().Draw(t, "double")
	case envelope.String:
		d.Bytes = []byte(rapid.String().Draw(t, "string"))
	case envelope.Bytes:
		d.Bytes = rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")
	case envelope.Struct:
		for _, field := range s.Fields {
			d.Items = append(d.Items, drawAvroDatum(t, field.Schema))
		}
	case envelope.Array:
		for range rapid.IntRange(0, 3).Draw(t, "length") {
			d.Items = append(d.Items, drawAvroDatum(t, s.Items))
		}
	case envelope.Map:
		for range rapid.IntRange(0, 3).Draw(t, "length") {
			d.Items = append(d.Items, drawAvroDatum(t, s.Keys), drawAvroDatum(t, s.Values))
		}
	}
	return d
}

func TestAvroCarriesAnySchemaAndDatumThereAndBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		schema := avroStruct("top.Envelope", avroField("a", drawAvroSchema(t, "a", 0)), avroField("b", drawAvroSchema(t, "b", 0)))
		datum := drawAvroDatum(t, schema)
		text, err := schema.Avro(envelope.AvroOptions{})
		if err != nil {
			t.Fatal(err)
		}
		parsed, err := envelope.ParseAvro(text)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(schema, parsed.Schema()); diff != "" {
			t.Fatalf("%s: %s", text, diff)
		}
		data := schema.AvroEncoder()(nil, datum)
		decoded, err := parsed.Decode(data)
		if diff := cmp.Diff(datum, decoded, cmpopts.EquateEmpty()); err != nil || diff != "" {
			t.Fatalf("%v: %s", err, diff)
		}
		for size := range data {
			if _, err := parsed.Decode(data[:size]); err == nil {
				t.Fatalf("the first %d of %d bytes pass for the whole", size, len(data))
			}
		}
	})
}

func avroSample() (*envelope.Schema, envelope.Datum) {
	text := &envelope.Schema{Type: envelope.String, Optional: true}
	schema := avroStruct("R",
		avroField("flag", &envelope.Schema{Type: envelope.Boolean}),
		avroField("least", &envelope.Schema{Type: envelope.Int64, Optional: true, Default: []byte("1")}),
		avroField("single", &envelope.Schema{Type: envelope.Float32}),
		avroField("double", &envelope.Schema{Type: envelope.Float64}),
		avroField("raw", &envelope.Schema{Type: envelope.Bytes}),
		avroField("list", &envelope.Schema{Type: envelope.Array, Items: text}),
		avroField("tags", &envelope.Schema{Type: envelope.Map, Keys: &envelope.Schema{Type: envelope.String}, Values: text}))
	return schema, envelope.Datum{Items: []envelope.Datum{
		{Int: 1}, {Int: math.MinInt64}, {Float: 1.5}, {Float: math.Inf(-1)}, {Bytes: []byte{0, 255}},
		{Items: []envelope.Datum{{Bytes: []byte("🐘")}, {Null: true}}},
		{Items: []envelope.Datum{{Bytes: []byte("k")}, {Bytes: []byte("v")}}},
	}}
}

func TestAvroBytesEqualThoseOfAnotherLibrary(t *testing.T) {
	schema, datum := avroSample()
	text, err := schema.Avro(envelope.AvroOptions{})
	if err != nil {
		t.Fatal(err)
	}
	want, err := avro.Config{DisableBlockSizeHeader: true}.Freeze().Marshal(avro.MustParse(text), map[string]any{
		"flag": true, "least": int64(math.MinInt64), "single": float32(1.5), "double": math.Inf(-1), "raw": []byte{0, 255},
		"list": []*string{new("🐘"), nil}, "tags": map[string]*string{"k": new("v")},
	})
	if got := schema.AvroEncoder()(nil, datum); err != nil || !bytes.Equal(got, want) {
		t.Errorf("got  %x\nwant %x, %v", got, want, err)
	}
}

func TestEncodingAvroDoesNotAllocate(t *testing.T) {
	schema, datum := avroSample()
	encode, room := schema.AvroEncoder(), make([]byte, 0, 256)
	if n := testing.AllocsPerRun(10, func() { encode(room, datum) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestAvroHasOneNaNAndOnlyUTF8(t *testing.T) {
	for _, c := range []struct {
		of    envelope.Type
		datum envelope.Datum
		want  string
	}{
		{envelope.Float32, envelope.Datum{Float: math.NaN()}, "\x00\x00\xc0\x7f"},
		{envelope.Float64, envelope.Datum{Float: math.NaN()}, "\x00\x00\x00\x00\x00\x00\xf8\x7f"},
		{envelope.String, envelope.Datum{Bytes: []byte("a\xff")}, "\x08a\uFFFD"},
	} {
		if got := (&envelope.Schema{Type: c.of}).AvroEncoder()(nil, c.datum); string(got) != c.want {
			t.Errorf("%s: got %q, want %q", c.of, got, c.want)
		}
	}
}

func avroLongs(numbers ...int64) (data []byte) {
	for _, n := range numbers {
		data = binary.AppendVarint(data, n)
	}
	return data
}

func TestAvroBlocksMayBeSeveralAndSized(t *testing.T) {
	parsed := mustParseAvro(t, `{"type":"array","items":"int"}`)
	datum, err := parsed.Decode(avroLongs(-2, 2, 7, 8, 1, 9, 0))
	if got := string(parsed.Schema().JSONEncoder(false)(nil, datum)); err != nil || got != "[7,8,9]" {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestAvroValuesMayBeLarge(t *testing.T) {
	const size = 20 << 20
	datum, err := mustParseAvro(t, `"bytes"`).Decode(append(avroLongs(size), make([]byte, size)...))
	if err != nil || len(datum.Bytes) != size {
		t.Errorf("got %d bytes, %v", len(datum.Bytes), err)
	}
}

func TestDamagedAvroIsRefusedWithoutAllocatingWhatItClaims(t *testing.T) {
	const ints, tags = `{"type":"array","items":"int"}`, `{"type":"map","values":"int"}`
	for name, c := range map[string]struct {
		schema string
		data   []byte
		want   string
	}{
		"a huge length":                       {`"bytes"`, avroLongs(math.MaxInt64), "cut off"},
		"a negative length":                   {`"string"`, avroLongs(-1), "a length is -1"},
		"a huge count":                        {ints, avroLongs(1 << 21), "cut off"},
		"a count that overflows when doubled": {tags, avroLongs(math.MaxInt64, 0), "cut off"},
		"a count with no opposite":            {ints, avroLongs(math.MinInt64, 0), "a count is"},
		"a block past the end":                {ints, avroLongs(-1, 99, 1, 0), "a block's size is 99"},
		"too many values":                     {ints, append(avroLongs(5<<20), make([]byte, 5<<20+1)...), "more than 4194304 values"},
		"a third branch":                      {`["null","int"]`, avroLongs(2), "a union's branch is 2"},
		"an unknown symbol":                   {`{"type":"enum","name":"E","symbols":["a"]}`, avroLongs(1), "an enum's index is 1"},
		"a wide int":                          {`"int"`, avroLongs(1 << 31), "an int is 2147483648"},
		"an endless number":                   {`"long"`, bytes.Repeat([]byte{0xff}, 20), "more than 64 bits"},
		"a third truth":                       {`"boolean"`, []byte{2}, "a boolean is 2"},
		"text in Latin-1":                     {`"string"`, []byte{2, 0xe9}, "not UTF-8"},
		"bytes past the end":                  {`"int"`, avroLongs(1, 2, 3), "2 bytes follow its end"},
	} {
		t.Run(name, func(t *testing.T) {
			parsed := mustParseAvro(t, c.schema)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err := parsed.Decode(c.data)
			runtime.ReadMemStats(&after)
			wantAvroError(t, err, c.want)
			if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 16<<20 {
				t.Errorf("allocated %d bytes", allocated)
			}
		})
	}
}

// FuzzAvro checks that whatever parses and decodes survives being written again with the schema that we derive.
func FuzzAvro(f *testing.F) {
	schema, datum := avroSample()
	text, err := schema.Avro(envelope.AvroOptions{})
	if err != nil {
		f.Fatal(err)
	}
	f.Add(text, schema.AvroEncoder()(nil, datum))
	f.Add(`{"type":"array","items":["int","null"]}`, avroLongs(-2, 3, 0, 7, 1, 0))
	f.Add(avroRecordText(`{"name":"e","type":{"type":"enum","name":"E","symbols":["a","b"]}},{"name":"again","type":["null","E"]},`+
		`{"name":"f","type":{"type":"fixed","name":"F","size":1,"logicalType":"decimal","scale":1},"default":"x"}`), []byte{2, 2, 0, 9})
	f.Fuzz(func(t *testing.T, text string, data []byte) {
		parsed, err := envelope.ParseAvro(text)
		if err != nil {
			return
		}
		if err := errors.Join(parsed.CanRead(parsed), parsed.SameEncoding(parsed)); err != nil {
			t.Fatalf("the schema conflicts with itself: %v", err)
		}
		datum, err := parsed.Decode(data)
		if err != nil {
			return
		}
		asJSON := parsed.Schema().JSONEncoder(false)
		first := asJSON(nil, datum)
		if !json.Valid(first) {
			t.Fatalf("not JSON: %s", first)
		}
		derived, err := parsed.Schema().Avro(envelope.AvroOptions{})
		if err != nil {
			return
		}
		// Attributes can claim names that no derived schema may have.
		reparsed, err := envelope.ParseAvro(derived)
		if err != nil {
			return
		}
		again, err := reparsed.Decode(parsed.Schema().AvroEncoder()(nil, datum))
		if err != nil || !bytes.Equal(first, asJSON(nil, again)) {
			t.Fatalf("%s became %+v, %v under %s", first, again, err, derived)
		}
	})
}
