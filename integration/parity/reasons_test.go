package parity

import (
	"regexp"
	"strings"
)

// varies reports whether a difference is in a clock or a position. In a live run the streamed changes are the same
// ones, so there their commit times, transaction ids and LSNs must be equal.
func varies(d difference, live bool) bool {
	switch {
	case clock.MatchString(d.path) && (!live || !strings.HasSuffix(d.topic, ".transaction")):
		return d.debezium != absent && d.walpost != absent && len(d.debezium) == len(d.walpost)
	case d.path == "header __walpost.version":
		return true
	case !position.MatchString(d.path):
		return false
	case !live || d.op == "r":
		return true
	}
	// Debezium has no first half until it has seen a commit.
	second, found := strings.CutPrefix(d.debezium, `"[null,`)
	return found && strings.HasSuffix(d.walpost, ","+second)
}

var (
	clock    = regexp.MustCompile(`^(value\.ts_[mun]s|header __debezium\.context\.runId)$`)
	position = regexp.MustCompile(`^(value\.source\.(ts_[mun]s|txId|lsn|sequence)|value\.transaction\.id|(key|value)\.id)$`)
)

// reason is a row of docs/compatibility.md, and the differences that it explains.
type reason struct {
	row     string
	pattern *regexp.Regexp // for the start of a difference's text
	holds   func(difference) bool
}

func (r reason) explains(d difference) bool {
	return r.pattern.MatchString(d.String()) && (r.holds == nil || r.holds(d))
}

func because(row string, patterns ...string) reason {
	return reason{row: row, pattern: regexp.MustCompile("^(" + strings.Join(patterns, "|") + ")")}
}

var reasons = []reason{}
