package finding

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
)

// List is findings in the order in which they are best mended.
type List []Finding

// Add appends findings.
func (l *List) Add(findings ...Finding) { *l = append(*l, findings...) }

// Of returns the findings of one severity.
func (l List) Of(severity Severity) List {
	return slices.DeleteFunc(slices.Clone(l), func(f Finding) bool { return f.Severity != severity })
}

// Err returns all the findings as one error, or nil if there are none.
func (l List) Err() error {
	switch groups := l.Groups(); len(groups) {
	case 0:
		return nil
	case 1:
		return errors.New(groups[0].String())
	default:
		items := make([]string, len(groups))
		for i, g := range groups {
			items[i] = strings.ReplaceAll(g.String(), "\n", "\n  ")
		}
		return fmt.Errorf("%d problems:\n- %s", len(groups), strings.Join(items, "\n- "))
	}
}

// Group is findings that differ only in their subjects and statements. Its SQL is that of them all.
type Group struct {
	Finding
	Subjects []string
}

// Groups merges the findings of each kind, and puts the gravest first.
func (l List) Groups() []Group {
	type kind struct {
		severity            Severity
		sink, problem, cure string
	}
	var groups []Group
	places := map[kind]int{}
	for _, f := range l {
		k := kind{f.Severity, f.Sink, f.Problem, f.Cure}
		if _, known := places[k]; !known {
			places[k], groups = len(groups), append(groups, Group{Finding: f})
			groups[places[k]].SQL = nil
		}
		g := &groups[places[k]]
		g.Subjects, g.SQL = append(g.Subjects, subjects(f)...), append(g.SQL, f.SQL...)
	}
	for i := range groups {
		groups[i].Subjects, groups[i].SQL = distinct(groups[i].Subjects), distinct(groups[i].SQL)
	}
	order := []Severity{Error, Warning, Note}
	slices.SortStableFunc(groups, func(a, b Group) int {
		return cmp.Compare(slices.Index(order, a.Severity), slices.Index(order, b.Severity))
	})
	return groups
}

func subjects(f Finding) []string {
	if subject := f.Subject(); subject != "" {
		return []string{subject}
	}
	return nil
}

func distinct(items []string) []string {
	seen := make(map[string]bool, len(items))
	return slices.DeleteFunc(items, func(item string) bool {
		defer func() { seen[item] = true }()
		return seen[item]
	})
}

// String returns the subjects, the problem and the cure in one line, and each statement in a further one.
func (g Group) String() string {
	text := g.Problem
	if len(g.Subjects) > 0 {
		text = Some(g.Subjects) + ": " + text
	}
	if g.Cure != "" {
		text += "; " + g.Cure
	}
	if len(g.SQL) > 0 {
		text += ":\n  " + strings.Join(g.SQL, "\n  ")
	}
	return text
}

// Some lists names, or the first few of many.
func Some(names []string) string {
	const most = 12
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most-1], ", "), len(names)-most+1)
}

// Log writes the group as one record. A note goes without its cure, which may be long and is not urgent.
func (g Group) Log(log *slog.Logger) {
	f := g.Finding
	if len(g.Subjects) > 1 {
		field := &f.Table
		if f.Table == "" {
			field = &f.Topic
		}
		f.Column, f.Topic, f.Table = "", "", ""
		*field = Some(g.Subjects)
	}
	if f.Severity == Note {
		f.Cure, f.SQL = "see `walpost check`", nil
	}
	f.Log(log)
}
