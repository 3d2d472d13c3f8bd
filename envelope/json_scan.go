package envelope

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// maxJSONNesting is far beyond any envelope: a json column is a string in it, however deep its content.
const maxJSONNesting = 100

// scanner finds the values in JSON text without decoding or allocating. Its first error sticks, and ends all loops.
type scanner struct {
	json []byte
	at   int
	err  error
}

func (s *scanner) fail(wanted string) {
	if s.err == nil {
		s.err = fmt.Errorf("not valid JSON: expected %s at byte %d", wanted, s.at)
	}
	s.at = len(s.json)
}

// peek returns the next byte that is not white space, or zero at the end.
func (s *scanner) peek() byte {
	for ; s.at < len(s.json); s.at++ {
		if c := s.json[s.at]; c > ' ' || c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
	}
	return 0
}

func (s *scanner) take(c byte) bool {
	if (s.at < len(s.json) && s.json[s.at] == c) || s.peek() == c {
		s.at++
		return true
	}
	return false
}

func (s *scanner) expect(c byte) {
	if !s.take(c) {
		s.fail(string(rune(c)))
	}
}

// takeText steps over text if that comes next.
func (s *scanner) takeText(text string) bool {
	if rest := s.json[s.at:]; len(rest) >= len(text) && string(rest[:len(text)]) == text {
		s.at += len(text)
		return true
	}
	return false
}

func (s *scanner) takeBytes(text []byte) bool {
	if bytes.HasPrefix(s.json[s.at:], text) {
		s.at += len(text)
		return true
	}
	return false
}

// null steps over a null, if one comes next.
func (s *scanner) null() bool { return s.peek() == 'n' && s.takeText("null") }

// open enters an object or array, and reports whether anything is in it. With next it makes a loop:
//
//	for more := s.open('{', '}'); more; more = s.next('}')
func (s *scanner) open(opening, closing byte) bool {
	s.expect(opening)
	return s.err == nil && !s.take(closing)
}

func (s *scanner) next(closing byte) bool {
	if s.take(',') {
		return true
	}
	s.expect(closing)
	return false
}

// name reads a member's name and the colon after it. The name is still escaped.
func (s *scanner) name() []byte {
	name := s.content()
	s.expect(':')
	return name
}

// content reads a string, and returns what is between its quotes.
func (s *scanner) content() []byte {
	s.expect('"')
	start := s.at
	for {
		n := bytes.IndexByte(s.json[s.at:], '"')
		if n < 0 {
			s.fail("the end of a string")
			return nil
		}
		quote := s.at + n
		s.at = quote + 1
		escapes := quote
		for escapes > start && s.json[escapes-1] == '\\' {
			escapes--
		}
		if (quote-escapes)%2 == 0 {
			return s.json[start:quote]
		}
	}
}

// value reads any value, and returns its text.
func (s *scanner) value() []byte {
	s.peek()
	start := s.at
	s.skip(0)
	return s.json[start:s.at]
}

func (s *scanner) skip(depth int) {
	switch c := s.peek(); {
	case c == '"':
		s.content()
	case c == '-' || isDigit(c):
		json, at := s.json, s.at+1
		for at < len(json) && inNumber[json[at]] {
			at++
		}
		s.at = at
	case depth > maxJSONNesting:
		s.fail(fmt.Sprintf("at most %d levels of nesting", maxJSONNesting))
	case c == '{':
		for more := s.open('{', '}'); more; more = s.next('}') {
			s.name()
			s.skip(depth + 1)
		}
	case c == '[':
		for more := s.open('[', ']'); more; more = s.next(']') {
			s.skip(depth + 1)
		}
	case !s.takeText("null") && !s.takeText("true") && !s.takeText("false"):
		s.fail("a value")
	}
}

// integer reads a whole number, or a null as zero.
func (s *scanner) integer() int64 {
	start := s.at
	if n := s.digits(); s.at > start && n <= math.MaxInt64 && s.at < len(s.json) && !inNumber[s.json[s.at]] {
		return int64(n)
	}
	if s.at = start; s.null() {
		return 0
	}
	n, err := parseInteger(s.value())
	if err != nil {
		s.fail("a whole number")
	}
	return n
}

// digits reads as many digits as cannot overflow.
func (s *scanner) digits() (n uint64) {
	for _, c := range s.json[s.at:min(len(s.json), s.at+19)] {
		if !isDigit(c) {
			break
		}
		n = n*10 + uint64(c-'0')
		s.at++
	}
	return n
}

// end returns the first error, or one for text after the last value.
func (s *scanner) end() error {
	if s.peek(); s.at < len(s.json) {
		s.fail("nothing more")
	}
	return s.err
}

func isDigit(c byte) bool { return c-'0' <= 9 }

var inNumber = func() (is [256]bool) {
	for _, c := range "0123456789.Ee-+" {
		is[c] = true
	}
	return is
}()

