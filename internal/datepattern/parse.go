package datepattern

import (
	"bytes"
	"errors"
	"math"
	"strings"
	"time"
)

// The errors do not quote the text, which may be one that a mask is to hide.
var (
	errMismatch = errors.New("the text does not match the pattern")
	errWeeks    = errors.New("the letters Y, w, W and F count weeks, and cannot be read; the year is yyyy")
)

// reading is the text that is left, and what has been read of it.
type reading struct {
	rest []byte

	year, month, day, hour, minute, second, milli int
	offset                                        int // in minutes east of UTC
	beforeChrist, afternoon, fullHour             bool
}

// Parse returns the instant that text begins with, in milliseconds since 1970. It is as lenient as Java: 32 January is
// 1 February, and text after the end of the pattern is passed over. But more than three digits under S are a fraction
// of a second, where Java reads .500000 as 500 seconds.
func (p *Pattern) Parse(text []byte) (int64, error) {
	r := reading{rest: text, year: 1970, month: 1, day: 1}
	for i, part := range p.parts {
		var ok bool
		switch {
		case strings.IndexByte("YwWF", part.letter) >= 0:
			return 0, errWeeks
		case part.letter == 0:
			r.rest, ok = bytes.CutPrefix(r.rest, []byte(part.text))
		case part.numeric():
			// Only the count of its letters tells where a number ends if another follows at once.
			ok = r.number(part, pick(i+1 < len(p.parts) && p.parts[i+1].numeric(), part.count, math.MaxInt))
		default:
			ok = r.word(part.letter)
		}
		if !ok {
			return 0, errMismatch
		}
	}
	if r.beforeChrist {
		r.year = 1 - r.year
	}
	if r.afternoon && !r.fullHour {
		r.hour += 12
	}
	return time.Date(r.year, time.Month(r.month), r.day, r.hour, r.minute-r.offset, r.second, 0, time.UTC).UnixMilli() + int64(r.milli), nil
}

// digits reads at most limit digits, of which nine may be significant, and returns how many there were.
func (r *reading) digits(limit int) (number, count int) {
	for ; count < min(limit, len(r.rest)) && '0' <= r.rest[count] && r.rest[count] <= '9'; count++ {
		if number >= 1e8 {
			return 0, 0
		}
		number = 10*number + int(r.rest[count]-'0')
	}
	r.rest = r.rest[count:]
	return number, count
}

func (r *reading) number(p part, limit int) bool {
	r.rest = bytes.TrimLeft(r.rest, " \t")
	negative := r.skip("-")
	n, count := r.digits(limit)
	if negative {
		n = -n
	}
	switch p.letter {
	case 'y':
		if r.year = n; p.count <= 2 && count == 2 && !negative {
			first := time.Now().Year() - 80 // of the hundred years that two digits can mean
			r.year = first + (n-first%100+100)%100
		}
	case 'M', 'L':
		r.month = n
	case 'd':
		r.day = n
	case 'D':
		r.month, r.day = 1, n
	case 'H', 'k':
		r.hour, r.fullHour = pick(p.letter == 'k' && n == 24, 0, n), true
	case 'K', 'h':
		r.hour = pick(p.letter == 'h' && n == 12, 0, n)
	case 'm':
		r.minute = n
	case 's':
		r.second = n
	case 'S':
		for r.milli = n; count > 3; count-- {
			r.milli /= 10
		}
	}
	return count > 0
}

func (r *reading) word(letter byte) bool {
	r.rest = bytes.TrimLeft(r.rest, " \t")
	switch letter {
	case 'G':
		r.beforeChrist = r.skip("BC")
		return r.beforeChrist || r.skip("AD")
	case 'a':
		r.afternoon = r.skip("PM")
		return r.afternoon || r.skip("AM")
	case 'M', 'L':
		for r.month = 1; r.month <= 12; r.month++ {
			if r.name(time.Month(r.month).String()) {
				return true
			}
		}
	case 'E':
		for day := range time.Saturday + 1 {
			if r.name(day.String()) {
				return true
			}
		}
	default:
		return r.zone(letter)
	}
	return false
}

// zone reads an offset, or a name of UTC.
func (r *reading) zone(letter byte) bool {
	named := letter != 'X' && (r.skip("UTC") || r.skip("GMT") || r.skip("Coordinated Universal Time"))
	west := r.skip("-")
	if !west && !r.skip("+") {
		return named || r.skip("Z")
	}
	hours, count := r.digits(2)
	r.skip(":")
	minutes, _ := r.digits(2)
	r.offset = pick(west, -1, 1) * (60*hours + minutes)
	return count > 0 && hours < 24 && minutes < 60
}

// name reads a name in full, or its first three letters.
func (r *reading) name(full string) bool { return r.skip(full) || r.skip(full[:3]) }

// skip reads text in any letter case, if it comes next.
func (r *reading) skip(text string) bool {
	found := len(r.rest) >= len(text) && bytes.EqualFold(r.rest[:len(text)], []byte(text))
	if found {
		r.rest = r.rest[len(text):]
	}
	return found
}
