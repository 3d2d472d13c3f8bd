package config

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// strayMarks are SQL's quotes, and the second backslash of a pattern that was escaped once too often.
	strayMarks = strings.NewReplacer(`\\`, `\`, `"`, "", "'", "", "`", "")
	// bareWildcard is the * or % of a shell or of SQL's LIKE, where a regular expression has .* instead.
	bareWildcard = regexp.MustCompile(`(^|[\w-]|\\\.)[*%]|(\.)%`)
)

// NearMiss reports whether a pattern that does not match a dotted name was plainly meant to. The pattern may lack
// the name's schema or table, have quotes, brackets or doubled backslashes, use the wildcards of a shell or of LIKE,
// have the name run together with another or with a database's, or misspell one word of it.
func (p *Pattern) NearMiss(name string) bool {
	plain, lower := strings.ToLower(p.plain), strings.ToLower(name)
	dots := strings.Count(name, ".")
	if dots > 0 && strings.Count(plain, ".") > dots && strings.Contains(plain, lower) {
		return true
	}
	if misspells(plain, lower) {
		return true
	}
	for _, meant := range p.meanings() {
		for rest, more := name, true; more; _, rest, more = strings.Cut(rest, ".") {
			if matches, _ := meant.Match(rest); matches { // A pattern that times out is reported where it is used.
				return true
			}
		}
	}
	return false
}

// misspells reports whether typed is name with one letter added, left out, changed, or swapped with the next.
// Digits and short words do not count, since they tell apart names such as line1 and line2, or pos_x and pos_y.
func misspells(typed, name string) bool {
	const shortestWord = 3
	start := 0
	for start < min(len(typed), len(name)) && typed[start] == name[start] {
		start++
	}
	end := 0
	for end < min(len(typed), len(name))-start && typed[len(typed)-1-end] == name[len(name)-1-end] {
		end++
	}
	wrong, right := typed[start:len(typed)-end], name[start:len(name)-end]
	swapped := len(wrong) == 2 && len(right) == 2 && wrong[0] == right[1] && wrong[1] == right[0]
	if typed == name || (!swapped && max(len(wrong), len(right)) > 1) || strings.Trim(wrong+right, letters) != "" {
		return false
	}
	before, after := name[:start], name[len(name)-end:]
	word := len(name) - len(strings.TrimRight(before, letters)) - len(strings.TrimLeft(after, letters))
	return word >= shortestWord
}

const letters = "abcdefghijklmnopqrstuvwxyz"

// meanings compiles what the pattern would be without the slips that [Pattern.NearMiss] knows.
func (p *Pattern) meanings() Patterns {
	p.meantOnce.Do(func() {
		source := strayMarks.Replace(p.source)
		sources := slices.DeleteFunc(strings.Fields(source), func(word string) bool { return !strings.Contains(word, ".") })
		sources = append(sources, source, strings.Trim(source, "[]"), bareWildcard.ReplaceAllString(source, "$1$2.*"))
		for _, source := range sources {
			if meant, err := CompilePattern(source, true); err == nil {
				p.meant = append(p.meant, meant)
			}
		}
	})
	return p.meant
}
