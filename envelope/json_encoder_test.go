package envelope

import (
	"encoding/json"
	"math"
	"reflect"
	"strings"
	"testing"
)

func TestScalarsAreWrittenAsJavaWritesThem(t *testing.T) {
	decimal := func(scale string) Schema {
		return Schema{Type: Bytes, Name: "org.apache.kafka.connect.data.Decimal", Parameters: []Parameter{{"scale", scale}}}
	}
	for _, test := range []struct {
		schema Schema
		datum  Datum
		want   string
	}{
		{Schema{Type: String}, Datum{Bytes: []byte("\x1f\n\"\\/<\x7f\u2028😀\xff")}, `"\u001F\n\"\\/<` + "\x7f\u2028" + `\uD83D\uDE00�"`},
		{Schema{Type: Float64}, Datum{Float: 1}, "1.0"},
		{Schema{Type: Float64}, Datum{Float: math.Copysign(0, -1)}, "-0.0"},
		{Schema{Type: Float64}, Datum{Float: 1e7}, "1.0E7"},
		{Schema{Type: Float64}, Datum{Float: 0.00012}, "1.2E-4"},
		{Schema{Type: Float64}, Datum{Float: 5e-324}, "4.9E-324"},
		{Schema{Type: Float32}, Datum{Float: float64(float32(0.1))}, "0.1"},
		{Schema{Type: Float32}, Datum{Float: math.Inf(-1)}, `"-Infinity"`},
		{decimal("2"), Datum{Bytes: []byte{0xff, 0x7f}}, "-1.29"},
		{decimal("6"), Datum{Bytes: []byte{1}}, "0.000001"},
		{decimal("8"), Datum{Bytes: []byte{12}}, "1.2E-7"},
		{decimal("0"), Datum{Bytes: []byte{0xff, 0, 0, 0, 0, 0, 0, 0, 0}}, "-18446744073709551616"},
	} {
		if got := test.schema.JSONEncoder(true)(nil, test.datum); string(got) != test.want {
			t.Errorf("got %s, want %s", got, test.want)
		}
	}
}

func FuzzJSONStringReadsBack(f *testing.F) {
	f.Add("eight by\"tes and\\ more \x00 é😀\xf0\x9f")
	f.Fuzz(func(t *testing.T, text string) {
		var got string
		// The conversion to runes turns each invalid byte into U+FFFD.
		if encoded := appendJSONString(nil, []byte(text)); json.Unmarshal(encoded, &got) != nil || got != string([]rune(text)) {
			t.Errorf("%q is written as %s", text, encoded)
		}
	})
}

func FuzzSchemaSurvivesItsJSON(f *testing.F) {
	f.Add(`{"type":"struct","fields":[{"type":"array","items":{"type":"bytes","optional":true,"name":"n","version":1,` +
		`"parameters":{"scale":"2","a":"1"},"default":"AA=="},"optional":false,"field":"f"},` +
		`{"type":"map","keys":{"type":"string"},"values":{"type":"double"},"doc":"d","field":"m"}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		var first, second Schema
		if first.UnmarshalJSON([]byte(text)) != nil {
			return
		}
		written, err := first.MarshalJSON()
		if err != nil || second.UnmarshalJSON(written) != nil || !reflect.DeepEqual(first, second) {
			t.Errorf("%s is written as %s (%v)", text, written, err)
		}
	})
}

func TestDeeplyNestedSchemaIsRefused(t *testing.T) {
	text := strings.Repeat(`{"type":"array","items":`, 40) + `{"type":"int8"}` + strings.Repeat("}", 40)
	if err := new(Schema).UnmarshalJSON([]byte(text)); err == nil || !strings.Contains(err.Error(), "nested") {
		t.Errorf("got %v", err)
	}
}
