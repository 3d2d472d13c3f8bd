// Package finding is the vocabulary of the checks: what is wrong, where, how much it matters, and what mends it.
package finding

import (
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
)

// Severity is how much a finding matters.
type Severity string

// The severities.
const (
	// Error keeps walpost from starting, or will stop it.
	Error Severity = "error"
	// Warning lets walpost run, but not do all that its configuration means.
	Warning Severity = "warning"
	// Note is worth knowing, and may well be what the user wants.
	Note Severity = "note"
)

// Check names the subject of a finding. Scripts go by these names, and docs/troubleshooting.md lists them.
type Check string

// The checks.
const (
	Config       Check = "config"
	Connection   Check = "connection"
	Server       Check = "server"
	Slot         Check = "slot"
	Position     Check = "position"
	Grants       Check = "grants"
	RowSecurity  Check = "row-security"
	Publication  Check = "publication"
	Signals      Check = "signals"
	Filters      Check = "filters"
	Keys         Check = "keys"
	LargeValues  Check = "large-values"
	Columns      Check = "columns"
	Topics       Check = "topics"
	ACLs         Check = "acls"
	Transactions Check = "transactions"
	Registry     Check = "registry"
	Target       Check = "target"
)

// Finding is one problem with its cure.
type Finding struct {
	Severity Severity `json:"severity"`
	Check    Check    `json:"check"`

	// Sink is empty for a finding of the source's. Property is the one most concerned, if there is one.
	Sink     string `json:"sink,omitempty"`
	Property string `json:"property,omitempty"`
	Table    string `json:"table,omitempty"`
	Column   string `json:"column,omitempty"`
	Topic    string `json:"topic,omitempty"`

	// Problem leaves out the table, column and topic where it can, so that findings of one kind read as one.
	Problem string `json:"problem"`
	Cure    string `json:"cure,omitempty"`
	// SQL is whole statements, to be run in order by an administrator: on the source, or on the target of Sink.
	SQL []string `json:"sql,omitempty"`

	// Tolerated marks an error that start-up only logs: it may never strike, or the server has the last word on it.
	Tolerated bool `json:"-"`
	// Logged marks what the connector reports by itself when it gets there, and start-up therefore does not.
	Logged bool `json:"-"`
}

// FromError takes an error whose text has the form "problem. Cure", "problem; cure" or "problem: set …", as most of walpost's have.
func FromError(check Check, property string, err error) Finding {
	f := Finding{Severity: Error, Check: check, Property: property}
	f.Problem, f.Cure = split(err.Error())
	return f
}

// Unfinished is the finding that an error has cut the checks short.
func Unfinished(err error) Finding {
	return Finding{Severity: Error, Check: Connection, Problem: "the checks could not be finished: " + err.Error()}
}

var imperative = regexp.MustCompile(`: (set|give|rename|register|choose|remove) `)

func split(text string) (problem, cure string) {
	for _, joint := range []string{". ", "; "} {
		if problem, cure, ok := strings.Cut(text, joint); ok {
			return problem, cure
		}
	}
	if at := imperative.FindStringIndex(text); at != nil {
		return text[:at[0]], text[at[0]+len(": "):]
	}
	return text, ""
}

// Subject names the column, table or topic concerned, or is empty.
func (f Finding) Subject() string {
	switch {
	case f.Column != "":
		return f.Table + "." + f.Column
	case f.Table != "":
		return f.Table
	default:
		return f.Topic
	}
}

// String returns the problem and the cure in one line, and each statement in a further one.
func (f Finding) String() string { return Group{Finding: f, Subjects: subjects(f)}.String() }

// Log writes the finding as one record.
func (f Finding) Log(log *slog.Logger) {
	var attributes []slog.Attr
	for _, pair := range [][2]string{{"table", f.Table}, {"column", f.Column}, {"topic", f.Topic}, {"cure", f.Cure}, {"sql", strings.Join(f.SQL, " ")}} {
		if pair[1] != "" {
			attributes = append(attributes, slog.String(pair[0], pair[1]))
		}
	}
	level := slog.LevelWarn
	if f.Severity == Note {
		level = slog.LevelInfo
	}
	log.LogAttrs(context.Background(), level, f.Problem, attributes...)
}

// Count writes a number with its noun: "1 table", "2 tables".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
