package config

import (
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

// link returns the lines of a chain of one transform, t.
func link(class string, options ...string) string {
	return "transforms=t\ntransforms.t.type=" + strings.Join(append([]string{class}, options...), "\ntransforms.t.")
}

func TestMistakesInAChainAreNamedWithTheCure(t *testing.T) {
	for text, want := range map[string]string{
		link("io.debezium.transforms.Filter", "language=jsr223.groovy"): "c:8: transforms.t.type: walpost has no io.debezium.transforms.Filter; scripts cannot run here",
		link("com.example.MaskFields$Value", "fields=a"): "c:8: transforms.t.type: walpost has no com.example.MaskFields$Value; it cannot load Java classes. " +
			"The nearest that it has is org.apache.kafka.connect.transforms.MaskField,",
		link("TimestampRouter"):                                    "c:8: transforms.t.type: walpost has no TimestampRouter; the nearest is RegexRouter",
		link("MaskField", "fields=a"):                              `c:8: transforms.t.type: "MaskField" must end in $Key or $Value`,
		link("RegexRouter$Key"):                                    `c:8: transforms.t.type: "RegexRouter$Key" has no such form`,
		"transforms=t":                                             "c: transforms.t.type: is required",
		"transforms=t,t\ntransforms.t.type=Flatten$Key":            `c:7: transforms: lists "t" twice`,
		link("ReplaceField$Value", "exlude=card"):                  "c:9: transforms.t.exlude: is no option of ReplaceField; the nearest is exclude",
		link("ReplaceField$Value", "renames=a"):                    `c:9: transforms.t.renames: "a" is not of the form old:new`,
		link("InsertField$Value", "offset.field=o"):                "c:9: transforms.t.offset.field: is not supported",
		link("Filter", "predicate=p"):                              `c:9: transforms.t.predicate: "p" is not among the aliases`,
		link("Flatten$Key", "negate=true"):                         "c:9: transforms.t.negate: needs a predicate",
		link("RegexRouter", "regex=(a)", "replacement=$2"):         `c:10: transforms.t.replacement: "$2" is no replacement: "(a)" has no group 2`,
		link("RegexRouter", "regex=(", "replacement=a"):            `c:9: transforms.t.regex: "(" is not a regular expression`,
		link("Cast$Value", "spec=a:int"):                           `c:9: transforms.t.spec: "int" is no type to cast to`,
		link("TimestampConverter$Key", "target.type=string"):       "c: transforms.t.format: is required",
		link("EventRouter", "table.fields.additional.placement=a"): `c:9: transforms.t.table.fields.additional.placement: "a" is not of the form`,
		"post.processors=r\nr.type=com.example.Enrich":             "c:8: r.type: walpost has no com.example.Enrich",
		"value.converter=ByteArrayConverter":                       "c:7: value.converter: writes only bytes",
	} {
		_, err := parse("c", leastSource+text, Options{})
		wantMistakes(t, err, want)
	}
}

func TestOlderOptionsTakeEffect(t *testing.T) {
	const unwrap = "io.debezium.transforms.ExtractNewRecordState"
	for text, want := range map[string]Operation{
		link(unwrap):                                                                    ExtractNewRecordState{Deletes: DeleteToNull},
		link(unwrap, "drop.tombstones=false"):                                           ExtractNewRecordState{Deletes: DropDeletes, KeepTombstones: true},
		link(unwrap, "delete.handling.mode=Rewrite"):                                    ExtractNewRecordState{Deletes: RewriteDeletes},
		link(unwrap, "delete.handling.mode=none"):                                       ExtractNewRecordState{Deletes: DeleteToNull},
		link(unwrap, "drop.tombstones=false", "delete.handling.mode=none"):              ExtractNewRecordState{Deletes: DeleteToNull, KeepTombstones: true},
		link(unwrap, "drop.tombstones=false", "delete.tombstone.handling.mode=rewrite"): ExtractNewRecordState{Deletes: RewriteDeletes},
		link("ReplaceField$Value", "blacklist=a, b"):                                    ReplaceField{Exclude: []string{"a", "b"}, Renames: map[string]string{}},
	} {
		wantSame(t, sourceWith(t, text).Transforms[0].Operation, want)
	}
	for _, prefix := range []string{"r.", "post.processors.r."} {
		source := sourceWith(t, "post.processors=r", prefix+"type="+reselectClass, prefix+"reselect.null.values=true", prefix+"reselect.cache.enabled=true")
		wantSame(t, source.Reselects, []Reselect{{Unavailable: true, Nulls: true}})
	}
}

func TestOneAliasMayBeTheStartOfAnother(t *testing.T) {
	source := sourceWith(t, "transforms=a,a.b", "transforms.a.type=Flatten$Key", "transforms.a.b.type=Flatten$Value", "transforms.a.b.delimiter=")
	wantSame(t, source.Transforms, []Transform{
		{Alias: "a", Class: "Flatten$Key", OnKey: true, Operation: Flatten{"."}}, {Alias: "a.b", Class: "Flatten$Value", Operation: Flatten{}},
	})
}

func TestTopicsAreFollowedThroughTheChain(t *testing.T) {
	source := sourceWith(t, "transforms=outbox,aside,short", "predicates=outbox,tombstone",
		"predicates.outbox.type=TopicNameMatches", "predicates.outbox.pattern=.*(outbox|transaction)", "predicates.tombstone.type=RecordIsTombstone",
		"transforms.outbox.type=EventRouter", "transforms.outbox.predicate=outbox",
		"transforms.aside.type=RegexRouter", "transforms.aside.regex=.*log", "transforms.aside.replacement=$0-gone", "transforms.aside.predicate=tombstone",
		"transforms.short.type=RegexRouter", "transforms.short.regex=shop.(.*)", "transforms.short.replacement=$1")
	for topic, want := range map[string]Destinations{
		"shop.public.orders": {Topics: []string{"public.orders"}},
		"shop.public.log":    {Topics: []string{"public.log", "public.log-gone"}},
		"shop.public.outbox": {ByValue: true, Flattened: true},
		"shop.transaction":   {Topics: []string{"transaction"}},
	} {
		got, err := source.Destinations(topic)
		if wantSame(t, got, want); err != nil {
			t.Error(err)
		}
	}
}

func FuzzReplacement(f *testing.F) {
	f.Add(`(?<a>\w+)\.(x)?(.*?)`, `$1${a}\$$20$3`, "shop.örders")
	f.Add(`a|ab`, `${`, "ab")
	plain := regexp.MustCompile(`^[^$\\]*$`)
	f.Fuzz(func(t *testing.T, source, replacement, name string) {
		if len(source) > 40 || len(name) > 16 || !utf8.ValidString(name) {
			return
		}
		pattern, err := CompilePattern(source, false)
		if err != nil {
			return
		}
		rewrite, err := newRewrite(pattern, replacement)
		if err != nil {
			if plain.MatchString(replacement) {
				t.Fatalf("%q is refused: %v", replacement, err)
			}
			return
		}
		got, matched, _ := rewrite.Apply(name) // Only time can run out.
		if !matched && got != name || matched && plain.MatchString(replacement) && !strings.Contains(got, replacement) {
			t.Errorf("%q became %q", name, got)
		}
		if same, err := newRewrite(pattern, "$0"); err == nil {
			if got, _, _ := same.Apply(name); got != name {
				t.Errorf("$0 made %q of %q", got, name)
			}
		}
	})
}

func FuzzFieldPath(f *testing.F) {
	f.Add("a.b", "c`.d")
	f.Add("`", "")
	f.Fuzz(func(t *testing.T, first, second string) {
		_, _ = splitFieldPath(first) // It may refuse, but must end.
		if strings.Contains(first+second, `\`) {
			return
		}
		quoted := func(step string) string { return "`" + strings.ReplaceAll(step, "`.", "\\`.") + "`" }
		steps, err := splitFieldPath(quoted(first) + "." + quoted(second))
		if wantSame(t, steps, []string{first, second}); err != nil {
			t.Error(err)
		}
	})
}
