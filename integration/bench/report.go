package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
)

// target is a bound on a figure of the subjects in one role.
type target struct {
	role   role // or else the product
	figure figure
	// against makes it a bound on the ratio to the same figure of another subject.
	against         role
	atLeast, atMost float64
	// goal marks one that is aimed at, but not yet promised.
	goal bool
}

// verdict is how one subject has done by one target.
type verdict struct {
	target
	scenario, subject string
	// other is the name of the subject that value is a ratio to, if it is one.
	other string
	value float64
}

func (v verdict) met() bool { return v.value >= v.atLeast && (v.atMost == 0 || v.value <= v.atMost) }

func (v verdict) String() string {
	word, kind, bound := "met", "target", "at least "+number(v.atLeast)
	if v.atMost > 0 {
		bound = "at most " + number(v.atMost)
	}
	switch {
	case v.goal && !v.met():
		word, kind = "short", "long goal"
	case v.goal:
		kind = "long goal"
	case !v.met():
		word = "MISSED"
	}
	found := number(v.value) + " " + v.figure.unit
	if v.other != "" {
		found = number(v.value) + " times that of " + v.other
	}
	return fmt.Sprintf("%-7s %s: %s is %s (%s: %s)", word, v.subject, v.figure.name, found, kind, bound)
}

// report prints a scenario's figures, and judges them.
func report(w io.Writer, sc scenario, outcomes []outcome) (verdicts []verdict) {
	if len(outcomes) == 0 {
		return nil
	}
	fmt.Fprintf(w, "\n%s: %s\n\n", sc.name, sc.title)
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	for _, f := range sc.figures {
		fmt.Fprintf(table, "\t%s, %s", f.name, f.unit)
	}
	for _, o := range outcomes {
		fmt.Fprintf(table, "\n  %s", o.name)
		for _, f := range sc.figures {
			fmt.Fprintf(table, "\t%s", f.text(o))
		}
	}
	_ = table.Flush() // nowhere to say that printing failed
	fmt.Fprint(w, "\n\n")

	for _, o := range outcomes {
		for _, t := range sc.targets {
			if v, applies := t.judge(o, outcomes); applies {
				v.scenario = sc.title
				verdicts = append(verdicts, v)
				fmt.Fprintln(w, " ", v)
			}
		}
	}
	return verdicts
}

// judge reports false if the target is for another subject, or is against one that did not run.
func (t target) judge(o outcome, all []outcome) (verdict, bool) {
	v := verdict{target: t, subject: o.name, value: t.figure.value(o)}
	if concerned := o.role == cmp.Or(t.role, product); !concerned || t.against == nobody {
		return v, concerned
	}
	i := slices.IndexFunc(all, func(other outcome) bool {
		return other.role == t.against && (other.build == "" || other.build == o.build)
	})
	if i >= 0 {
		v.other, v.value = all[i].name, v.value/t.figure.value(all[i])
	}
	return v, i >= 0
}

func summarize(w io.Writer, verdicts []verdict) {
	var judged, missed int
	for _, v := range verdicts {
		if !v.goal {
			if judged++; !v.met() {
				missed++
			}
		}
	}
	if missed > 0 {
		fmt.Fprintf(w, "\nTARGETS MISSED: %d of %d\n", missed, judged)
	} else {
		fmt.Fprintf(w, "\nAll %d targets that were judged are met.\n", judged)
	}
}
