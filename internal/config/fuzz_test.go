package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"
)

// namesFile finds the inputs that would have a fuzzer read files of its own choosing.
var namesFile = regexp.MustCompile(`(?i)file|director|ssl`)

func FuzzLoad(f *testing.F) {
	paths, _ := filepath.Glob("testdata/forms/*")
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		f.Add([]byte(strings.ReplaceAll(string(data), "sslmode", "port")))
	}
	f.Add([]byte(twoSinks))
	f.Add([]byte(leastSource + "message.key.columns=a:b\ntopic.creation.groups=a\nsignal.data.collection=\"a\".b\ncolumn.mask.hash.MD5.with.salt.a=b"))
	f.Fuzz(func(t *testing.T, data []byte) {
		text, err := decodeText(data)
		if err != nil || namesFile.MatchString(text) {
			return
		}
		pipeline, err := parse("c", text, Options{})
		if failure, ok := errors.AsType[*Error](err); ok && len(failure.Mistakes) > 0 {
			return
		}
		if err != nil || (pipeline.Source == nil && pipeline.Sinks == nil) {
			t.Errorf("neither a connector nor a mistake: %v", err)
		}
	})
}

func FuzzPropertiesReadBackWhatJavaWrites(f *testing.F) {
	f.Add("a key:=", " a\\value\n😀#")
	f.Fuzz(func(t *testing.T, key, value string) {
		if key == "" || !utf8.ValidString(key) || !utf8.ValidString(value) {
			return
		}
		escape := func(text string) string {
			var b strings.Builder
			for _, unit := range utf16.Encode([]rune(text)) {
				switch c := rune(unit); {
				case c < ' ' || c > '~':
					fmt.Fprintf(&b, `\u%04X`, unit)
				case strings.ContainsRune(` \=:#!`, c):
					b.WriteString(`\` + string(c))
				default:
					b.WriteRune(c)
				}
			}
			return b.String()
		}
		entries := parseProperties("c", escape(key)+"="+escape(value), &report{})
		if len(entries) != 1 || entries[0].key != key || entries[0].value != value {
			t.Errorf("%q=%q does not come back", key, value)
		}
	})
}

func FuzzStandardJSONIsLeftAlone(f *testing.F) {
	f.Add(`{"a//": ["#", "\\", "/*,]"]}`)
	f.Fuzz(func(t *testing.T, text string) {
		got := string(standardJSON(text))
		if len(got) != len(text) || (json.Valid([]byte(text)) && got != text) {
			t.Errorf("%q becomes %q", text, got)
		}
	})
}

func FuzzJAAS(f *testing.F) {
	f.Add(`M required a="b\"" /* c */ d=e;`)
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = parseJAAS(text) // It must not panic.
		quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text)
		if login, err := parseJAAS(`M required password="` + quoted + `";`); err != nil || login.take("password") != text {
			t.Errorf("%q comes back as %q (%v)", text, login.take("password"), err)
		}
	})
}

func FuzzPattern(f *testing.F) {
	f.Add(`[a-z&&[^\p{Alpha}\Q-\E]]\0101(?!x)`)
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = CompilePattern(text, true) // It must not panic.
		if strings.Contains(text, `\E`) || !utf8.ValidString(text) || len(text) > 1000 {
			return
		}
		pattern, err := CompilePattern(`\Q`+text+`\E`, false)
		if err != nil {
			t.Fatal(err)
		}
		if ok, err := pattern.Match(text); !ok {
			t.Errorf("quoted, %q does not match itself (%v)", text, err)
		}
	})
}
