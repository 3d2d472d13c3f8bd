package envelope

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"
)

func logicalColumn(name string, parameters ...Parameter) Column {
	if !strings.HasPrefix(name, "org.") {
		name = "io.debezium." + name
	}
	return Column{Schema: &Schema{Type: String, Name: name, Parameters: parameters}}
}

var textCases = []struct {
	column     Column
	json, text string
}{
	{logicalColumn(connectDecimal, Parameter{"scale", "4"}), `"/w=="`, "-0.0001"},
	{logicalColumn(connectDecimal, Parameter{"scale", "-2"}), `"ew=="`, "12300"},
	{logicalColumn(connectDecimal), `1.23E+4`, "12300"},
	{logicalColumn("data.VariableScaleDecimal"), `{"scale":1,"value":"AQAAAAAAAAAA"}`, "1844674407370955161.6"},
	{Column{Type: "money", Schema: &Schema{Type: Float64}}, `-1.2345678E7`, "-12345678"},
	{Column{Type: "numeric", Schema: &Schema{Type: Float64}}, `1.5E-4`, "0.00015"},
	{logicalColumn("data.Bits", Parameter{"length", "10"}), `"AQI="`, "1000000001"},
	{logicalColumn("data.FloatVector"), `[1.0,2.5]`, "[1,2.5]"},
	{logicalColumn("data.SparseDoubleVector"), `{"dimensions":5,"vector":[[1,1.5],[3,2.0]]}`, "{1:1.5,3:2}/5"},
	{logicalColumn("data.geometry.Geography"), `{"wkb":"AQH/","srid":4326}`, "0101FF"},
	{logicalColumn("data.geometry.Geometry"), `{"wkb":"AQIAAAABAAAAAAAAAAAA8D8AAAAAAAAAQA==","extensions":{"type":"path"}}`, "[(1,2)]"},
	{logicalColumn("data.geometry.Circle"), `{"center":{"x":1.0,"y":2.0},"radius":3.0}`, "<(1.0,2.0),3.0>"},
	{logicalColumn("time.Date"), `-719163`, "0001-12-31 BC"},
	{logicalColumn("time.MicroTime"), `86400000000`, "24:00:00"},
	{logicalColumn("time.Timestamp"), `-1`, "1969-12-31 23:59:59.999"},
	{logicalColumn("time.MicroDuration"), `-90000000001`, "-1 days -01:00:00.000001"},
	{logicalColumn("time.ZonedTimestamp"), `"-0043-03-15T12:00:00.000000Z"`, "0044-03-15 12:00:00.000000+00 BC"},
	{logicalColumn("time.StructuredZonedTime"), `{"hour":3,"minute":4,"second":5,"nanos":100000000,"offsetSeconds":-3630}`, "03:04:05.1-01:00:30"},
	{logicalColumn("time.StructuredDuration"), `{"years":-1,"days":2}`, "-1 years +0 months +2 days +0 hours +0 minutes +0 seconds +0 microseconds"},
	{Column{Schema: &Schema{Type: Map}}, `{"a\"":null}`, `"a\""=>NULL`},
	{Column{Type: "bytea[]", Bytes: "hex", Schema: &Schema{Type: Array, Items: &Schema{Type: String}}}, `["00ff",null]`, `{"\\x00ff",NULL}`},
}

func TestTextIsPostgreSQLs(t *testing.T) {
	for _, c := range textCases {
		if got, err := c.column.TextDecoder()(nil, []byte(c.json)); err != nil || string(got) != c.text {
			t.Errorf("%s: got %s, %v; want %s", c.json, got, err, c.text)
		}
	}
}

func TestTextRefusesNumbersBeyondNumeric(t *testing.T) {
	for _, json := range []string{`{"scale":2000000000,"value":"AQ=="}`, `{"scale":0,"value":"` + strings.Repeat("AQEB", 1<<20) + `"}`, `{"scale":0,"value":1E999999999}`} {
		if _, err := logicalColumn("data.VariableScaleDecimal").TextDecoder()(nil, []byte(json)); err == nil {
			t.Errorf("%.50s passed", json)
		}
	}
}

func FuzzText(f *testing.F) {
	for _, c := range textCases {
		f.Add(c.json)
	}
	f.Add(`"\ud83d\ude00 \ud83d \n"`)
	f.Fuzz(func(t *testing.T, value string) {
		for _, c := range textCases {
			if got, _ := c.column.TextDecoder()([]byte("kept"), []byte(value)); !strings.HasPrefix(string(got), "kept") {
				t.Errorf("%s: what came before the value was lost", c.column.Schema.Name)
			}
		}
		var want string
		if strings.HasPrefix(value, `"`) && strings.HasSuffix(value, `"`) && utf8.ValidString(value) && json.Unmarshal([]byte(value), &want) == nil {
			if got, err := appendScalar(nil, []byte(value)); err != nil || string(got) != want {
				t.Errorf("got %q, %v; encoding/json has %q", got, err, want)
			}
		}
	})
}
