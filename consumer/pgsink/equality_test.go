package pgsink

import "testing"

func TestOnlyKeysWhoseEqualValuesAreIdenticalTakeTheFastPath(t *testing.T) {
	for _, test := range []struct {
		source string
		target relationColumn
		want   bool
	}{
		{"integer", relationColumn{Type: "bigint"}, true},
		{"", relationColumn{Type: "uuid"}, true},
		{"text", relationColumn{Type: "character varying(20)"}, true},
		{"text[]", relationColumn{Type: "text[]"}, true},
		{"public.mood", relationColumn{Type: "mood", Enum: true}, true},
		{"timestamp(3) with time zone", relationColumn{Type: "timestamp(3) with time zone"}, true},
		{"numeric(10,0)", relationColumn{Type: "numeric(12,2)"}, true},
		{"bigint", relationColumn{Type: "numeric"}, true},
		{"character(3)", relationColumn{Type: "character(3)"}, true},
		{"numeric", relationColumn{Type: "numeric(12,2)"}, false},
		{"bpchar", relationColumn{Type: "character(3)"}, false},
		{"text", relationColumn{Type: "text", Nondeterministic: "any_case"}, false},
		{"numrange", relationColumn{Type: "numrange"}, false},
	} {
		if got := comparesExactly(test.source, &test.target); got != test.want {
			t.Errorf("%s into %s: got %t", test.source, test.target.Type, got)
		}
	}
}
