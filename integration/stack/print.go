package stack

import (
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// Grouped writes a number for people: rounded, with commas.
func Grouped[N int | int64 | float64](n N) string {
	return message.NewPrinter(language.English).Sprintf("%.0f", float64(n))
}
