package stack

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Properties are settings by name: of a connector, a broker, a worker or PostgreSQL.
type Properties = map[string]string

// Merge returns the union of several sets of properties; of two values for one name, the later wins.
func Merge(sets ...Properties) Properties {
	merged := Properties{}
	for _, set := range sets {
		maps.Copy(merged, set)
	}
	return merged
}

func propertiesText(properties Properties) string {
	escape := strings.NewReplacer(`\`, `\\`, "\n", `\n`)
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		fmt.Fprintf(&text, "%s=%s\n", name, escape.Replace(properties[name]))
	}
	return text.String()
}
