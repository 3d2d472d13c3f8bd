package config

import (
	"strings"
	"testing"
)

func TestPatternsMatchAsInJava(t *testing.T) {
	for source, names := range map[string][2]string{ // one that matches, and one that does not
		`a|b`:                      {"b", "ab"},
		`public\.orders`:           {"public.orders", "public.orders\n"},
		`public\.(?!tmp\_).*`:      {"public.a", "public.tmp_a"},
		`.*(?<!_old)`:              {"a_new", "a_old"},
		`\Qa.[b\E+`:                {"a.[bb", "ax[b"},
		`a*+ab|c`:                  {"c", "aab"},
		`(?<x>a|b)\k<x>`:           {"aa", "ab"},
		`\w+\d\s`:                  {"a_1 ", "é1 "},
		`[\W\d]`:                   {"é", "a"},
		`\p{Alpha}\P{Digit}\pL`:    {"a-é", "a1é"},
		`\p{IsLatin}\p{IsLu}`:      {"éA", "éa"},
		`[a-z&&[^aeiou]]+`:         {"xyz", "xaz"},
		`[a-c[x-z]]+`:              {"ax", "a]"},
		`[a-c-[b]]+`:               {"b-", "d"},
		`[^a[b]]`:                  {"c", "b"},
		`[]a-]+`:                   {"]-a", "b"},
		`\0101\x42\x{1F600}\u00e9`: {"AB😀é", "AB"},
		`\h\H`:                     {"\ta", "a\t"},
	} {
		pattern, err := CompilePattern(source, false)
		if err != nil {
			t.Error(err)
			continue
		}
		for i, name := range names {
			if got, err := pattern.Match(name); got != (i == 0) || err != nil {
				t.Errorf("%s on %q gives %t (%v)", source, name, got, err)
			}
		}
	}
}

func TestAPlainNameMatchesJustWhatItsExpressionDoes(t *testing.T) {
	names := []string{
		"", "public.task_1", "PUBLIC.Task_1", "public-task_1", "publicétask_1", "public.tas\u212A_1", "public.task_", "public.task_12",
		"public.task_2", "public.task\x7f1", "public\ntask_1", "public..task_1",
	}
	for _, source := range []string{`public.task_1`, `public\.task_1`, `Public\.TASK_1`, `public-task_1`, `public...sk_1`} {
		for _, ignoreCase := range []bool{false, true} {
			pattern, err := CompilePattern(source, ignoreCase)
			if err != nil || pattern.plain == "" {
				t.Fatalf("%s is not taken for a plain name (%v)", source, err)
			}
			for _, name := range names {
				want, _ := pattern.re.MatchString(name)
				if got, err := pattern.Match(name); got != want || err != nil {
					t.Errorf("%s on %q, ignoring case %t, gives %t (%v)", source, name, ignoreCase, got, err)
				}
			}
		}
	}
}

func TestWhatJavaRefusesIsRefused(t *testing.T) {
	for _, source := range []string{`a)(b`, `[a`, `[]`, `a\`, `[z-a]`, `\p{Nothing}`, `\y`, `*a`, strings.Repeat("[", 5000), strings.Repeat("a", 20_000)} {
		if _, err := CompilePattern(source, true); err == nil {
			t.Errorf("%.20s is accepted", source)
		}
	}
}

func TestAPatternThatBacktracksWithoutEndIsStopped(t *testing.T) {
	t.Parallel()
	pattern, err := CompilePattern(`(.*a){25}\1b`, true)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := pattern.Match(strings.Repeat("a", 63)); err == nil || !strings.Contains(err.Error(), "takes too long") {
		t.Errorf("got %v", err)
	}
}

func TestListsOfPatternsKeepTheirInnerCommas(t *testing.T) {
	wantSame(t, splitPatterns(` a{1,2} ,b\,c,,d\\,e{1},f`), []string{"a{1,2}", "b,c", `d\\`, "e{1}", "f"})
}