func isNull(json []byte) bool { return string(json) == "null" }

func parseInteger(json []byte) (int64, error) {
	const safeDigits = 18
	if len(json) > 0 && len(json) <= safeDigits {
		n, digits := int64(0), true
		for _, c := range json {
			n, digits = n*10+int64(c-'0'), digits && isDigit(c)
		}
		if digits {
			return n, nil
		}
	}
	n, err := strconv.ParseInt(string(json), 10, 64)
	if err != nil {
		return 0, mismatch("a whole number", json)
	}
	return n, nil
}

// mismatch does not quote the value, which may be anybody's secret.
func mismatch(wanted string, json []byte) error {
	found := "a number"
	switch s := (scanner{json: json}); s.peek() {
	case 0:
		found = "nothing"
	case '"':
		found = "a string"
	case '{':
		found = "an object"
	case '[':
		found = "an array"
	case 't', 'f':
		found = "a boolean"
	case 'n':
		found = "null"
	}
	return fmt.Errorf("expected %s, and found %s that is not one", wanted, found)
}

// stringContent returns what is between the quotes of a JSON string.
func stringContent(json []byte) ([]byte, error) {
	if len(json) < 2 || json[0] != '"' {
		return nil, mismatch("a string", json)
	}
	return json[1 : len(json)-1], nil
}

var errEscape = errors.New("not valid JSON: a string has a bad escape")

// appendUnescaped appends the text that the content of a JSON string stands for.
func appendUnescaped(dst, content []byte) ([]byte, error) { return unescape(dst, content, false) }

// unescape with rawBytes also gives back the bytes that are not UTF-8, as [AppendExactText] has escaped them.
func unescape(dst, content []byte, rawBytes bool) ([]byte, error) {
	for {
		i := bytes.IndexByte(content, '\\')
		if i < 0 {
			return append(dst, content...), nil
		}
		dst, content = append(dst, content[:i]...), content[i:]
		if len(content) < 2 {
			return dst, errEscape
		}
		if k := strings.IndexByte(`"\/nrtbf`, content[1]); k >= 0 {
			dst, content = append(dst, "\"\\/\n\r\t\b\f"[k]), content[2:]
			continue
		}
		r := unicodeEscape(content)
		if r < 0 {
			return dst, errEscape
		}
		content = content[len(`\u0000`):]
		if pair := utf16.DecodeRune(r, unicodeEscape(content)); pair != utf8.RuneError {
			r, content = pair, content[len(`\u0000`):]
		}
		if rawBytes && r >= rawByteBase+utf8.RuneSelf && r <= rawByteBase+0xff {
			dst = append(dst, byte(r))
			continue
		}
		dst = utf8.AppendRune(dst, r)
	}
}

// unicodeEscape returns the code unit with which text begins, or -1.
func unicodeEscape(text []byte) rune {
	if len(text) < len(`\u0000`) || text[0] != '\\' || text[1] != 'u' {
		return -1
	}
	unit, err := strconv.ParseUint(string(text[2:6]), 16, 16)
	if err != nil {
		return -1
	}
	return rune(unit)
}

// members returns the values of the named members of an object. One that is missing or null is nil.
func members(json []byte, names ...string) ([][]byte, error) {
	values := make([][]byte, len(names))
	s := scanner{json: json}
	if s.peek() != '{' {
		return values, mismatch("an object", json)
	}
	for more := s.open('{', '}'); more; more = s.next('}') {
		name, value := s.name(), s.value()
		for i := range names {
			if names[i] == string(name) && !isNull(value) {
				values[i] = value
			}
		}
	}
	return values, s.end()
}

// items calls each with the elements of an array.
func items(json []byte, each func(i int, item []byte) error) error {
	s := scanner{json: json}
	if s.peek() != '[' {
		return mismatch("an array", json)
	}
	for i, more := 0, s.open('[', ']'); more; i, more = i+1, s.next(']') {
		if item := s.value(); s.err == nil {
			if err := each(i, item); err != nil {
				return err
			}
		}
	}
	return s.end()
}

// entries calls each with the entries of a map, which is an object or an array of pairs.
func entries(json []byte, each func(i int, key, value []byte) error) error {
	s := scanner{json: json}
	if s.peek() == '[' {
		return items(json, func(i int, pair []byte) error {
			s := scanner{json: pair}
			s.expect('[')
			key := s.value()
			s.expect(',')
			value := s.value()
			if s.expect(']'); s.err != nil {
				return s.err
			}
			return each(i, key, value)
		})
	}
	for i, more := 0, s.open('{', '}'); more; i, more = i+1, s.next('}') {
		key := s.value()
		s.expect(':')
		if value := s.value(); s.err == nil {
			if err := each(i, key, value); err != nil {
				return err
			}
		}
	}
	return s.end()
}
