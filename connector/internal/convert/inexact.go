package convert

import (
	"bytes"
	"errors"
	"math"
)

// Test reports something of the text of a value that is not NULL.
type Test func(s *Scratch, text []byte) bool

func always(*Scratch, []byte) bool { return true }

// loses returns a test that converts the value to see if that reports a loss.
func loses(convert Func) Test {
	return func(s *Scratch, text []byte) bool {
		_, err := convert(s, text)
		_, lost := errors.AsType[*LossError](err)
		return lost
	}
}

// inexactIf sets Inexact, for a type whose different values still have different datums.
func (c *Converter) inexactIf(test Test) *Converter {
	c.Inexact = test
	return c
}

// mergesIf sets Inexact, for a type whose inexact values have the datums of other values.
func (c *Converter) mergesIf(test Test) *Converter {
	c.Inexact, c.Merges = test, true
	return c
}

// isNotFinite reports whether a numeric is NaN or an infinity.
func isNotFinite(_ *Scratch, text []byte) bool { return len(text) > 0 && text[len(text)-1] > '9' }

// losesZeros reports whether a numeric is not finite, or has a zero at the end of its fraction.
func losesZeros(s *Scratch, text []byte) bool {
	return isNotFinite(s, text) || bytes.HasSuffix(text, []byte("0")) && bytes.IndexByte(text, '.') >= 0
}

// losesBits reports whether a bit string is empty or has leading zeros, which a number does not keep.
func losesBits(_ *Scratch, text []byte) bool {
	return len(text) == 0 || len(text) > 1 && text[0] == '0'
}

func isEmpty(_ *Scratch, text []byte) bool { return len(text) == 0 }

// hasOffset reports whether a time with a zone is not in UTC.
func hasOffset(_ *Scratch, text []byte) bool { return !bytes.HasSuffix(text, []byte("+00")) }

// isClosedRing reports whether a polygon ends on its first point, and so has the ring of a shorter polygon.
func isClosedRing(s *Scratch, text []byte) bool {
	xy, err := s.coordinates(text, 64)
	n := len(xy)
	return err == nil && n >= 4 && xy[0] == xy[n-2] && xy[1] == xy[n-1]
}

// losesParts reports whether an interval is anything but days and less than a day of time, both with one sign.
// A count of microseconds is read back as just those two parts.
func losesParts(_ *Scratch, text []byte) bool {
	v, err := parsePeriod(text)
	if err != nil || v.infinite != 0 {
		return false
	}
	if v.years != 0 || v.months != 0 || max(v.hours, -v.hours) >= 24 || max(v.days, -v.days) >= math.MaxInt64/day {
		return true
	}
	clock := v.hours*hour + v.minutes*minute + v.micros
	return clock < 0 && v.days > 0 || clock > 0 && v.days < 0
}

// beyondYear9999 spares a test the timestamps whose year has four digits.
func beyondYear9999(test Test) Test {
	return func(s *Scratch, text []byte) bool { return len(text) > 4 && text[4] != '-' && test(s, text) }
}

// inexactArray reports whether an array has bounds, several dimensions, or an element that passes item, if that is set.
func inexactArray(item Test, delimiter byte) Test {
	inexact := errors.New("an element is inexact")
	elements := arrayReader{delimiter: delimiter, nullable: true, item: func(s *Scratch, text []byte) (datum, error) {
		if item(s, text) {
			return null, inexact
		}
		return null, nil
	}}
	return func(s *Scratch, text []byte) bool {
		if len(text) < 2 || text[0] == '[' || text[1] == '{' {
			return true
		}
		if item == nil {
			return false
		}
		_, err := elements.convert(s, text)
		return err != nil
	}
}
