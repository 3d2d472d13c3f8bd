package config

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite docs/properties.md from the table")

const referenceIntro = `# Properties

<!-- Written from the table in internal/config by: go test ./internal/config -run Reference -update -->

The names are those of Debezium, Kafka Connect and Kafka's clients. [configuration.md](configuration.md) says where they go.

| Status | Meaning |
|---|---|
| supported | It takes effect. An empty value stands for the default. |
| ignored | It cannot change the output. It is accepted, and named in one log line at start. |
| refused | It could change the output, so walpost does not start. An empty value, or one listed as allowed, is accepted. |

A name that is not on this page is refused. Text in angle brackets stands for any text.
`

func allSections() []section {
	return slices.Concat(connectProperties, sourceProperties, jsonProperties, registryProperties, chainProperties, pluginSections(),
		sinkProperties, targetProperties, clientProperties, tlsProperties, restProperties, workerProperties)
}

func reference() string {
	var b strings.Builder
	b.WriteString(referenceIntro)
	for _, s := range allSections() {
		fmt.Fprintf(&b, "\n## %s\n\n", s.title)
		if s.intro != "" {
			b.WriteString(s.intro + "\n\n")
		}
		b.WriteString("| Property | Status | Default | Meaning |\n|---|---|---|---|\n")
		rows := slices.Clone(s.rows)
		slices.SortStableFunc(rows, func(a, b property) int { return int(a.support - b.support) })
		for len(rows) > 0 {
			row := rows[0]
			var names []string
			for len(rows) > 0 && (names == nil || sharesLine(row, rows[0])) {
				names, rows = append(names, rows[0].name), rows[1:]
			}
			doc := row.doc
			if len(row.values) > 0 {
				doc += map[support]string{isSupported: " Values: ", isRefused: " Allowed: "}[row.support] + code(row.values...) + "."
			}
			status := [...]string{"supported", "ignored", "refused"}[row.support]
			fmt.Fprintf(&b, "| %s | %s | %s | %s |\n", code(names...), status, code(row.def), strings.ReplaceAll(doc, "|", `\|`))
		}
	}
	return b.String()
}

func sharesLine(a, b property) bool {
	return a.support != isSupported && a.support == b.support && a.doc == b.doc && slices.Equal(a.values, b.values)
}

func code(items ...string) string {
	return strings.ReplaceAll("`"+strings.Join(items, "`, `")+"`", "``", "")
}

func TestReferenceIsCurrent(t *testing.T) {
	const path = "../../docs/properties.md"
	if *update {
		if err := os.WriteFile(path, []byte(reference()), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if written, err := readText(path); err != nil || written != reference() {
		t.Errorf("%s is not what the table gives (%v); run: go test ./internal/config -run Reference -update", path, err)
	}
}

func TestRowsAreWellFormed(t *testing.T) {
	for _, s := range allSections() {
		seen := map[string]bool{}
		for _, row := range s.rows {
			if !strings.HasSuffix(row.doc, ".") {
				t.Errorf("%s: its doc is not a sentence: %q", row.name, row.doc)
			}
			if seen[row.name] {
				t.Errorf("%s has two rows", row.name)
			}
			seen[row.name] = true
			if row.support == isSupported && strings.HasSuffix(row.name, "password") && !row.secret {
				t.Errorf("%s is not marked as a secret", row.name)
			}
		}
	}
}
