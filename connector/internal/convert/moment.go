package convert

import (
	"bytes"
	"strconv"
	"time"
)

// Lengths in microseconds.
const (
	second = 1_000_000
	minute = 60 * second
	hour   = 60 * minute
	day    = 24 * hour
)

// moment is a date, a time of day or both, as PostgreSQL prints it. The calendar is proleptic Gregorian.
type moment struct {
	infinite         int64 // -1, 0 or +1
	year, month, day int64 // year 0 is 1 BC
	clock            int64 // microseconds since midnight; a whole day for 24:00:00
	offset           int64 // seconds east of Greenwich
}

// parts says what a type's values consist of.
type parts uint8

const (
	hasDate parts = 1 << iota
	hasClock
	hasZone
)

func parseMoment(text []byte, has parts) (moment, error) {
	var m moment
	p := scanner{rest: text}
	if has&hasDate != 0 {
		if m.infinite = p.infinity(); m.infinite != 0 {
			return m, p.end()
		}
		m.year = p.number(5874897)
		p.expect('-')
		m.month = p.number(12)
		p.expect('-')
		m.day = p.number(31)
		if has&hasClock != 0 {
			p.expect(' ')
		}
	}
	if has&hasClock != 0 {
		m.clock = p.number(24) * hour
		p.expect(':')
		m.clock += p.number(59) * minute
		p.expect(':')
		m.clock += p.number(59) * second
		m.clock += p.fraction()
	}
	if has&hasZone != 0 {
		m.offset = p.zone()
	}
	if has&hasDate != 0 && p.skipWord(" BC") {
		m.year = 1 - m.year
	}
	return m, p.end()
}

func (p *scanner) infinity() int64 {
	switch {
	case p.skipWord("infinity"):
		return 1
	case p.skipWord("-infinity"):
		return -1
	}
	return 0
}

func (p *scanner) zone() int64 {
	sign := int64(-1)
	if !p.skip('-') {
		sign = 1
		p.expect('+')
	}
	offset := p.number(23) * 3600
	if p.skip(':') {
		offset += p.number(59) * 60
	}
	if p.skip(':') {
		offset += p.number(59)
	}
	return sign * offset
}

// days returns the days since 1970-01-01.
func (m moment) days() int64 {
	return time.Date(int(m.year), time.Month(m.month), int(m.day), 0, 0, 0, 0, time.UTC).Unix() / 86400
}

// appendDate prints the date as Java's ISO_LOCAL_DATE does: a sign outside the years 0 to 9999.
func (m moment) appendDate(dst []byte) []byte {
	year := m.year
	if year < 0 {
		dst, year = append(dst, '-'), -year
	} else if year > 9999 {
		dst = append(dst, '+')
	}
	if year > 9999 {
		dst = strconv.AppendInt(dst, year, 10)
	} else {
		dst = appendPair(appendPair(dst, year/100), year%100)
	}
	return appendPair(append(appendPair(append(dst, '-'), m.month), '-'), m.day)
}

// shortest asks for as many digits of a fraction as it needs.
const shortest = -1

func appendClock(dst []byte, clock int64, digits int) []byte {
	dst = append(appendPair(dst, clock/hour), ':')
	dst = append(appendPair(dst, clock/minute%60), ':')
	return appendFraction(appendPair(dst, clock/second%60), clock%second, digits)
}

func appendFraction(dst []byte, micros int64, digits int) []byte {
	if digits == 0 || digits == shortest && micros == 0 {
		return dst
	}
	dst = appendPair(appendPair(appendPair(append(dst, '.'), micros/10000), micros/100%100), micros%100)
	if digits == shortest {
		return bytes.TrimRight(dst, "0")
	}
	return dst[:len(dst)-6+digits]
}

func appendPair(dst []byte, n int64) []byte { return append(dst, byte('0'+n/10), byte('0'+n%10)) }
