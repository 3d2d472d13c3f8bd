package config

import (
	"strings"
	"testing"
)

func TestAListThatHidesDataRefusesOtherSeparatorsThanCommas(t *testing.T) {
	const transform = "transforms=t\ntransforms.t.type=org.apache.kafka.connect.transforms."
	for property, items := range map[string][2]string{
		"schema.exclude.list":                                    {"audit", "private"},
		"message.prefix.exclude.list":                            {"audit", "private"},
		"table.exclude.list":                                     {"public.a", "public.b"},
		"column.exclude.list":                                    {"public.t.ssn", "public.t.born"},
		"column.mask.with.4.chars":                               {".*ssn", ".*born"},
		"column.truncate.to.0.chars":                             {"public.t.(a|b)", "public.u.[ab]"},
		"column.mask.hash.SHA-256.with.salt.x":                   {"public.t.first name", "public.t.born"},
		transform + "ReplaceField$Value\ntransforms.t.exclude":   {"ssn", "born"},
		transform + "ReplaceField$Value\ntransforms.t.blacklist": {"ssn", "born"},
		transform + "MaskField$Value\ntransforms.t.fields":       {"ssn", "born"},
		transform + "DropHeaders\ntransforms.t.headers":          {"ssn", "born"},
	} {
		for _, separator := range []string{",", " , ", `,\n`, " ", ";", "; ", `\n`, `\t`, " | ", " - ", "\u00A0", "，"} {
			_, err := parse("c.properties", leastSource+property+"="+items[0]+separator+items[1], Options{})
			refused := err != nil && strings.Contains(err.Error(), "put a comma between the items")
			if isComma := strings.Contains(separator, ","); refused == isComma || (isComma && err != nil) {
				t.Errorf("%s with %q: %v", property, separator, err)
			}
		}
		_, err := parse("c.properties", leastSource+property+"="+items[0]+"\n"+property+"="+items[1], Options{})
		if err == nil || !strings.Contains(err.Error(), "join the two lists") {
			t.Errorf("%s, set twice: %v", property, err)
		}
	}
}

func TestANameWithASeparatorCanBeHidden(t *testing.T) {
	for pattern, column := range map[string]string{
		"public.t.first name": "first name", ".*first[ ]name": "first name", `.*first\ name`: "first name",
		`.*first\sname`: "first name", `.*\Qa; b\E`: "a; b", "public.t.a[;]b": "a;b",
	} {
		pipeline, err := parse("c.properties", leastSource, Options{Set: []string{"column.exclude.list=" + pattern}})
		if err != nil {
			t.Fatal(err)
		}
		if published, _ := pipeline.Source.Capture.Column("public", "t", column); published {
			t.Errorf("%s does not hide %q", pattern, column)
		}
	}
	s := &settings{&connector{report: &report{}, table: sourceTable(), providers: &providers{}, entries: map[string][]*entry{
		"transforms": {{key: "transforms", value: "first[ ]name,a[;]b,c[0]"}},
	}}, []string{""}}
	wantSame(t, s.hiddenNames("transforms"), []string{"first name", "a;b", "c[0]"})
	wantSame(t, s.report.err(), nil)
}

func TestAPatternThatWasMeantForANameIsANearMiss(t *testing.T) {
	for source, want := range map[string]bool{
		"ssn": true, "users.ssn": true, `"public.users.ssn"`: true, `public\\.users\\.ssn`: true, "public.%.ssn": true,
		"public.user*.ssn": true, "[public.users.ssn]": true, "shop.public.users.ssn": true,
		"public.users.spouse ssn": false, "public.users.ssnpublic.users.born": true,
		"public.users.snn": true, "public.user.ssn": true, "pubilc.users.ssn": true, `public\.users\.ssns`: true,
		"public.users.nnn": false, "public.users.ssn2": false, "public.people.ssn": false, "public.users.ssn hash": true, `.*\.password`: false,
	} {
		pattern, err := CompilePattern(source, true)
		if err != nil {
			t.Fatal(err)
		}
		if got := pattern.NearMiss("public.users.ssn"); got != want {
			t.Errorf("%s: got %t", source, got)
		}
	}
}

func TestNamesThatDifferByADigitOrInAShortWordAreNoMisspellings(t *testing.T) {
	for typed, name := range map[string]string{"t.line1": "t.line2", "t.pos_x": "t.pos_y", "t.id": "t.ip", "": "abc", "t.a_b": "t.ab"} {
		if misspells(typed, name) {
			t.Errorf("%q counts as a misspelling of %q", typed, name)
		}
	}
}
