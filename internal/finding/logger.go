package finding

import (
	"context"
	"log/slog"
	"slices"
	"strings"
)

// Logger returns a logger whose warnings are added to the list, for rehearsing code that reports by logging.
// It is for one goroutine.
func (l *List) Logger(check Check) *slog.Logger { return slog.New(recorder{list: l, check: check}) }

type recorder struct {
	list       *List
	check      Check
	attributes []slog.Attr
}

func (recorder) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }

func (r recorder) WithGroup(string) slog.Handler { return r }

func (r recorder) WithAttrs(attributes []slog.Attr) slog.Handler {
	r.attributes = slices.Concat(r.attributes, attributes)
	return r
}

func (r recorder) Handle(_ context.Context, record slog.Record) error {
	f := Finding{Severity: Warning, Check: r.check, Logged: true}
	f.Problem, f.Cure = split(record.Message)
	fields := map[string]*string{"table": &f.Table, "column": &f.Column, "topic": &f.Topic, "cure": &f.Cure}
	var details []string
	record = record.Clone()
	record.AddAttrs(r.attributes...)
	for attribute := range record.Attrs {
		if field := fields[attribute.Key]; field != nil {
			*field = attribute.Value.String()
		} else {
			details = append(details, attribute.Key+": "+attribute.Value.String())
		}
	}
	if len(details) > 0 {
		f.Problem += " (" + strings.Join(details, ", ") + ")"
	}
	r.list.Add(f)
	return nil
}
