package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/dlclark/regexp2/v2"
)

// Rewrite is a Java regular expression and a replacement, as the routers apply them to a name.
type Rewrite struct {
	whole *Pattern
	first *regexp2.Regexp
	parts []replacementPart
}

// replacementPart is text, and then a group unless its number is negative.
type replacementPart struct {
	text  string
	group int
}

// newRewrite reads a replacement as java.util.regex.Matcher does: $1 and ${name} are groups, and \ escapes.
func newRewrite(whole *Pattern, replacement string) (*Rewrite, error) {
	expr, err := fromJava(whole.source)
	if err != nil {
		return nil, err
	}
	r := &Rewrite{whole: whole}
	if r.first, err = regexp2.Compile(expr, regexp2.OptionMaintainCaptureOrder()); err != nil {
		return nil, err
	}
	r.first.MatchTimeout = matchTimeout
	var text strings.Builder
	for rest := replacement; rest != ""; {
		c := rest[0]
		switch rest = rest[1:]; {
		case c == '\\' && rest == "":
			return nil, errors.New("it ends in a backslash")
		case c == '\\':
			text.WriteByte(rest[0])
			rest = rest[1:]
		case c == '$':
			part := replacementPart{text: text.String()}
			if part.group, rest, err = r.group(rest); err != nil {
				return nil, err
			}
			r.parts = append(r.parts, part)
			text.Reset()
		default:
			text.WriteByte(c)
		}
	}
	r.parts = append(r.parts, replacementPart{text.String(), -1})
	return r, nil
}

// group reads what follows a dollar sign.
func (r *Rewrite) group(text string) (number int, rest string, err error) {
	if inner, ok := strings.CutPrefix(text, "{"); ok {
		name, rest, closed := strings.Cut(inner, "}")
		if number = r.first.GroupNumberFromName(name); !closed || number < 0 || name == "" || isDigit(name[0]) {
			return 0, "", fmt.Errorf("%s has no group named %s", quote(r.whole.source), quote(name))
		}
		return number, rest, nil
	}
	if text == "" || !isDigit(text[0]) {
		return 0, "", errors.New(`a $ must begin $1 or ${name}; the sign itself is written \$`)
	}
	last := len(r.first.GetGroupNumbers()) - 1
	if number, rest = int(text[0]-'0'), text[1:]; number > last {
		return 0, "", fmt.Errorf("%s has no group %d", quote(r.whole.source), number)
	}
	// Further digits count for as long as there is such a group.
	for rest != "" && isDigit(rest[0]) && 10*number+int(rest[0]-'0') <= last {
		number, rest = 10*number+int(rest[0]-'0'), rest[1:]
	}
	return number, rest, nil
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// Apply returns name as it is unless the expression matches all of it. Like Java's replaceFirst it then replaces the
// first match, which for a lazy expression may be less than the whole.
func (r *Rewrite) Apply(name string) (result string, matched bool, err error) {
	if matched, err = r.whole.Match(name); !matched {
		return name, false, err
	}
	match, err := r.first.FindStringMatch(name)
	if err != nil || match == nil {
		return name, false, fmt.Errorf("the regular expression %s takes too long; remove its nested repetition", quote(r.whole.source))
	}
	start, length := match.ByteRange()
	out := []byte(name[:start])
	for _, part := range r.parts {
		if out = append(out, part.text...); part.group >= 0 {
			out = append(out, match.GroupByNumber(part.group).String()...)
		}
	}
	return string(out) + name[start+length:], true, nil
}
