package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
)

// screen prints the story, in colour on a terminal.
type screen struct {
	out      io.Writer
	colour   bool
	chapters int
}

type style string

const (
	bold  style = "1"
	faint style = "2"
	green style = "32"
	cyan  style = "36"
)

const width = 100

func newScreen(out *os.File) *screen {
	info, err := out.Stat()
	terminal := err == nil && info.Mode()&os.ModeCharDevice != 0
	return &screen{out: out, colour: terminal && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

func (s *screen) paint(st style, text string) string {
	if !s.colour {
		return text
	}
	return "\x1b[" + string(st) + "m" + text + "\x1b[0m"
}

func (s *screen) chapter(title string) {
	s.chapters++
	heading := fmt.Sprintf("%d. %s ", s.chapters, title)
	fmt.Fprintf(s.out, "\n%s%s\n", s.paint(bold, heading), s.paint(faint, strings.Repeat("─", width-len(heading))))
}

func (s *screen) say(format string, args ...any) {
	s.paragraph("   ", "", fmt.Sprintf(format, args...))
}

func (s *screen) passed(format string, args ...any) {
	s.paragraph("   ", green, "✓ "+fmt.Sprintf(format, args...))
}

// typed shows what a person would type.
func (s *screen) typed(prompt, text string) {
	s.paragraph("     ", cyan, prompt+" "+strings.ReplaceAll(text, "\n", "\n"+strings.Repeat(" ", len(prompt)+1)))
}

func (s *screen) listing(text string) { s.paragraph("     ", "", text) }

// table aligns rows whose cells are separated by tabs.
func (s *screen) table(rows ...string) {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	fmt.Fprintln(w, strings.Join(rows, "\n"))
	_ = w.Flush() // into memory
	s.listing(text.String())
}

func (s *screen) paragraph(indent string, st style, text string) {
	fmt.Fprintln(s.out)
	for line := range strings.SplitSeq(strings.TrimRight(text, "\n"), "\n") {
		if st != "" {
			line = s.paint(st, line)
		}
		fmt.Fprintln(s.out, indent+line)
	}
}

// spread lays a JSON object out with a member on each line. A nested object stays on its line if it fits, and is
// wrapped if not. With names, it shows only those members.
func spread(object []byte, names ...string) (string, error) {
	members, err := membersOf(object)
	if err != nil {
		return "", err
	}
	var lines []string
	for _, m := range members {
		if len(names) > 0 && !slices.Contains(names, m.name) {
			continue
		}
		value := string(m.value)
		if inner, err := membersOf(m.value); err == nil {
			value = wrap(inner)
		}
		lines = append(lines, fmt.Sprintf("  %q: %s", m.name, value))
	}
	if len(names) > 0 {
		lines = append(lines, "  …")
	}
	return "{\n" + strings.Join(lines, ",\n") + "\n}", nil
}

type member struct {
	name  string
	value json.RawMessage
}

// membersOf returns an object's members in the order in which they were written.
func membersOf(object []byte) ([]member, error) {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if token, err := decoder.Token(); err != nil || token != json.Delim('{') {
		return nil, fmt.Errorf("%s is not a JSON object", object)
	}
	var members []member
	for decoder.More() {
		name, err := decoder.Token()
		if err != nil {
			return nil, err
		}
		m := member{name: fmt.Sprint(name)}
		if err := decoder.Decode(&m.value); err != nil {
			return nil, err
		}
		members = append(members, m)
	}
	return members, nil
}

func wrap(members []member) string {
	const room = width - 12
	lines := []string{""}
	for _, m := range members {
		text := fmt.Sprintf("%q: %s, ", m.name, m.value)
		if last := lines[len(lines)-1]; last != "" && len(last)+len(text) > room {
			lines[len(lines)-1] = strings.TrimSpace(last)
			lines = append(lines, "")
		}
		lines[len(lines)-1] += text
	}
	return "{\n    " + strings.TrimSuffix(strings.Join(lines, "\n    "), ", ") + "\n  }"
}
