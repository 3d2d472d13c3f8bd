package convert

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/internal/config"
)

func values(changes ...func(*config.Values)) *config.Values {
	v := &config.Values{
		Decimal: config.DecimalPrecise, Time: config.TimeAdaptive, Binary: config.BinaryBytes,
		MoneyDigits: 2, Placeholder: []byte("??"),
	}
	for _, change := range changes {
		change(v)
	}
	return v
}

func times(mode config.TimeMode) *config.Values {
	return values(func(v *config.Values) { v.Time, v.IntervalAsString = mode, mode == config.TimeISOString })
}

func decimals(mode config.DecimalMode) *config.Values {
	return values(func(v *config.Values) { v.Decimal = mode })
}

// typeNamed takes a typname, with [] after it for an array.
func typeNamed(name string, mod int32) *catalog.Type {
	if element, ok := strings.CutSuffix(name, "[]"); ok {
		return &catalog.Type{Element: typeNamed(element, mod), Mod: mod}
	}
	if name == "enum" {
		return &catalog.Type{Enum: true, Labels: []string{"sad", "ok"}, Delimiter: ','}
	}
	return &catalog.Type{Name: name, Mod: mod, Delimiter: ','}
}

func numericOf(precision, scale int) int32 { return int32(precision<<16|scale&0x7ff) + 4 }

// asJSON converts a value, and prints it with decimals as numbers.
func asJSON(c *Converter, text string) (string, error) {
	d, err := c.Convert(new(Scratch), []byte(text))
	schema := c.Schema
	schema.Optional = true
	if errors.Is(err, errSyntax) {
		d = null
	}
	return string(schema.JSONEncoder(true)(nil, d)), err
}

