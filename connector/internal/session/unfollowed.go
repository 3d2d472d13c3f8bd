package session

import (
	"context"
	"slices"
	"time"

	"github.com/walpost/walpost/internal/finding"
	"github.com/walpost/walpost/offsets"
)

// The subjects of a table's warnings.
const (
	unfollowedSubject = "publication"
	generatedSubject  = "generated columns"
)

// retryReadsEvery is the time between two attempts at a read that has failed.
const retryReadsEvery = time.Minute

// reportUnfollowed tells `walpost status` and /readyz which tables do not arrive whole.
func (s *session) reportUnfollowed() {
	survey := s.watcher.taken
	problems, unsent := map[*offsets.Table]string{}, map[*offsets.Table]string{}
	for i, t := range survey.Tables {
		table, facts := s.captured[i], survey.Facts[t.OID]
		unsent[table] = facts.Unsent
		switch {
		case !unread(table):
		case facts.Readable:
			problems[table] = "the topic lacks rows, since a read of the table has failed; " +
				"the connector's log has the cause, and it tries again"
		default:
			problems[table] = "the stream has missed changes, and the role may not read the table " +
				"to make up for them; `walpost check` shows the GRANT"
		}
	}
	for _, u := range survey.Unfollowed {
		problems[s.state.Table(u.Schema, u.Name)] = u.Problem
	}
	var names []string
	for table := range s.state.All() {
		s.state.Warn(table, unfollowedSubject, offsets.Warning{Text: problems[table], Problem: true})
		s.state.Warn(table, generatedSubject, offsets.Warning{Text: unsent[table]})
		if problems[table] != "" {
			names = append(names, table.String())
		}
	}
	slices.Sort(names)
	s.report.task.SetUnfollowed(finding.Some(names))
}

// unread reports whether a captured table needs a read that is not scheduled.
func unread(table *offsets.Table) bool { return table.OID == 0 && table.Coverage != nil }

// retryReads schedules the reads again that have failed.
func (s *session) retryReads(ctx context.Context) error {
	switch {
	case !slices.ContainsFunc(s.captured, unread):
		s.retryAt = time.Time{}
	case s.retryAt.IsZero():
		s.retryAt = time.Now().Add(retryReadsEvery)
		s.reportUnfollowed()
	case time.Now().After(s.retryAt):
		s.retryAt = time.Time{}
		return s.reconcile(ctx, s.watcher.taken.Tables)
	}
	return nil
}
