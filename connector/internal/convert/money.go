package convert

import (
	"cmp"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/money"
)

// defaultMoneyScale is the default of money.fraction.digits.
const defaultMoneyScale = 2

// amountOfMoney maps money, which it reads as the database's locale prints it.
func amountOfMoney(t *catalog.Type, v *config.Values) *Converter {
	locale := *cmp.Or(t.Money, &money.C)
	c := numeric(-1, v.Decimal)
	if v.Decimal == config.DecimalPrecise {
		c = fixedDecimal(v.MoneyDigits)
	}
	convert := c.Convert
	c.Convert = func(s *Scratch, text []byte) (datum, error) {
		amount, err := locale.AppendAmount(s.bytes, text)
		if err != nil {
			return null, errSyntax
		}
		return convert(s, s.keep(amount).Bytes)
	}
	c.zero, c.literal, c.Inexact, c.exact = "$00000000000", nil, nil, locale.AppendAmount
	switch {
	case v.Decimal != config.DecimalPrecise || v.MoneyDigits >= locale.Digits:
	case v.MoneyDigits == defaultMoneyScale:
		c.mergesIf(loses(c.Convert))
	default:
		c.Rounds = true
	}
	return c
}

// Exact returns the text that stands for an inexact value. It is the source's text, but for money, which it gives
// as plain amounts. The text lasts until the scratch is reset.
func (c *Converter) Exact(s *Scratch, text []byte) []byte {
	if c.exact == nil {
		return text
	}
	layout := money.Scalar
	if c.Schema.Items != nil {
		layout = money.Array
	}
	plain, err := layout.Rewrite(s.bytes, text, c.exact)
	if err != nil {
		return text // Convert reports it.
	}
	return s.keep(plain).Bytes
}
