package config

import (
	"errors"
	"strconv"
	"strings"
	"unicode/utf16"
)

const blanks = " \t\f"

// parseProperties reads the format of java.util.Properties. No library for it keeps line numbers.
func parseProperties(file, text string, r *report) []*entry {
	var entries []*entry
	lines := strings.Split(text, "\n")
	for i := 0; i < len(lines); i++ {
		at := Place{file, i + 1}
		line := strings.TrimLeft(lines[i], blanks)
		if line == "" || line[0] == '#' || line[0] == '!' {
			continue
		}
		var whole strings.Builder
		for isContinued(line) {
			whole.WriteString(line[:len(line)-1])
			if line, i = "", i+1; i < len(lines) {
				line = strings.TrimLeft(lines[i], blanks)
			}
		}
		whole.WriteString(line)

		key, value, err := splitProperty(whole.String())
		switch {
		case err != nil:
			r.fail(at, "", "%v", err)
		case len(entries) == maxProperties:
			r.fail(at, "", "there are more than %d properties", maxProperties)
			return nil
		default:
			entries = append(entries, &entry{key: key, value: value, at: at})
		}
	}
	return entries
}

// isContinued reports whether a line ends in a backslash that is not itself escaped.
func isContinued(line string) bool {
	return (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1
}

// splitProperty never quotes the line in its error, since a stray line is often the rest of a secret.
func splitProperty(line string) (key, value string, err error) {
	end := 0
	for ; end < len(line) && !strings.ContainsRune("=:"+blanks, rune(line[end])); end++ {
		if line[end] == '\\' {
			end++
		}
	}
	if end >= len(line) || end == 0 {
		return "", "", errors.New(`this line is not of the form key=value; if it belongs to the line above, end that with \`)
	}
	value = strings.TrimLeft(line[end:], blanks)
	if value != "" && (value[0] == '=' || value[0] == ':') {
		value = strings.TrimLeft(value[1:], blanks)
	}
	if key, err = unescape(line[:end]); err != nil {
		return "", "", err
	}
	value, err = unescape(value)
	return key, value, err
}

func unescape(s string) (string, error) {
	if !strings.Contains(s, `\`) {
		return s, nil
	}
	var out []uint16 // An escape is one UTF-16 unit, so two may make a character.
	in := []rune(s)
	for i := 0; i < len(in); i++ {
		c := in[i]
		if c == '\\' && i+1 < len(in) {
			i++
			if c = in[i]; c == 'u' {
				unit, err := strconv.ParseUint(string(in[i+1:min(i+5, len(in))]), 16, 16)
				if err != nil || i+5 > len(in) {
					return "", errors.New(`\u must be followed by four hexadecimal digits; a backslash itself is written \\`)
				}
				out, i = append(out, uint16(unit)), i+4
				continue
			}
			if n := strings.IndexRune("tnrf", c); n >= 0 {
				c = rune("\t\n\r\f"[n])
			}
		}
		out = utf16.AppendRune(out, c)
	}
	return string(utf16.Decode(out)), nil
}
