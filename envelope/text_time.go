package envelope

import (
	"bytes"
	"math"
	"strconv"
	"time"
)

const (
	secondsPerDay  = 86400
	nanosPerSecond = int64(time.Second)

	// Debezium's infinities, where they are not the ends of int64.
	dateInfinity        = 2146033979
	dateMinusInfinity   = -2147472691
	millisInfinity      = 9223372036825200000
	millisMinusInfinity = -9223372036832400000
)

// timeText returns the decoder for a logical type of time, or nil.
func timeText(name string) TextDecoder {
	switch name {
	case "time.Date", connectDate:
		return countText(appendDays)
	case "time.Time", connectTime:
		return clockText(1e3)
	case "time.MicroTime":
		return clockText(1e6)
	case "time.NanoTime":
		return clockText(1e9)
	case "time.Timestamp", connectTimestamp:
		return timestampText(1e3)
	case "time.MicroTimestamp":
		return timestampText(1e6)
	case "time.NanoTimestamp":
		return timestampText(1e9)
	case "time.MicroDuration":
		return countText(appendMicroseconds)
	case "time.IsoDate", "time.IsoTimestamp", "time.IsoTime":
		return isoText("")
	case "time.ZonedTimestamp", "time.ZonedTime":
		return isoText("+00")
	case "time.StructuredDate", "time.StructuredTime", "time.StructuredZonedTime",
		"time.StructuredTimestamp", "time.StructuredZonedTimestamp":
		return appendStructuredTime
	case "time.StructuredDuration":
		return appendStructuredDuration
	default:
		return nil
	}
}

func countText(format func(dst []byte, n int64) []byte) TextDecoder {
	return func(dst, json []byte) ([]byte, error) {
		n, err := parseInteger(json)
		if err != nil {
			return dst, err
		}
		return format(dst, n), nil
	}
}

func appendInfinity(dst []byte, positive bool) []byte {
	if positive {
		return append(dst, "infinity"...)
	}
	return append(dst, "-infinity"...)
}

func appendDays(dst []byte, days int64) []byte {
	if days >= dateInfinity || days <= dateMinusInfinity {
		return appendInfinity(dst, days > 0)
	}
	year, month, day := time.Unix(days*secondsPerDay, 0).UTC().Date()
	return appendEra(appendDate(dst, int64(year), int64(month), int64(day)), int64(year))
}

func clockText(perSecond int64) TextDecoder {
	return countText(func(dst []byte, n int64) []byte {
		return appendClock(dst, n/perSecond, n%perSecond*(nanosPerSecond/perSecond))
	})
}

func timestampText(perSecond int64) TextDecoder {
	return countText(func(dst []byte, n int64) []byte {
		if n == math.MaxInt64 || n == math.MinInt64 || perSecond == 1e3 && (n >= millisInfinity || n <= millisMinusInfinity) {
			return appendInfinity(dst, n > 0)
		}
		t := time.Unix(n/perSecond, n%perSecond*(nanosPerSecond/perSecond)).UTC()
		year, month, day := t.Date()
		hour, minute, second := t.Clock()
		dst = append(appendDate(dst, int64(year), int64(month), int64(day)), ' ')
		return appendEra(appendClock(dst, int64(hour*3600+minute*60+second), int64(t.Nanosecond())), int64(year))
	})
}

// appendMicroseconds appends an interval as days and time. Its months were turned into those at the source.
func appendMicroseconds(dst []byte, n int64) []byte {
	if n == math.MaxInt64 || n == math.MinInt64 {
		return appendInfinity(dst, n > 0)
	}
	const perDay = secondsPerDay * 1e6
	dst = append(strconv.AppendInt(dst, n/perDay, 10), " days "...)
	if n %= perDay; n < 0 {
		dst, n = append(dst, '-'), -n
	}
	return appendClock(dst, n/1e6, n%1e6*1e3)
}

// appendDate takes the year as ISO 8601 counts it, in which 0 is 1 BC. [appendEra] must follow.
func appendDate(dst []byte, year, month, day int64) []byte {
	if year <= 0 {
		year = 1 - year
	}
	return appendPadded(append(appendPadded(append(appendPadded(dst, year, 4), '-'), month, 2), '-'), day, 2)
}

func appendEra(dst []byte, year int64) []byte {
	if year <= 0 {
		return append(dst, " BC"...)
	}
	return dst
}

