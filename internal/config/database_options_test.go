package config

import (
	"strings"
	"testing"
)

func TestOptionsAreSplitIntoSettingsAndWordsForAProxy(t *testing.T) {
	settings, routing, err := parseOptions(`endpoint=ep-1 -c Work_Mem=5MB -cjit=off --app.tenant-id=a\ b\\=c  project=x`)
	wantSame(t, err, nil)
	wantSame(t, settings, map[string]string{"work_mem": "5MB", "jit": "off", "app.tenant_id": `a b\=c`})
	wantSame(t, routing, "endpoint=ep-1 project=x")
	for _, options := range []string{"-c", "-c jit", "--=1"} {
		if _, _, err := parseOptions(options); err == nil {
			t.Errorf("%q is accepted", options)
		}
	}
}

func FuzzOptionsReadBackAnEscapedValue(f *testing.F) {
	f.Add(`a b\c -c d=e`)
	escape := strings.NewReplacer(`\`, `\\`, " ", `\ `, "\t", "\\\t", "\n", "\\\n", "\r", "\\\r", "\f", "\\\f")
	f.Fuzz(func(t *testing.T, value string) {
		_, _, _ = parseOptions(value) // Any text may be refused, and none may panic.
		settings, routing, err := parseOptions("-c name=" + escape.Replace(value))
		if err != nil || routing != "" || len(settings) != 1 || settings["name"] != value {
			t.Errorf("got %q and %q, %v", settings, routing, err)
		}
	})
}
