package config

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// javaClasses has the content of each class that Java confines to ASCII, or that regexp2 lacks.
var javaClasses = map[string]string{
	"d": "0-9", "w": "a-zA-Z0-9_", "s": ` \t-\r`, "v": `\n-\r\u0085\u2028\u2029`,
	"h": ` \t\u00A0\u1680\u180E\u2000-\u200A\u202F\u205F\u3000`,

	"Lower": "a-z", "Upper": "A-Z", "Alpha": "a-zA-Z", "Digit": "0-9", "Alnum": "a-zA-Z0-9", "XDigit": "0-9a-fA-F",
	"ASCII": `\x00-\x7F`, "Cntrl": `\x00-\x1F\x7F`, "Graph": `\x21-\x7E`, "Print": `\x20-\x7E`, "Blank": ` \t`, "Space": ` \t-\r`,
	"Punct":         `\x21-\x2F\x3A-\x40\x5B-\x60\x7B-\x7E`,
	"IsAlphabetic":  `\p{L}\p{Nl}`,
	"IsLetter":      `\p{L}`,
	"IsDigit":       `\p{Nd}`,
	"IsLowercase":   `\p{Ll}`,
	"IsUppercase":   `\p{Lu}`,
	"javaLowerCase": `\p{Ll}`,
	"javaUpperCase": `\p{Lu}`,
}

// javaEscape matches an escape that is longer than two characters.
var javaEscape = regexp.MustCompile(`^\\(?:[pP]\{[^}]*\}|[pP][A-Z]|x\{[[:xdigit:]]+\}|x[[:xdigit:]]{2}|u[[:xdigit:]]{4}|0[0-3]?[0-7]{1,2}|c[A-Z])`)

// fromJava rewrites what java.util.regex and regexp2 read differently: classes and some escapes.
func fromJava(source string) (string, error) {
	p := &javaParser{rest: source}
	var out strings.Builder
	for p.rest != "" && p.err == nil {
		switch {
		case p.skip("["):
			out.WriteString(p.class(0))
		case p.skip(`\Q`):
			out.WriteString(p.quoted())
		case p.rest[0] == '\\':
			text, isSet := p.escape()
			if isSet {
				text = "[" + text + "]"
			}
			out.WriteString(text)
		default:
			out.WriteString(p.next())
		}
	}
	return out.String(), p.err
}

type javaParser struct {
	rest string
	err  error
}

func (p *javaParser) skip(prefix string) (found bool) {
	p.rest, found = strings.CutPrefix(p.rest, prefix)
	return found
}

func (p *javaParser) next() string {
	_, size := utf8.DecodeRuneInString(p.rest)
	c := p.rest[:size]
	p.rest = p.rest[size:]
	return c
}

// quoted reads up to \E.
func (p *javaParser) quoted() string {
	var text string
	text, p.rest, _ = strings.Cut(p.rest, `\E`)
	var out strings.Builder
	for _, c := range text {
		out.WriteString(literal(c))
	}
	return out.String()
}

// literal writes a character so that it has no meaning, inside a class or outside.
func literal(c rune) string { return `\x{` + strconv.FormatInt(int64(c), 16) + `}` }

// escape reads what starts with a backslash. A set is returned without its brackets, and may start with ^.
func (p *javaParser) escape() (text string, isSet bool) {
	if text = javaEscape.FindString(p.rest); text == "" {
		text = p.next() + p.next()
	} else {
		p.rest = p.rest[len(text):]
	}
	c, _ := utf8.DecodeRuneInString(text[1:])
	name := strings.ToLower(text[1:])
	switch {
	case len(text) == 1:
		p.err = errors.New("it ends in a backslash")
	case c == '0' && len(text) > 2:
		code, _ := strconv.ParseUint(text[2:], 8, 8)
		return literal(rune(code)), false
	case c == 'p' || c == 'P':
		name = strings.Trim(text[2:], "{}")
	case !isAlphanumeric(c):
		return literal(c), false
	}
	set, isSet := javaClasses[name]
	if !isSet && (c == 'p' || c == 'P') {
		set, isSet = `\p{`+strings.TrimPrefix(name, "Is")+`}`, true
	}
	switch {
	case !isSet:
		return text, false
	case c < 'a':
		return "^" + set, true
	}
	return set, true
}

func isAlphanumeric(c rune) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
}

// class reads up to the closing bracket, and returns an expression for one character. Java's nested classes
// become alternatives, and its intersections look-aheads.
func (p *javaParser) class(depth int) string {
	negated := p.skip("^")
	expr := p.union(depth, true)
	for p.skip("&&") {
		expr = "(?:(?=" + expr + ")" + p.union(depth, false) + ")"
	}
	if !p.skip("]") && p.err == nil {
		p.err = errors.New("a [ is not closed")
	}
	if negated {
		return "(?:(?!" + expr + ")(?s:.))"
	}
	return expr
}

func (p *javaParser) union(depth int, first bool) string {
	if depth > maxDepth {
		p.err = errTooDeep
	}
	var choices []string
	var members strings.Builder
	for ; p.rest != "" && p.err == nil && !strings.HasPrefix(p.rest, "&&") && (first || p.rest[0] != ']'); first = false {
		switch {
		case p.skip("["):
			choices = append(choices, p.class(depth+1))
		case p.skip(`\Q`):
			quoted := p.quoted()
			p.rest = quoted + p.rest
		default:
			text, isSet := p.member()
			if isSet {
				choices = append(choices, "["+text+"]")
				continue
			}
			if len(p.rest) > 1 && p.rest[0] == '-' && p.rest[1] != ']' && p.rest[1] != '[' {
				p.skip("-")
				last, isSet := p.member()
				if text += "-" + last; isSet {
					p.err = errors.New("a range ends in a class")
				}
			}
			members.WriteString(text)
		}
	}
	if members.Len() > 0 {
		choices = append(choices, "["+members.String()+"]")
	}
	if len(choices) == 0 && p.rest != "" && p.err == nil {
		p.err = errors.New("a class is empty")
	}
	return "(?>" + strings.Join(choices, "|") + ")"
}

func (p *javaParser) member() (text string, isSet bool) {
	if p.rest[0] == '\\' {
		return p.escape()
	}
	c, _ := utf8.DecodeRuneInString(p.next())
	return literal(c), false
}