func appendClock(dst []byte, seconds, nanos int64) []byte {
	dst = appendPadded(append(appendPadded(dst, seconds/3600, 2), ':'), seconds/60%60, 2)
	dst = appendPadded(append(dst, ':'), seconds%60, 2)
	if nanos != 0 {
		dst = bytes.TrimRight(appendPadded(append(dst, '.'), nanos, 9), "0")
	}
	return dst
}

func appendPadded(dst []byte, n int64, width int) []byte {
	for limit := int64(10); width > 1; width, limit = width-1, limit*10 {
		if n < limit {
			dst = append(dst, '0')
		}
	}
	return strconv.AppendInt(dst, n, 10)
}

// isoText decodes ISO 8601, whose years before 1 and after 9999 PostgreSQL writes otherwise. utc replaces the Z.
func isoText(utc string) TextDecoder {
	return func(dst, json []byte) (_ []byte, err error) {
		text, err := stringContent(json)
		if err != nil {
			return dst, err
		}
		switch string(text) {
		case "infinity", "+292278994-08-16T23:00:00Z", "+5877611-06-21Z":
			return appendInfinity(dst, true), nil
		case "-infinity", "-292275055-05-16T23:00:00Z", "-5877611-06-22Z":
			return appendInfinity(dst, false), nil
		}
		year := int64(1)
		if len(text) > 4 && (text[0] == '+' || text[0] == '-' || string(text[:4]) == "0000") {
			end := 1 + max(0, bytes.IndexByte(text[1:], '-'))
			if year, err = strconv.ParseInt(string(text[:end]), 10, 32); err != nil {
				return dst, mismatch("an ISO 8601 date", json)
			}
			dst, text = appendPadded(dst, max(year, 1-year), 4), text[end:]
		}
		text, zulu := bytes.CutSuffix(text, []byte("Z"))
		if date, clock, both := bytes.Cut(text, []byte("T")); both {
			dst, text = append(append(dst, date...), ' '), clock
		}
		if dst = append(dst, text...); zulu {
			dst = append(dst, utc...)
		}
		return appendEra(dst, year), nil
	}
}

// integers returns the named members of an object, with zero for one that is missing.
func integers(json []byte, names ...string) (numbers []int64, present []bool, err error) {
	values, err := members(json, names...)
	numbers, present = make([]int64, len(names)), make([]bool, len(names))
	for i, value := range values {
		if present[i] = value != nil; present[i] && err == nil {
			numbers[i], err = parseInteger(value)
		}
	}
	return numbers, present, err
}

func appendStructuredTime(dst, json []byte) ([]byte, error) {
	if special, err := members(json, "specialValue"); err != nil {
		return dst, err
	} else if special[0] != nil {
		return appendInfinity(dst, !bytes.Contains(special[0], []byte("NEGATIVE"))), nil
	}
	const year, month, day, hour, minute, second, nanos, offset = 0, 1, 2, 3, 4, 5, 6, 7
	n, has, err := integers(json, "year", "month", "day", "hour", "minute", "second", "nanos", "offsetSeconds")
	if has[year] {
		dst = appendDate(dst, n[year], n[month], n[day])
	}
	if has[year] && has[hour] {
		dst = append(dst, ' ')
	}
	if has[hour] {
		dst = appendClock(dst, n[hour]*3600+n[minute]*60+n[second], n[nanos])
	}
	switch {
	case n[offset] < 0:
		dst = appendClock(append(dst, '-'), -n[offset], 0)
	case n[offset] > 0:
		dst = appendClock(append(dst, '+'), n[offset], 0)
	case has[offset]:
		dst = append(dst, "+00"...)
	}
	if has[year] {
		dst = appendEra(dst, n[year])
	}
	return dst, err
}

func appendStructuredDuration(dst, json []byte) ([]byte, error) {
	units := []string{"years", "months", "days", "hours", "minutes", "seconds", "nanos"}
	n, _, err := integers(json, units...)
	last := len(units) - 1
	// Each part has its sign written out: under IntervalStyle=sql_standard, the first would stand for all.
	for i, unit := range units {
		if i == last {
			n[i], unit = n[i]/1e3, "microseconds"
		}
		if n[i] >= 0 {
			dst = append(dst, '+')
		}
		dst = append(append(append(strconv.AppendInt(dst, n[i], 10), ' '), unit...), ' ')
	}
	return dst[:len(dst)-1], err
}
