package config

import (
	"maps"
	"slices"
	"strings"
)

// Complete returns the settings that start with typed: each supported property as "name=", or after that its choices.
func Complete(typed string) []string {
	all := map[string]bool{}
	name, _, hasValue := strings.Cut(typed, "=")
	for _, t := range []*table{sourceTable(), sinkTable()} {
		for known, row := range t.exact {
			switch {
			case row.support != isSupported:
			case !hasValue:
				all[known+"="] = true
			case known != name:
			case row.def == "true" || row.def == "false":
				all[known+"=true"], all[known+"=false"] = true, true
			default:
				for _, value := range row.values {
					all[known+"="+value] = true
				}
			}
		}
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(setting string) bool { return !strings.HasPrefix(setting, typed) })
}
