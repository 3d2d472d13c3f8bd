package config

import (
	"fmt"
	"strings"
	"unicode/utf16"
)

// Schema adjusts the name of a schema, which may hold dots.
func (mode Adjustment) Schema(name string) string { return mode.adjust(name, true) }

// Field adjusts the name of a field.
func (mode Adjustment) Field(name string) string { return mode.adjust(name, false) }

func (mode Adjustment) adjust(name string, dotted bool) string {
	if mode != AdjustAvro && mode != AdjustAvroUnicode {
		return name
	}
	var out strings.Builder
	for i, unit := range utf16.Encode([]rune(name)) {
		c := rune(unit)
		letter, digit := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z', '0' <= c && c <= '9'
		switch {
		case letter || i > 0 && (digit || dotted && c == '.'):
			out.WriteRune(c)
		case mode == AdjustAvro && digit:
			out.WriteString("_" + string(c))
		case mode == AdjustAvro:
			out.WriteByte('_')
		case unit <= 0xff:
			fmt.Fprintf(&out, "_u00%x", unit)
		default:
			fmt.Fprintf(&out, "_u%x", unit)
		}
	}
	return out.String()
}