func TestValuesAtTheEdgesAreExactOrReported(t *testing.T) {
	for _, test := range []struct {
		typ        string
		mod        int32
		values     *config.Values
		text, want string
		err        error
	}{
		{"int8", -1, values(), "-9223372036854775808", "-9223372036854775808", nil},
		{"int8", -1, values(), "9223372036854775808", "null", errSyntax},
		{"numeric", numericOf(5, -2), values(), "12300", "1.23E+4", nil},
		{"numeric", numericOf(5, -2), values(), "0", "0E+2", nil},
		{"numeric", numericOf(5, 2), values(), "NaN", "null", errNotFinite},
		{"numeric", -1, values(), "-Infinity", "null", errNotFinite},
		{"numeric", -1, decimals(config.DecimalDouble), "1" + strings.Repeat("0", 400), `"Infinity"`, errDouble},
		{"numeric[]", numericOf(5, 2), values(), "{1.00,NaN}", "[1.00,null]", errNotFinite},
		{"numeric[]", -1, decimals(config.DecimalString), "{1.0,NaN}", `["1.0","NAN"]`, nil},
		{"money", -1, values(), "-$92,233,720,368,547,758.08", "-92233720368547758.08", nil},
		{"money", -1, values(func(v *config.Values) { v.MoneyDigits = 0 }), "-$999.50", "-1000", errRounded},
		{"money", -1, values(func(v *config.Values) { v.MoneyDigits = 0 }), "$12.00", "12", nil},

		{"timestamp", -1, values(), "294247-01-10 04:00:54.775806", "9223372036854775806", nil},
		{"timestamp", -1, values(), "294247-01-10 04:00:54.775807", "null", errTimestamp}, // would read as infinity
		{"timestamp", -1, values(), "294276-12-31 23:59:59.999999", "null", errTimestamp},
		{"timestamp", -1, times(config.TimeNanoseconds), "1677-09-21 00:12:43.145225", "-9223372036854775000", nil},
		{"timestamp", -1, times(config.TimeNanoseconds), "1677-09-21 00:12:43.145224", "null", errTimestamp},
		{"timestamp", -1, times(config.TimeNanoseconds), "2262-04-11 23:47:16.854776", "null", errTimestamp},
		{"timestamp", -1, times(config.TimeConnect), "1969-12-31 23:59:59.999999", "-1", nil},
		{"time", -1, times(config.TimeISOString), "24:00:00", `"24:00:00Z"`, nil},
		{"timetz", -1, values(), "03:04:05+01:02:03", `"02:02:02Z"`, nil},
		{"interval", -1, values(), "PT1.000001S", "1000001", nil},
		{"interval", -1, values(), "P400YT0.000001S", "12623040000000001", nil},
		{"interval", -1, values(), "P-178000000Y", "-9223372036854775808", errLongInterval},
		{"interval", -1, values(), "P300000YT-2562047788H", "243907963200000000", nil},
		{"interval", -1, values(), "infinity", "9223372036854775807", nil},
		{"interval", -1, times(config.TimeISOString), "-infinity", `"-infinity"`, nil},
		{"interval", -1, times(config.TimeStructured), "infinity", "null", errInfiniteInterval},
		{"interval", -1, times(config.TimeStructured), "PT2562047788H", "null", errManyHours},

		{"text[]", -1, values(), `{NULL,"NULL",""," a\\\"}"}`, `[null,"NULL",""," a\\\"}"]`, nil},
		{"text[]", -1, values(), "{{p,q},{r,s}}", `["p","q","r","s"]`, errDimensions},
		{"int4[]", -1, values(), "[5:6]={1,2}", "[1,2]", errBounds},
		{"int4[]", -1, values(), "{{{{{{{1}}}}}}}", "null", errSyntax},
		{"int4[]", -1, values(), "{1,2", "null", errSyntax},
		{"int4[]", -1, values(), "{{1},{x}}", "null", errSyntax},
		{"varbit", 1, values(), "", "null", errNoBit},
		{"sparsevec", -1, values(), "{40000:1}/50000", "null", errWideVector},
		{"text", -1, values(), "caf\xe9", `"caf�"`, nil},
	} {
		got, err := asJSON(For(typeNamed(test.typ, test.mod), Options{Values: test.values}), test.text)
		if got != test.want || !errors.Is(err, test.err) {
			t.Errorf("%s %.40s: got %s (%v), want %s (%v)", test.typ, test.text, got, err, test.want, test.err)
		}
	}
}

func TestOneWiderSchemaFitsAWholeArray(t *testing.T) {
	const text = "{ok,new,NULL,newer,new}"
	_, err := asJSON(For(typeNamed("enum[]", -1), Options{Values: values()}), text)
	misfit, ok := errors.AsType[*MisfitError](err)
	if !ok {
		t.Fatalf("got %v, want a misfit", err)
	}
	wider := For(typeNamed("enum[]", -1), Options{Values: values(), Wider: *misfit})
	got, err := asJSON(wider, text)
	if allowed := wider.Schema.Items.Parameters[0].Value; err != nil || got != `["ok","new",null,"newer","new"]` || allowed != "sad,ok,new,newer" {
		t.Errorf("got %s (%v), allowing %s", got, err, allowed)
	}
}

