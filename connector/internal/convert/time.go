package convert

import (
	"math"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

var errTimestamp = &LossError{"a timestamp is beyond what 64 bits of its unit can count", "time.precision.mode=isostring keeps it"}

// Debezium's stand-ins for infinity, by way of its JDBC driver.
const (
	lastDay, firstDay                 = 2146033979, -2147472691
	lastMillisecond, firstMillisecond = 9223372036825200000, -9223372036832400000
)

var temporalTypes = map[string]struct {
	has   parts
	epoch string
}{
	"date":        {hasDate, "1970-01-01"},
	"time":        {hasClock, "00:00:00"},
	"timetz":      {hasClock | hasZone, "00:00:00+00"},
	"timestamp":   {hasDate | hasClock, "1970-01-01 00:00:00"},
	"timestamptz": {hasDate | hasClock | hasZone, "1970-01-01 00:00:00+00"},
}

// fractionDigits is the precision of a temporal type.
func fractionDigits(t *catalog.Type) int { return int(min(uint16(t.Mod), 6)) }

func temporal(t *catalog.Type, v *config.Values) *Converter {
	kind, ok := temporalTypes[t.Name]
	digits := fractionDigits(t)
	switch {
	case t.Name == "interval":
		return interval(digits, v)
	case !ok:
		return nil
	case v.Time == config.TimeStructured:
		return structuredMoment(kind.has, digits).withZero(kind.epoch)
	case t.Name == "timetz":
		return logical(envelope.String, "time.ZonedTime", toZonedTime).withZero(kind.epoch).mergesIf(hasOffset)
	case t.Name == "timestamptz":
		return logical(envelope.String, "time.ZonedTimestamp", toZonedTimestamp(digits)).withDefaults(kind.epoch)
	case t.Name == "timestamp":
		return timestamp(digits, v.Time).withDefaults(kind.epoch)
	case t.Name == "time":
		return timeOfDay(digits, v.Time).withDefaults(kind.epoch)
	}
	return date(v.Time).withDefaults(kind.epoch)
}

// fromMoment makes a converter of a function of the parsed value.
func fromMoment(has parts, convert func(*Scratch, moment) (datum, error)) Func {
	return func(s *Scratch, text []byte) (datum, error) {
		m, err := parseMoment(text, has)
		if err != nil {
			return null, err
		}
		return convert(s, m)
	}
}

// bySign picks what stands for an infinity.
func bySign[V any](sign int64, positive, negative V) V {
	if sign > 0 {
		return positive
	}
	return negative
}

func date(mode config.TimeMode) *Converter {
	toDays := fromMoment(hasDate, func(_ *Scratch, m moment) (datum, error) {
		if m.infinite != 0 {
			return integer(bySign(m.infinite, lastDay, firstDay)), nil
		}
		return integer(m.days()), nil
	})
	switch mode {
	case config.TimeConnect:
		return connectLogical(envelope.Int32, "Date", toDays)
	case config.TimeISOString:
		return logical(envelope.String, "time.IsoDate", fromMoment(hasDate, func(s *Scratch, m moment) (datum, error) {
			if m.infinite != 0 {
				return s.text(bySign(m.infinite, "+5877611-06-21Z", "-5877611-06-22Z")), nil
			}
			return s.keep(append(m.appendDate(s.bytes), 'Z')), nil
		}))
	default:
		return logical(envelope.Int32, "time.Date", toDays)
	}
}

// The units of time, as how many make a millisecond.
const (
	inMillis = 1
	inMicros = 1000
	inNanos  = 1000_000
)

func timeOfDay(digits int, mode config.TimeMode) *Converter {
	count := func(unit int64) Func {
		return fromMoment(hasClock, func(_ *Scratch, m moment) (datum, error) { return integer(m.clock * unit / 1000), nil })
	}
	switch {
	case mode == config.TimeISOString:
		return logical(envelope.String, "time.IsoTime", fromMoment(hasClock, func(s *Scratch, m moment) (datum, error) {
			return s.keep(append(appendClock(s.bytes, m.clock, shortest), 'Z')), nil
		}))
	case mode == config.TimeConnect:
		c := connectLogical(envelope.Int32, "Time", count(inMillis))
		c.Rounds = digits > 3
		return c
	case mode == config.TimeNanoseconds:
		return logical(envelope.Int64, "time.NanoTime", count(inNanos))
	case mode == config.TimeAdaptive && digits <= 3:
		return logical(envelope.Int32, "time.Time", count(inMillis))
	}
	return logical(envelope.Int64, "time.MicroTime", count(inMicros))
}

func timestamp(digits int, mode config.TimeMode) *Converter {
	switch {
	case mode == config.TimeISOString:
		return logical(envelope.String, "time.IsoTimestamp", fromMoment(hasDate|hasClock, func(s *Scratch, m moment) (datum, error) {
			if m.infinite != 0 {
				return s.text(bySign(m.infinite, "+292278994-08-16T23:00:00Z", "-292275055-05-16T23:00:00Z")), nil
			}
			return m.instant(s, shortest), nil
		}))
	case mode == config.TimeConnect:
		c := connectLogical(envelope.Int64, "Timestamp", sinceEpoch(inMillis, lastMillisecond, firstMillisecond))
		c.Rounds = digits > 3
		return c
	case mode == config.TimeNanoseconds:
		c := logical(envelope.Int64, "time.NanoTimestamp", sinceEpoch(inNanos, math.MaxInt64, math.MinInt64))
		return c.inexactIf(loses(c.Convert))
	case mode != config.TimeMicroseconds && digits <= 3:
		return logical(envelope.Int64, "time.Timestamp", sinceEpoch(inMillis, lastMillisecond, firstMillisecond))
	}
	c := logical(envelope.Int64, "time.MicroTimestamp", sinceEpoch(inMicros, math.MaxInt64, math.MinInt64))
	c.KeyStandIn = wrappedMicroseconds
	return c.inexactIf(beyondYear9999(loses(c.Convert)))
}

// wrappedMicroseconds lets the count overflow, as Debezium does. The result lies before PostgreSQL's first timestamp.
var wrappedMicroseconds = fromMoment(hasDate|hasClock, func(_ *Scratch, m moment) (datum, error) {
	return integer(m.days()*day + m.clock), nil
})

func sinceEpoch(unit, last, first int64) Func {
	return fromMoment(hasDate|hasClock, func(_ *Scratch, m moment) (datum, error) {
		if m.infinite != 0 {
			return integer(bySign(m.infinite, last, first)), nil
		}
		n, ok := multiplyAdd(m.days(), day/1000*unit, m.clock*unit/1000)
		if !ok || n == last {
			return null, errTimestamp
		}
		return integer(n), nil
	})
}

// multiplyAdd returns a*b + c for a positive b, and whether that fits. The product alone need not.
func multiplyAdd(a, b, c int64) (int64, bool) {
	n := a*b + c // right modulo 2^64, so if it has wrapped it is nowhere near the estimate
	return n, math.Abs(float64(a)*float64(b)+float64(c)-float64(n)) < 1<<62
}

func (m moment) instant(s *Scratch, digits int) datum {
	return s.keep(append(appendClock(append(m.appendDate(s.bytes), 'T'), m.clock, digits), 'Z'))
}

func toZonedTimestamp(digits int) Func {
	return fromMoment(hasDate|hasClock|hasZone, func(s *Scratch, m moment) (datum, error) {
		switch {
		case m.infinite != 0:
			return s.text(bySign(m.infinite, "infinity", "-infinity")), nil
		case m.offset != 0:
			return null, errSyntax // the session's time zone is UTC
		}
		return m.instant(s, digits), nil
	})
}

var toZonedTime = fromMoment(hasClock|hasZone, func(s *Scratch, m moment) (datum, error) {
	if m.offset != 0 {
		m.clock = (m.clock - m.offset*second + day) % day
	}
	return s.keep(append(appendClock(s.bytes, m.clock, shortest), 'Z')), nil
})

// structuredMoment maps a type under time.precision.mode=structured.
func structuredMoment(has parts, digits int) *Converter {
	name := "time.Structured"
	if has&hasZone != 0 {
		name += "Zoned"
	}
	name += [...]string{hasDate: "Date", hasClock: "Time", hasDate | hasClock: "Timestamp"}[has&^hasZone]

	utc := datum{Bytes: []byte("Z")}
	var fields []envelope.Field
	var values []func(moment) datum
	add := func(needs parts, name string, t envelope.Type, value func(moment) datum) {
		if has&needs == needs {
			fields, values = append(fields, optional(name, t)), append(values, value)
		}
	}
	add(hasDate, "year", envelope.Int32, func(m moment) datum { return integer(m.year) })
	add(hasDate, "month", envelope.Int8, func(m moment) datum { return integer(m.month) })
	add(hasDate, "day", envelope.Int8, func(m moment) datum { return integer(m.day) })
	add(hasClock, "hour", envelope.Int8, func(m moment) datum { return integer(m.clock / hour) })
	add(hasClock, "minute", envelope.Int8, func(m moment) datum { return integer(m.clock / minute % 60) })
	add(hasClock, "second", envelope.Int8, func(m moment) datum { return integer(m.clock / second % 60) })
	add(hasClock, "nanos", envelope.Int32, func(m moment) datum { return integer(m.clock % second * 1000) })
	add(hasZone, "offsetSeconds", envelope.Int32, func(m moment) datum { return integer(m.offset) })
	add(hasDate|hasZone, "zoneId", envelope.String, func(moment) datum { return utc })
	finite := len(fields) // these are null for an infinity
	special := [...]datum{{Bytes: []byte("NEGATIVE_INFINITY")}, null, {Bytes: []byte("POSITIVE_INFINITY")}}
	add(hasDate, "specialValue", envelope.String, func(m moment) datum { return special[m.infinite+1] })
	add(hasClock, "precision", envelope.Int32, func(moment) datum { return integer(digits) })

	return structure(name, "", fromMoment(has, func(s *Scratch, m moment) (datum, error) {
		start := len(s.items)
		for i, value := range values {
			d := value(m)
			d.Null = d.Null || m.infinite != 0 && i < finite
			s.items = append(s.items, d)
		}
		return datum{Items: s.items[start:]}, nil
	}), fields...)
}
