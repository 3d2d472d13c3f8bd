package convert

import (
	"math"
	"strconv"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

var (
	errLongInterval     = &LossError{"an interval of more than 292,000 years is sent as an infinite one", "interval.handling.mode=string keeps it"}
	errInfiniteInterval = &LossError{"a structured duration cannot be infinite", "any other time.precision.mode keeps it"}
	errManyHours        = &LossError{"a structured duration cannot have 2^31 hours", "another time.precision.mode, with interval.handling.mode=string, keeps it"}
)

// period is an interval. Each part has its own sign.
type period struct {
	infinite                                    int64
	years, months, days, hours, minutes, micros int64
}

// parsePeriod reads the ISO 8601 form, P1Y-2M3DT4H5M6.78S.
func parsePeriod(text []byte) (period, error) {
	p := scanner{rest: text}
	v := period{infinite: p.infinity()}
	if v.infinite != 0 {
		return v, p.end()
	}
	p.expect('P')
	for clock := false; len(p.rest) > 0 && !p.bad; {
		clock = p.skip('T') || clock
		sign := int64(1)
		if p.skip('-') {
			sign = -1
		}
		n, fraction := sign*p.number(math.MaxUint32), sign*p.fraction()
		switch {
		case clock && p.skip('S'):
			v.micros = n*second + fraction
		case clock && p.skip('H'):
			v.hours = n
		case clock && p.skip('M'):
			v.minutes = n
		case p.skip('Y'):
			v.years = n
		case p.skip('M'):
			v.months = n
		default:
			p.expect('D')
			v.days = n
		}
	}
	return v, p.end()
}

func interval(digits int, v *config.Values) *Converter {
	from := func(convert func(*Scratch, period) (datum, error)) Func {
		return func(s *Scratch, text []byte) (datum, error) {
			v, err := parsePeriod(text)
			if err != nil {
				return null, err
			}
			return convert(s, v)
		}
	}
	switch {
	case v.Time == config.TimeStructured:
		toStruct := from(func(s *Scratch, v period) (datum, error) { return v.structured(s, digits) })
		c := structure("time.StructuredDuration", "", toStruct,
			optional("years", envelope.Int32), optional("months", envelope.Int32), optional("days", envelope.Int32),
			optional("hours", envelope.Int32), optional("minutes", envelope.Int32), optional("seconds", envelope.Int64),
			optional("nanos", envelope.Int32), optional("precision", envelope.Int32)).withZero("PT0S")
		return c.mergesIf(loses(c.Convert))
	case v.IntervalAsString:
		return logical(envelope.String, "time.Interval", from(toIntervalString)).withDefaults("PT0S")
	}
	c := logical(envelope.Int64, "time.MicroDuration", from(toMicroDuration))
	return c.withDefaults("PT0S").mergesIf(losesParts)
}

// toMicroDuration counts a month as 30.4375 days.
func toMicroDuration(_ *Scratch, v period) (datum, error) {
	if v.infinite != 0 {
		return integer(bySign[int64](v.infinite, math.MaxInt64, math.MinInt64)), nil
	}
	const minutesInMonth = 30.4375 * 24 * 60
	minutes := (v.years*12+v.months)*minutesInMonth + (v.days*24+v.hours)*60 + v.minutes
	if n, ok := multiplyAdd(minutes, minute, v.micros); ok {
		return integer(n), nil
	}
	return integer(bySign[int64](minutes, math.MaxInt64, math.MinInt64)), errLongInterval
}

func toIntervalString(s *Scratch, v period) (datum, error) {
	if v.infinite != 0 {
		return s.text(bySign(v.infinite, "infinity", "-infinity")), nil
	}
	out := s.bytes
	for i, n := range [...]int64{v.years, v.months, v.days, v.hours, v.minutes} {
		out = strconv.AppendInt(append(out, [...]string{"P", "Y", "M", "DT", "H"}[i]...), n, 10)
	}
	out = append(out, 'M')
	if v.micros < 0 {
		out, v.micros = append(out, '-'), -v.micros
	}
	out = appendFraction(strconv.AppendInt(out, v.micros/second, 10), v.micros%second, shortest)
	return s.keep(append(out, 'S')), nil
}

func (v period) structured(s *Scratch, digits int) (datum, error) {
	switch {
	case v.infinite != 0:
		return null, errInfiniteInterval
	case v.hours != int64(int32(v.hours)):
		return null, errManyHours
	}
	return s.group(integer(v.years), integer(v.months), integer(v.days), integer(v.hours), integer(v.minutes),
		integer(v.micros/second), integer(v.micros%second*1000), integer(digits)), nil
}
