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
// or have the name run together with another or with a database's.
// A name that only differs by a letter is no near miss, since the pattern may be for one that is yet to be created.
func (p *Pattern) NearMiss(name string) bool {
	plain, lower := strings.ToLower(p.plain), strings.ToLower(name)
	dots := strings.Count(name, ".")
	if dots > 0 && strings.Count(plain, ".") > dots && strings.Contains(plain, lower) {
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
