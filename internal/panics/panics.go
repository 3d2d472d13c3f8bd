// Package panics turns a panic into an error, so that a bug which one connector meets does not end the others in its process.
package panics

import (
	"fmt"
	"log/slog"
	"runtime/debug"
)

// Guard returns work, made to return a panic as an error with its stack. Every goroutine that handles a connector's data
// starts in one. The error wraps nothing, so that no retry takes it for a passing fault.
func Guard(work func() error) func() error {
	return func() (err error) {
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("a bug in walpost; please report it. panic: %v\n%s", cause, debug.Stack())
			}
		}()
		return work()
	}
}

// Log returns work, made to log a panic and end. It is for what only watches a connector, which can go on without.
func Log(log *slog.Logger, work func()) func() {
	return func() {
		if err := Guard(func() error { work(); return nil })(); err != nil {
			log.Error("some metrics are no longer measured", "error", err)
		}
	}
}
