package pgsink

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/money"
)

// adapter appends the text that a target's column needs for a value, where the source's text will not do.
type adapter func(dst, text []byte) ([]byte, error)

// Adapter returns the function with which a sink rewrites the text of a source column for a target's column of the
// given type, or nil if it writes the text as it is.
func Adapter(ctx context.Context, conn *pgx.Conn, c envelope.Column,
	typeName string,
) (func(dst, text []byte) ([]byte, error), error) {
	var m targetMoney
	err := m.find(ctx, conn, []relationColumn{{Cast: typeName}})
	return m.adapter(c, typeName), err
}

// ColumnType returns the type that a sink gives a new column of the target.
func ColumnType(ctx context.Context, conn *pgx.Conn, c envelope.Column) (string, error) {
	typeName, err := storable(ctx, conn, c.Type)
	if err != nil {
		return "", err
	}
	return new(targetMoney).storable(ctx, conn, c, typeName)
}

// adapter returns nil if a column of the given type reads the source's text.
func (m *targetMoney) adapter(c envelope.Column, typeName string) adapter {
	if layout := m.layouts[typeName]; layout != nil {
		change := m.change(c)
		return func(dst, text []byte) ([]byte, error) { return layout.Rewrite(dst, text, change) }
	}
	t, _ := parseType(typeName)
	if delimiter := c.Delimiter(); t.isText() && t.array && delimiter != ',' {
		return func(dst, text []byte) ([]byte, error) { return appendWithCommas(dst, text, delimiter), nil }
	}
	return nil
}

// appendWithCommas appends an array whose elements are parted by another delimiter as a text[] must have it.
func appendWithCommas(dst, array []byte, delimiter byte) []byte {
	if bytes.HasPrefix(array, []byte("[")) {
		bounds := bytes.IndexByte(array, '=') + 1
		dst, array = append(dst, array[:bounds]...), array[bounds:]
	}
	quoted, escaped := false, false
	for _, c := range array {
		switch {
		case escaped:
			escaped = false
		case c == '\\':
			escaped = true
		case c == '"':
			quoted = !quoted
		case c == ',' && !quoted:
			dst = append(dst, '\\')
		case c == delimiter && !quoted:
			c = ','
		}
		dst = append(dst, c)
	}
	return dst
}

// targetMoney is what must be known of a target table to write money to it.
type targetMoney struct {
	locale *money.Locale
	// layouts are by the casts of the table's columns.
	layouts map[string]*money.Layout
}

// find looks for money in the table's columns. A table that has only common types costs no query.
func (m *targetMoney) find(ctx context.Context, conn *pgx.Conn, columns []relationColumn) error {
	var types []string
	for _, column := range columns {
		if money.MayHold(column.Cast) && !slices.Contains(types, column.Cast) {
			types = append(types, column.Cast)
		}
	}
	if len(types) == 0 {
		return nil
	}
	layouts, err := money.ReadLayouts(ctx, conn, types)
	if err != nil {
		return err
	}
	m.layouts = map[string]*money.Layout{}
	for i, layout := range layouts {
		if layout != nil {
			m.layouts[types[i]] = layout
		}
	}
	if len(m.layouts) == 0 {
		return nil
	}
	return m.readLocale(ctx, conn)
}

func (m *targetMoney) readLocale(ctx context.Context, conn *pgx.Conn) error {
	if m.locale != nil {
		return nil
	}
	locale, err := money.ReadLocale(ctx, conn)
	m.locale = &locale
	return err
}

// storable gives a new column of money the type numeric if the target's money has too few fraction digits for it.
// A composite or range with such money becomes text.
func (m *targetMoney) storable(ctx context.Context, conn *pgx.Conn, c envelope.Column, usual string) (string, error) {
	if c.MoneyDigits == nil {
		return usual, nil
	}
	if err := m.readLocale(ctx, conn); err != nil || m.locale.Digits >= *c.MoneyDigits {
		return usual, err
	}
	element, array := strings.CutSuffix(usual, "[]")
	replacement := "text"
	if element == "money" {
		replacement = "numeric"
	}
	if array {
		replacement += "[]"
	}
	return replacement, nil
}

// change returns the function that rewrites each amount in a source column for the target's locale.
func (m *targetMoney) change(c envelope.Column) money.Func {
	switch {
	case c.MoneyDigits != nil:
		return m.locale.From(*c.MoneyDigits)
	case c.Type != "" && money.MayHold(c.Type):
		return m.locale.FromCount() // A description without the digits is of money that was read in the C locale.
	default:
		return m.locale.AppendNumber
	}
}
