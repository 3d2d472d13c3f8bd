// Package money moves values of PostgreSQL's type money between locales.
//
// A database stores money as a count of the smallest unit, and its lc_monetary says how many of the count's digits
// are a fraction. The same count is therefore ¥1,234 in one database and $12.34 in another. This package keeps the
// amount, which is 1234 in the first case, and never the count.
package money

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
)

// Locale is what a connection's lc_monetary means for money.
type Locale struct {
	// Digits is the number of digits after the decimal point.
	Digits int
	Point  byte
}

// C is the C locale.
var C = Locale{Digits: 2, Point: '.'}

// ReadLocale asks the server for the connection's locale.
func ReadLocale(ctx context.Context, conn *pgx.Conn) (Locale, error) {
	const sql = "SELECT pg_catalog.scale(1::money::numeric), 1::money::text"
	var (
		digits int
		sample string
	)
	if err := conn.QueryRow(ctx, sql).Scan(&digits, &sample); err != nil {
		return Locale{}, fmt.Errorf("reading lc_monetary: %w", err)
	}
	locale := Locale{Digits: digits, Point: '.'}
	if _, rest, _ := strings.Cut(sample, "1"); digits > 0 && rest != "" {
		locale.Point = rest[0]
	}
	return locale, nil
}

// ErrSyntax means that a text is not money, or not a value of the type that holds the money.
var ErrSyntax = errors.New("the value is not in the form that PostgreSQL prints for money")

// Func appends another text for one value of type money.
type Func func(dst, text []byte) ([]byte, error)

// AppendAmount appends the amount of money that the locale prints as text: 1234.50 for "1.234,50 €".
func (l Locale) AppendAmount(dst, text []byte) ([]byte, error) {
	var room [24]byte
	a, ok := parsePrinted(room[:0], text, l.Digits)
	if !ok {
		return dst, ErrSyntax
	}
	return a.append(dst, '.'), nil
}

// From returns a function that rewrites money of a database with the given number of fraction digits, so that
// this locale reads the same amount. The money may be a plain amount, or as that database prints it.
func (l Locale) From(digits int) Func { return l.moved(digits, 0) }

// FromCount is like [Locale.From] for money that was read in the C locale, whatever its database's own locale was.
// The amount is then unknown, so the function keeps the count.
func (l Locale) FromCount() Func { return l.moved(C.Digits, l.Digits-C.Digits) }

func (l Locale) moved(digits, shift int) Func {
	return func(dst, text []byte) ([]byte, error) {
		var room [48]byte
		a, ok := parsePlain(room[:0], text)
		if !ok {
			a, ok = parsePrinted(room[:0], text, digits)
		}
		if !ok {
			return dst, ErrSyntax
		}
		a.scale += shift
		if !a.rescale(l.Digits) {
			return dst, fmt.Errorf("an amount of money has more fraction digits than the %d of the target's "+
				"lc_monetary; give the target database the source's lc_monetary, or change the column to numeric",
				l.Digits)
		}
		return a.append(dst, l.Point), nil
	}
}

// AppendNumber rewrites a plain number so that the locale reads it as money. Any other text stays as it is.
func (l Locale) AppendNumber(dst, text []byte) ([]byte, error) {
	var room [48]byte
	if a, ok := parsePlain(room[:0], text); ok {
		return a.append(dst, l.Point), nil
	}
	return append(dst, text...), nil
}

// amount is digits divided by ten to the scale.
type amount struct {
	negative bool
	digits   []byte
	scale    int
}

func isDigit(c byte) bool { return c-'0' <= 9 }

// parsePlain reads -1234.50. No locale prints money so, since PostgreSQL always adds a currency symbol.
func parsePlain(room, text []byte) (amount, bool) {
	text, negative := bytes.CutPrefix(text, []byte("-"))
	whole, fraction, _ := bytes.Cut(text, []byte("."))
	a := amount{negative, append(append(room, whole...), fraction...), len(fraction)}
	for _, c := range a.digits {
		if !isDigit(c) {
			return a, false
		}
	}
	return a, len(whole) > 0
}

// parsePrinted reads money as any locale prints it. PostgreSQL prints every digit of the count, and marks a negative
// amount with a minus sign or with parentheses.
func parsePrinted(room, text []byte, digits int) (amount, bool) {
	a := amount{digits: room, scale: digits}
	for _, c := range text {
		if isDigit(c) {
			a.digits = append(a.digits, c)
		}
		a.negative = a.negative || c == '-' || c == '('
	}
	return a, len(a.digits) > digits
}

// rescale gives the amount another scale, and reports whether that lost nothing.
func (a *amount) rescale(scale int) bool {
	for ; a.scale < scale; a.scale++ {
		a.digits = append(a.digits, '0')
	}
	for ; a.scale > scale && len(a.digits) > 0; a.scale-- {
		last := len(a.digits) - 1
		if a.digits[last] != '0' {
			return false
		}
		a.digits = a.digits[:last]
	}
	a.scale = scale
	return true
}

func (a *amount) append(dst []byte, point byte) []byte {
	if a.negative {
		dst = append(dst, '-')
	}
	digits := bytes.TrimLeft(a.digits, "0")
	whole := max(0, len(digits)-a.scale)
	dst = append(dst, digits[:whole]...)
	if whole == 0 {
		dst = append(dst, '0')
	}
	if a.scale == 0 {
		return dst
	}
	dst = append(dst, point)
	for range a.scale - len(digits) {
		dst = append(dst, '0')
	}
	return append(dst, digits[whole:]...)
}