// samples has a value of each type that has a parser of its own.
var samples = [][2]string{
	{"bool", "t"}, {"int2", "-12"}, {"int8", "9007199254740995"}, {"float4", "1.5e-10"}, {"money", "-$1,234.56"},
	{"numeric", "-123456789012345678901234567890.1234567890"}, {"text", "é"}, {"enum", "ok"}, {"uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"},
	{"bytea", `\x00ff`}, {"varbit", "100000001"}, {"date", "0044-03-15 BC"}, {"time", "03:04:05.1"}, {"timetz", "03:04:05-01:02:03"},
	{"timestamp", "2024-01-02 03:04:05.123456"}, {"timestamptz", "20250-01-02 03:04:05+00"}, {"interval", "P1Y-2M3DT4H5M-6.78S"},
	{"hstore", `"a\"b"=>"1", "c"=>NULL`}, {"point", "(1,2)"}, {"box", "(1,2),(0,0)"}, {"path", "[(0,0),(1,1)]"},
	{"polygon", "((0,0),(1,1),(2,0))"}, {"circle", "<(1,2),3>"}, {"line", "{1,2,3}"}, {"vector", "[1,0.5]"}, {"sparsevec", "{1:1.5,20:-2}/30"},
	{"geometry", "0101000020E6100000000000000000F03F0000000000000040"}, {"geography", "0101000020E6100000000000000000F03F0000000000000040"},
	{"text[]", `{a,"b\"c",NULL}`}, {"numeric[]", "{1.5,NULL}"}, {"hstore[]", `{"\"a\"=>\"1\""}`}, {"timestamp[]", `{"2024-01-02 03:04:05"}`},
	{"bool[]", "{t}"}, {"uuid[]", "{}"}, {"enum[]", "{ok}"}, {"point[]", `{"(1,2)"}`}, {"vector[]", `{"[1,2]"}`},
}

// everyMapping returns a type's mappings in all modes, with and without a modifier.
func everyMapping(name string) []*Converter {
	mod := int32(3)
	if strings.HasPrefix(name, "numeric") {
		mod = numericOf(60, 10)
	}
	var all []*Converter
	for _, v := range []*config.Values{
		values(), times(config.TimeConnect), times(config.TimeISOString), times(config.TimeNanoseconds), times(config.TimeStructured),
		decimals(config.DecimalDouble), decimals(config.DecimalString),
		values(func(v *config.Values) { v.Binary, v.HstoreAsMap = config.BinaryHex, true }),
	} {
		all = append(all, For(typeNamed(name, -1), Options{Values: v}), For(typeNamed(name, mod), Options{Values: v}))
	}
	return all
}

func TestConvertingAllocatesNothing(t *testing.T) {
	var s Scratch
	for _, sample := range samples {
		text := []byte(sample[1])
		for _, c := range everyMapping(sample[0]) {
			allocations := testing.AllocsPerRun(5, func() {
				s.Reset()
				if _, err := c.Convert(&s, text); err != nil {
					t.Fatalf("%v: %v", sample, err)
				}
			})
			if allocations > 0 {
				t.Errorf("%v as %s %s: %v allocations", sample, c.Schema.Type, c.Schema.Name, allocations)
			}
		}
	}
}

func TestEveryTypeHasAPlaceholderAndAZeroThatAreNotNull(t *testing.T) {
	for _, sample := range samples {
		for _, c := range everyMapping(sample[0]) {
			for _, d := range []datum{c.Placeholder([]byte("??")), c.Zero()} {
				if text := c.Schema.JSONEncoder(true)(nil, d); d.Null || !json.Valid(text) {
					t.Errorf("%s as %s %s: %s", sample[0], c.Schema.Type, c.Schema.Name, text)
				}
			}
		}
	}
}

// FuzzConvert checks that any text is either refused, or gives a datum that fits its schema.
func FuzzConvert(f *testing.F) {
	mappings := make([][]*Converter, len(samples))
	for i, sample := range samples {
		f.Add(uint8(i), sample[1])
		mappings[i] = everyMapping(sample[0])
	}
	f.Fuzz(func(t *testing.T, which uint8, text string) {
		for _, c := range mappings[int(which)%len(mappings)] {
			if encoded, _ := asJSON(c, text); !json.Valid([]byte(encoded)) {
				t.Errorf("%q as %s %s gives %s", text, c.Schema.Type, c.Schema.Name, encoded)
			}
			if d, ok := c.Default(text); ok && !json.Valid(c.Schema.JSONEncoder(false)(nil, d)) {
				t.Errorf("the default %q as %s %s is no JSON", text, c.Schema.Type, c.Schema.Name)
			}
		}
	})
}
