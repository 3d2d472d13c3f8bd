package stack

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"
)

// T is the part of [testing.TB] that the stack needs. [Run] gives programs one.
type T interface {
	Helper()
	Logf(format string, args ...any)
	Fatalf(format string, args ...any)
	Failed() bool
	Cleanup(func())
}

// Script is the [T] of a program: the first failure ends it, and its clean-ups always run.
type Script struct {
	mu       sync.Mutex
	ctx      context.Context
	cancel   context.CancelFunc
	err      error
	cleanups []func()
}

// Run calls f, then the clean-ups that it registered, and returns the first failure.
// When ctx ends, so does whatever f is waiting for.
func Run(ctx context.Context, f func(*Script)) error {
	s := newScript(ctx)
	err := s.do(func() { f(s) })
	if closeErr := s.close(); err == nil {
		return closeErr
	}
	return err
}

// Program runs f as the body of a main function and returns the exit status. Ctrl-C, SIGTERM and a closed terminal
// all end it in good order, shared servers included.
func Program(f func(*Script)) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// Unless it is caught, SIGPIPE ends a program that prints to a closed pipe. Sockets raise it too, so it means nothing.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	switch err := errors.Join(Run(ctx, f), closeShared()); {
	case errors.Is(err, context.Canceled):
		fmt.Fprintln(os.Stderr, "\nInterrupted. Everything is stopped and removed.")
		return 130
	case err != nil:
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

func newScript(ctx context.Context) *Script {
	s := &Script{}
	s.ctx, s.cancel = context.WithCancel(ctx)
	return s
}

// do gives f a goroutine of its own, which Fatalf may end.
func (s *Script) do(f func()) error {
	var wg sync.WaitGroup
	wg.Go(f)
	wg.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

func (s *Script) close() error {
	s.mu.Lock()
	s.cancel()
	// Clean-ups still have servers to talk to.
	s.ctx = context.WithoutCancel(s.ctx)
	cleanups := s.cleanups
	s.cleanups = nil
	s.mu.Unlock()
	var err error
	for _, cleanup := range slices.Backward(cleanups) {
		err = s.do(cleanup)
	}
	return err
}

// Context ends when the script fails, finishes or is interrupted.
func (s *Script) Context() context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ctx
}

// Helper does nothing: a script's failures carry no line numbers.
func (*Script) Helper() {}

// Logf prints a line on standard error.
func (*Script) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

// Fatalf fails the script and ends the calling goroutine, which may be any.
func (s *Script) Fatalf(format string, args ...any) {
	s.mu.Lock()
	if s.err == nil {
		// After an interruption, whatever failed is only its echo.
		if s.err = s.ctx.Err(); s.err == nil {
			s.err = fmt.Errorf(format, args...)
		}
	}
	s.cancel()
	s.mu.Unlock()
	runtime.Goexit()
}

// Failed reports whether the script failed for another reason than an interruption.
func (s *Script) Failed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err != nil && !errors.Is(s.err, context.Canceled)
}

// Cleanup registers f to run when the script ends, before those registered earlier.
func (s *Script) Cleanup(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, f)
}

// Only a failing run waits this long, so both are generous.
const (
	patience       = 3 * time.Minute  // for a condition to come true, and for an operation of a test
	scriptPatience = 20 * time.Minute // for an operation of a program, which may be a download or a bulk load
)

// step bounds one operation. It ignores a test's own context, which ends before the test's clean-ups run.
func step(t T) (context.Context, context.CancelFunc) {
	if _, ok := t.(*Script); ok {
		return context.WithTimeout(lifetime(t), scriptPatience)
	}
	return context.WithTimeout(lifetime(t), patience)
}

func lifetime(t T) context.Context {
	if s, ok := t.(*Script); ok {
		return s.Context()
	}
	return context.Background()
}

// Eventually calls check until it returns nil, and fails with its last error when that takes too long.
func Eventually(t T, check func() error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(lifetime(t), patience)
	defer cancel()
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		select {
		case <-ctx.Done():
			t.Fatalf("gave up waiting: %v", err)
		case <-time.After(pause):
		}
	}
}

// Await waits until done returns true; what names the thing awaited.
func Await(t T, what string, done func() bool) {
	t.Helper()
	Eventually(t, func() error {
		if !done() {
			return errors.New("no sign of " + what)
		}
		return nil
	})
}

// Check fails t if err is not nil, saying what was being done.
func Check(t T, doing string, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %v", doing, err)
	}
}
