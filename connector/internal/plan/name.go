package plan

import (
	"fmt"
	"strings"
	"unicode/utf16"

	"github.com/walpost/walpost/internal/config"
)

// adjust applies schema.name.adjustment.mode to a dotted name, or field.name.adjustment.mode to one that is not.
func adjust(name string, mode config.Adjustment, dotted bool) string {
	if mode != config.AdjustAvro && mode != config.AdjustAvroUnicode {
		return name
	}
	var out strings.Builder
	for i, unit := range utf16.Encode([]rune(name)) {
		c := rune(unit)
		letter, digit := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z', '0' <= c && c <= '9'
		switch {
		case letter || i > 0 && (digit || dotted && c == '.'):
			out.WriteRune(c)
		case mode == config.AdjustAvro && digit:
			out.WriteString("_" + string(c))
		case mode == config.AdjustAvro:
			out.WriteByte('_')
		case unit <= 0xff:
			fmt.Fprintf(&out, "_u00%x", unit)
		default:
			fmt.Fprintf(&out, "_u%x", unit)
		}
	}
	return out.String()
}
