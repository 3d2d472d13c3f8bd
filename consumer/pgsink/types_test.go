package pgsink

import (
	"strings"
	"testing"
)

func TestOnlyChangesThatLoseNothingAreWidenings(t *testing.T) {
	for change, want := range map[string]bool{
		"smallint>bigint": true, "bigint>integer": false, "integer[]>bigint[]": true, "integer>bigint[]": false,
		"integer>numeric(12,2)": true, "integer>numeric(11,2)": false, "bigint>double precision": false, "real>double precision": true,
		"numeric(5,2)>numeric(6,3)": true, "numeric(5,2)>numeric(5,3)": false, "numeric(5,2)>numeric": true, "numeric>numeric(1000,500)": false,
		"character varying(2)>text": true, "text>character varying(9)": false, "character(2)>character(3)": false, "text>integer": false,
		"timestamp(3) with time zone>timestamp with time zone": true, "timestamp without time zone>timestamp with time zone": false,
	} {
		if narrow, wide, _ := strings.Cut(change, ">"); holds(wide, narrow) != want {
			t.Errorf("%s: got %v", change, !want)
		}
	}
}

// A type that passes goes into DDL as it is.
func FuzzParseType(f *testing.F) {
	for _, seed := range []string{"numeric(3,-2)", `"a ""b".c[]`, "geometry(Point,4326)", "interval day to second(3)", "int --", "int); DROP TABLE t", "int /*"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		bare := quotedName.ReplaceAllString(text, "x")
		if _, ok := parseType(text); ok && (strings.ContainsAny(bare, "\";'/*$\n") || strings.Contains(bare, "--") || strings.Count(bare, "(") != strings.Count(bare, ")")) {
			t.Errorf("%q passed", text)
		}
	})
}
