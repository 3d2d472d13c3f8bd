package main

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

func printJSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// printReport prints a report as JSON, or else what describe writes for a person.
func printReport(out io.Writer, asJSON bool, report any, describe func(io.Writer)) error {
	if asJSON {
		return printJSON(out, report)
	}
	var text strings.Builder
	describe(&text)
	_, err := io.WriteString(out, text.String())
	return err
}

// table lines up text in columns.
type table struct {
	rows  [][]string
	right map[int]bool
}

// newTable begins a table. A heading that starts with > is that of a column of figures, which stand to the right.
// Without headings it serves for a list of names and values.
func newTable(headings ...string) *table {
	t := &table{right: map[int]bool{}}
	if len(headings) > 0 {
		t.rows = [][]string{make([]string, len(headings))}
	}
	for i, heading := range headings {
		t.rows[0][i], t.right[i] = strings.CutPrefix(heading, ">")
	}
	return t
}

func (t *table) add(cells ...string) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = escaped(cell)
	}
	t.rows = append(t.rows, row)
}

func (t *table) print(out io.Writer) {
	widths := map[int]int{}
	for _, row := range t.rows {
		for i, cell := range row {
			widths[i] = max(widths[i], uniseg.StringWidth(cell))
		}
	}
	for _, row := range t.rows {
		var line strings.Builder
		for i, cell := range row {
			padding := strings.Repeat(" ", widths[i]-uniseg.StringWidth(cell))
			if t.right[i] {
				cell, padding = padding, cell
			}
			line.WriteString(cell + padding + "  ")
		}
		fmt.Fprintln(out, strings.TrimRight(line.String(), " "))
	}
}

// printTables parts them by empty lines, and leaves out those that have only a heading.
func printTables(out io.Writer, tables []*table) {
	for i, t := range slices.DeleteFunc(tables, func(t *table) bool { return len(t.rows) < 2 }) {
		if i > 0 {
			fmt.Fprintln(out)
		}
		t.print(out)
	}
}

// printable quotes text that would blur into its neighbours, or that a terminal would take for a command.
func printable(text string) string {
	odd := func(r rune) bool { return r == ' ' || r == utf8.RuneError || !unicode.IsPrint(r) }
	if text == "" || text[0] == '"' || strings.ContainsFunc(text, odd) {
		return strconv.Quote(text)
	}
	return text
}

// escaped spells out what would break a line or drive the terminal. Names and keys come from the database.
func escaped(text string) string {
	var clean strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			clean.WriteRune(r)
		} else {
			clean.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return clean.String()
}

// formatCount writes 1234567 as 1,234,567.
func formatCount[N int | int64](n N) string {
	digits := strconv.FormatInt(int64(n), 10)
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// counted writes "1 row" or "2 rows", for a noun whose plural ends in s.
func counted[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return formatCount(n) + " " + noun
}

// formatBytes uses PostgreSQL's units, which go by 1024, so that a figure compares with the server's settings.
func formatBytes(n int64) string {
	if n < 1024 {
		return fmt.Sprintf("%d B", n)
	}
	size, units := float64(n)/1024, []string{"kB", "MB", "GB", "TB", "PB"}
	for ; size >= 1024 && len(units) > 1; units = units[1:] {
		size /= 1024
	}
	return fmt.Sprintf("%.1f %s", size, units[0])
}

// formatDuration gives the two largest units.
func formatDuration(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < 10*time.Second:
		return fmt.Sprintf("%.1fs", d.Seconds())
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm %ds", d/time.Minute, d%time.Minute/time.Second)
	case d < day:
		return fmt.Sprintf("%dh %dm", d/time.Hour, d%time.Hour/time.Minute)
	default:
		return fmt.Sprintf("%dd %dh", d/day, d%day/time.Hour)
	}
}
