package monitor

import (
	"context"
	"log/slog"
	"strings"
	"time"
)

// warning is the last that a task has logged. Code that waits says there what for, and what would mend it,
// so a stall quotes it.
type warning struct {
	text string
	at   time.Time
}

// warningHandler passes a task's log on, and keeps its last warning whatever the log's level.
type warningHandler struct {
	next slog.Handler
	task *Task
}

func (h warningHandler) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn || h.next.Enabled(ctx, level)
}

func (h warningHandler) Handle(ctx context.Context, record slog.Record) error {
	if record.Level >= slog.LevelWarn {
		parts := []string{record.Message}
		record.Attrs(func(attr slog.Attr) bool {
			parts = append(parts, attr.Key+"="+attr.Value.Resolve().String())
			return true
		})
		h.task.mu.Lock()
		h.task.warning = warning{strings.Join(parts, " "), time.Now()}
		h.task.mu.Unlock()
	}
	if !h.next.Enabled(ctx, record.Level) {
		return nil
	}
	return h.next.Handle(ctx, record)
}

func (h warningHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return warningHandler{h.next.WithAttrs(attrs), h.task}
}

func (h warningHandler) WithGroup(name string) slog.Handler {
	return warningHandler{h.next.WithGroup(name), h.task}
}
