// Package datepattern reads and writes instants by a pattern of Java's SimpleDateFormat, in UTC and in US English.
// Unlike Java's, its calendar is Gregorian before 1582 too, as PostgreSQL's is.
package datepattern

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

const (
	letters   = "GyYMLwWDdFEuaHkKhmsSzZX"
	maxLength = 1000
)

// Pattern is a compiled pattern. It may be used by many goroutines.
type Pattern struct {
	source string
	parts  []part
}

// part is a run of one letter, or else literal text.
type part struct {
	letter byte
	count  int
	text   string
}

// Compile reads a pattern such as yyyy-MM-dd'T'HH:mm:ss.SSSXXX.
func Compile(source string) (*Pattern, error) {
	if len(source) > maxLength {
		return nil, fmt.Errorf("it has more than %d characters", maxLength)
	}
	p := &Pattern{source: source}
	quoted := false
	for rest := source; rest != ""; {
		c, length := rest[0], 1
		switch {
		case strings.HasPrefix(rest, "''"):
			p.parts, length = append(p.parts, part{text: "'"}), 2
		case c == '\'':
			quoted = !quoted
		case quoted || c|0x20 < 'a' || c|0x20 > 'z':
			p.parts = append(p.parts, part{text: rest[:1]})
		case strings.IndexByte(letters, c) < 0:
			return nil, fmt.Errorf("the letter %c has no meaning; as text it is written '%[1]c'", c)
		default:
			if length = len(rest) - len(strings.TrimLeft(rest, rest[:1])); c == 'X' && length > 3 {
				return nil, errors.New("a time zone has at most three letters X")
			}
			p.parts = append(p.parts, part{letter: c, count: length})
		}
		rest = rest[length:]
	}
	if quoted {
		return nil, errors.New("a quote is not closed")
	}
	return p, nil
}

// String returns the pattern as it was written.
func (p *Pattern) String() string { return p.source }

// numeric reports whether the part stands for digits.
func (p part) numeric() bool {
	return p.letter != 0 && strings.IndexByte("GEazZX", p.letter) < 0 && (p.count < 3 || p.letter != 'M' && p.letter != 'L')
}

// Append appends the text of an instant, which is in milliseconds since 1970.
func (p *Pattern) Append(dst []byte, millis int64) []byte {
	t := time.UnixMilli(millis).UTC()
	for _, part := range p.parts {
		if !part.numeric() {
			dst = append(dst, part.word(t)...)
			continue
		}
		var room [20]byte
		digits := strconv.AppendInt(room[:0], int64(part.number(t)), 10)
		for range part.count - len(digits) {
			dst = append(dst, '0')
		}
		dst = append(dst, digits...)
	}
	return dst
}

func (p part) word(t time.Time) string {
	switch p.letter {
	case 'G':
		return pick(t.Year() > 0, "AD", "BC")
	case 'M', 'L':
		return pick(p.count > 3, t.Month().String(), t.Month().String()[:3])
	case 'E':
		return pick(p.count > 3, t.Weekday().String(), t.Weekday().String()[:3])
	case 'a':
		return pick(t.Hour() < 12, "AM", "PM")
	case 'z':
		return pick(p.count > 3, "Coordinated Universal Time", "UTC")
	case 'Z':
		return "+0000"
	case 'X':
		return "Z"
	default:
		return p.text
	}
}

func (p part) number(t time.Time) int {
	// A week runs from Sunday to Saturday, and belongs to the year in which it ends.
	saturday := func() time.Time { return t.AddDate(0, 0, int(time.Saturday-t.Weekday())) }
	switch p.letter {
	case 'y', 'Y':
		year := t.Year()
		if p.letter == 'Y' {
			year = saturday().Year()
		}
		year = pick(year > 0, year, 1-year)
		return pick(p.count == 2, year%100, year)
	case 'M', 'L':
		return int(t.Month())
	case 'w':
		return (saturday().YearDay() + 6) / 7
	case 'W':
		return (t.Day() + int(time.Saturday-t.Weekday()) + 6) / 7
	case 'D':
		return t.YearDay()
	case 'd':
		return t.Day()
	case 'F':
		return (t.Day() + 6) / 7
	case 'u':
		return (int(t.Weekday())+6)%7 + 1
	case 'H':
		return t.Hour()
	case 'k':
		return (t.Hour()+23)%24 + 1
	case 'K':
		return t.Hour() % 12
	case 'h':
		return (t.Hour()+11)%12 + 1
	case 'm':
		return t.Minute()
	case 's':
		return t.Second()
	default:
		return t.Nanosecond() / int(time.Millisecond)
	}
}

func pick[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}
