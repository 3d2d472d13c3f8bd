package config

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Place is where something was written: a file and line, or a flag. Line is zero if there is none.
// What was posted to a worker has neither.
type Place struct {
	File string
	Line int
}

func (p Place) String() string {
	if p.Line == 0 {
		return p.File
	}
	return p.File + ":" + strconv.Itoa(p.Line)
}

// Remark is a mistake or a warning. Key is empty if it concerns no one property.
type Remark struct {
	Place   Place
	Key     string
	Message string
}

func (r Remark) String() string {
	parts := []string{r.Place.String(), r.Key, r.Message}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}

// Error is every mistake in a configuration, in the order of its files.
type Error struct{ Mistakes []Remark }

func (e *Error) Error() string {
	const most = 100
	if len(e.Mistakes) == 1 {
		return e.Mistakes[0].String()
	}
	var b strings.Builder
	fmt.Fprintf(&b, "%d mistakes in the configuration:", len(e.Mistakes))
	for _, mistake := range e.Mistakes[:min(len(e.Mistakes), most)] {
		b.WriteString("\n  " + mistake.String())
	}
	if len(e.Mistakes) > most {
		fmt.Fprintf(&b, "\n  and %d more", len(e.Mistakes)-most)
	}
	return b.String()
}

// report gathers findings, so that reading can go on after a mistake.
type report struct{ mistakes, warnings []Remark }

func (r *report) fail(at Place, key, format string, args ...any) {
	r.mistakes = append(r.mistakes, Remark{at, printable(key), fmt.Sprintf(format, args...)})
}

func (r *report) warn(at Place, key, format string, args ...any) {
	r.warnings = append(r.warnings, Remark{at, printable(key), fmt.Sprintf(format, args...)})
}

func (r *report) err() error {
	if len(r.mistakes) == 0 {
		return nil
	}
	return &Error{inOrder(r.mistakes)}
}

// inOrder also drops repeats: a worker's property is read once for each connector.
func inOrder(findings []Remark) []Remark {
	slices.SortFunc(findings, func(a, b Remark) int {
		return cmp.Or(cmp.Compare(a.Place.File, b.Place.File), cmp.Compare(a.Place.Line, b.Place.Line),
			cmp.Compare(a.Key, b.Key), cmp.Compare(a.Message, b.Message))
	})
	return slices.Compact(findings)
}

// printable makes a key fit for a message. The name of a hash mask holds its salt, which is a secret.
func printable(key string) string {
	if before, _, found := strings.Cut(key, ".salt."); found {
		key = before + ".salt." + hidden
	}
	if quoted := strconv.QuoteToASCII(key); quoted[1:len(quoted)-1] != key {
		return quoted
	}
	return key
}

func quote(s string) string { return `"` + s + `"` }

// oneOf lists choices as in "a, b or c".
func oneOf(choices []string) string {
	last := len(choices) - 1
	if last < 1 {
		return strings.Join(choices, "")
	}
	return strings.Join(choices[:last], ", ") + " or " + choices[last]
}
