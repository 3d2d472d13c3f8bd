package config

import (
	"errors"
	"strings"
)

// jaas is the one login module of sasl.jaas.config.
type jaas struct {
	module  string
	options map[string]string
}

// errJAAS quotes nothing, since any part of the text may be a password.
var errJAAS = errors.New(`must have the form: MODULE required name="value" name="value";`)

func parseJAAS(text string) (jaas, error) {
	tokens, err := jaasTokens(text)
	if err != nil {
		return jaas{}, err
	}
	if last := len(tokens) - 1; last >= 0 && tokens[last] == (jaasToken{text: ";"}) {
		tokens = tokens[:last]
	}
	if len(tokens) < 2 || indexFold([]string{"required", "requisite", "sufficient", "optional"}, tokens[1].text) < 0 {
		return jaas{}, errJAAS
	}
	login := jaas{module: tokens[0].text, options: map[string]string{}}
	for rest := tokens[2:]; len(rest) > 0; rest = rest[3:] {
		if len(rest) < 3 || !rest[0].isWord || rest[1] != (jaasToken{text: "="}) || !rest[2].isWord {
			return jaas{}, errJAAS
		}
		login.options[rest[0].text] = rest[2].text
	}
	return login, nil
}

// jaasToken is a word, quoted or not, or one of the signs = and ;.
type jaasToken struct {
	text   string
	isWord bool
}

func jaasTokens(text string) ([]jaasToken, error) {
	var tokens []jaasToken
	for {
		// A backslash between tokens is a line continuation that came along from a .properties file.
		text = strings.TrimLeft(text, " \t\r\n\\")
		switch {
		case text == "":
			return tokens, nil
		case text[0] == '/' && commentLength(text) > 0:
			text = text[commentLength(text):]
		case text[0] == '=' || text[0] == ';':
			tokens, text = append(tokens, jaasToken{text: text[:1]}), text[1:]
		case text[0] == '"' || text[0] == '\'':
			word, rest, ok := cutQuoted(text)
			if !ok {
				return nil, errors.New("a quote in it is not closed")
			}
			tokens, text = append(tokens, jaasToken{word, true}), rest
		default:
			end := strings.IndexAny(text+" ", " \t\r\n=;")
			tokens, text = append(tokens, jaasToken{text[:end], true}), text[end:]
		}
	}
}

// cutQuoted reads the string that text starts with, as Java's StreamTokenizer does.
func cutQuoted(text string) (word, rest string, ok bool) {
	var b strings.Builder
	for i := 1; i < len(text); i++ {
		c := text[i]
		switch {
		case c == text[0]:
			return b.String(), text[i+1:], true
		case c == '\\' && i+1 < len(text):
			i++
			c = text[i]
			if n := strings.IndexByte("abfnrtv", c); n >= 0 {
				c = "\a\b\f\n\r\t\v"[n]
			}
		}
		b.WriteByte(c)
	}
	return "", "", false
}
