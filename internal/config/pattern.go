package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
)

// matchTimeout stops a pattern that backtracks without end. An honest match of a name takes microseconds.
const matchTimeout = 2 * time.Second

// Pattern is a Java regular expression that must match the whole of a name.
type Pattern struct {
	source string
	re     *regexp2.Regexp
	// plain is the source without its backslashes, if that is a name in which only the dots may stand for something else.
	plain string

	meantOnce sync.Once
	meant     Patterns
}

var plainName = regexp.MustCompile(`^([\w-]|\\?\.)+$`)

// CompilePattern reads a regular expression as java.util.regex does.
func CompilePattern(source string, ignoreCase bool) (*Pattern, error) {
	const maxLength = 16 << 10
	if len(source) > maxLength {
		return nil, fmt.Errorf("a regular expression may have at most %d characters", maxLength)
	}
	expr, err := fromJava(source)
	if err != nil {
		return nil, fmt.Errorf("%s is not a regular expression: %w", quote(source), err)
	}
	options := regexp2.None
	if ignoreCase {
		options = regexp2.IgnoreCase
	}
	// Alone first: the brackets around it would give a meaning to "a)(b".
	re, err := regexp2.Compile(expr, options)
	if err == nil {
		re, err = regexp2.Compile(`\A(?:`+expr+`)\z`, options)
	}
	if err != nil {
		cause := strings.TrimPrefix(strings.TrimSuffix(err.Error(), " in `"+expr+"`"), "error parsing regexp: ")
		if strings.HasPrefix(source, "*") {
			cause += `; "any text" is written .*`
		}
		return nil, errors.New(quote(source) + " is not a regular expression: " + cause)
	}
	re.MatchTimeout = matchTimeout
	p := &Pattern{source: source, re: re}
	if plainName.MatchString(source) {
		p.plain = strings.ReplaceAll(source, `\`, "")
	}
	return p, nil
}

// String returns the expression as it was written.
func (p *Pattern) String() string { return p.source }

// Match fails only if the time limit is reached.
func (p *Pattern) Match(name string) (bool, error) {
	if p.plain != "" && differs(p.plain, name) {
		return false, nil
	}
	ok, err := p.re.MatchString(name)
	if err != nil {
		return false, fmt.Errorf("the regular expression %s takes too long to match %s; remove its nested repetition", quote(p.source), quote(name))
	}
	return ok, nil
}

// differs reports whether it is clear without the expression that name does not match. Many lists name each table,
// and every few seconds each table is held against the whole list.
func differs(plain, name string) bool {
	const lowerCase = 0x20
	for i := range len(name) {
		switch c := name[i]; {
		case c >= utf8.RuneSelf:
			return false
		case i == len(plain), plain[i] != '.' && plain[i]|lowerCase != c|lowerCase:
			return true
		}
	}
	return len(name) < len(plain)
}

// Patterns is a list of expressions, of which one must match.
type Patterns []*Pattern

// Index returns the place of the first pattern that matches, or -1.
func (ps Patterns) Index(name string) (int, error) {
	for i, p := range ps {
		if ok, err := p.Match(name); ok || err != nil {
			return i, err
		}
	}
	return -1, nil
}

// Match reports whether any pattern matches.
func (ps Patterns) Match(name string) (bool, error) {
	i, err := ps.Index(name)
	return i >= 0 && err == nil, err
}

// Filter is an include list and an exclude list. Its zero value allows everything.
type Filter struct{ Include, Exclude Patterns }

// Allows reports whether name is included, or nothing is, and is not excluded.
func (f Filter) Allows(name string) (bool, error) {
	if len(f.Include) > 0 {
		if ok, err := f.Include.Match(name); !ok {
			return false, err
		}
	}
	excluded, err := f.Exclude.Match(name)
	return !excluded && err == nil, err
}

// splitPatterns cuts a list at its commas, but for those written \, and those of a count such as {1,3}.
func splitPatterns(list string) []string {
	var (
		items   []string
		item    strings.Builder
		inCount bool
	)
	end := func() {
		if text := strings.TrimSpace(item.String()); text != "" {
			items = append(items, text)
		}
		item.Reset()
	}
	for i := 0; i < len(list); i++ {
		switch c := list[i]; {
		case c == '\\' && i+1 < len(list):
			if i++; list[i] != ',' {
				item.WriteByte(c)
			}
			item.WriteByte(list[i])
		case c == ',' && !inCount:
			end()
		default:
			inCount = c == '{' || (inCount && '0' <= c && c <= '9')
			item.WriteByte(c)
		}
	}
	end()
	return items
}
