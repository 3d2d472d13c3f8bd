package stack

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// Process is a child process whose output is kept, and shown if the test fails.
type Process struct {
	name           string
	cmd            *exec.Cmd
	stdout, stderr output
	exited         chan struct{}
}

// output is a buffer that can be read while it is written.
type output struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.String()
}

// StartProcess starts cmd, and kills it when t ends.
func StartProcess(t T, name string, cmd *exec.Cmd) *Process {
	t.Helper()
	p := spawn(t, name, cmd)
	t.Cleanup(func() { p.close(t) })
	return p
}

func spawn(t T, name string, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{name: name, cmd: cmd, exited: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	// In a group of its own the child is spared the terminal's Ctrl-C, and is ended in order by its owner.
	cmd.SysProcAttr.Setpgid = true
	dieWithParent(cmd.SysProcAttr)

	started := make(chan error)
	go func() {
		defer close(p.exited)
		// The kernel's idea of the parent is the thread that forked, so that thread must outlive the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // the outcome is in cmd.ProcessState
		}
	}()
	Check(t, "starting "+name, <-started)
	return p
}

func (p *Process) close(t T) {
	t.Helper()
	p.Kill(t)
	if t.Failed() {
		t.Logf("--- the end of the output of %s (pid %d) ---\n%s", p.name, p.Pid(), lastLines(p.Log(), 40))
	}
}

// Pid returns the process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Stdout returns what the process has written to standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns what the process has written to standard error so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Log returns standard output followed by standard error.
func (p *Process) Log() string { return p.Stdout() + p.Stderr() }

// Done returns a channel that is closed when the process has ended.
func (p *Process) Done() <-chan struct{} { return p.exited }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Signal sends sig, unless the process has ended.
func (p *Process) Signal(t T, sig syscall.Signal) {
	t.Helper()
	if err := p.cmd.Process.Signal(sig); !errors.Is(err, os.ErrProcessDone) {
		Check(t, "signalling "+p.name, err)
	}
}

// Wait waits for the process to end and returns its exit status, or -1 if a signal ended it.
func (p *Process) Wait(t T) int {
	t.Helper()
	ctx, cancel := step(t)
	defer cancel()
	select {
	case <-p.exited:
	case <-ctx.Done():
		t.Fatalf("gave up waiting for %s to exit", p.name)
	}
	return p.cmd.ProcessState.ExitCode()
}

// AwaitExit waits for the process to end, and fails unless it has the exit status, and each of parts in its output.
func (p *Process) AwaitExit(t T, status int, parts ...string) {
	t.Helper()
	if got := p.Wait(t); got != status {
		t.Fatalf("%s ended with status %d, not %d", p.name, got, status)
	}
	for _, part := range parts {
		if !strings.Contains(p.Log(), part) {
			t.Fatalf("the output of %s lacks %q", p.name, part)
		}
	}
}

// Stop sends SIGTERM and returns the exit status.
func (p *Process) Stop(t T) int {
	t.Helper()
	p.Signal(t, syscall.SIGTERM)
	return p.Wait(t)
}

// Kill sends SIGKILL to the process and to those that it started, and waits until it is gone.
func (p *Process) Kill(t T) {
	t.Helper()
	if !p.Exited() {
		_ = syscall.Kill(-p.Pid(), syscall.SIGKILL) // it may just have ended
	}
	<-p.exited
}

// Freeze suspends the process, leaving its connections open.
func (p *Process) Freeze(t T) {
	t.Helper()
	p.Signal(t, syscall.SIGSTOP)
	// Its other threads run on until the one that was given the signal has a core. Only Linux shows when that is.
	Eventually(t, func() error {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.Pid()))
		if err == nil && !p.Exited() && !bytes.Contains(stat, []byte(") T ")) {
			return errors.New(p.name + " has not stopped")
		}
		return nil
	})
}

// Thaw lets a frozen process go on.
func (p *Process) Thaw(t T) {
	t.Helper()
	p.Signal(t, syscall.SIGCONT)
}

// Eventually is like the function of that name, but fails as soon as the process has ended.
func (p *Process) Eventually(t T, check func() error) {
	t.Helper()
	Eventually(t, func() error {
		exited := p.Exited() // before the check, which then sees all that the process did
		err := check()
		if err != nil && exited {
			t.Fatalf("%s ended (%v): %v", p.name, p.cmd.ProcessState, err)
		}
		return err
	})
}

// AwaitLog waits until the output contains text.
func (p *Process) AwaitLog(t T, text string) {
	t.Helper()
	p.AwaitLogCount(t, text, 1)
}

// AwaitLogCount waits until the output contains text at least n times.
func (p *Process) AwaitLogCount(t T, text string, n int) {
	t.Helper()
	p.Eventually(t, func() error {
		if seen := strings.Count(p.Log(), text); seen < n {
			return fmt.Errorf("%s logged %q %d times, not %d", p.name, text, seen, n)
		}
		return nil
	})
}

// RunCommand runs cmd to its end and returns its standard output. It fails unless the exit status is 0.
func RunCommand(t T, name string, cmd *exec.Cmd) string {
	t.Helper()
	p := spawn(t, name, cmd)
	defer p.Kill(t)
	if p.Wait(t) != 0 {
		t.Fatalf("%s failed (%v):\n%s", name, cmd.ProcessState, lastLines(p.Log(), 40))
	}
	return p.Stdout()
}

// Children returns the ids of a single-threaded process's children.
func Children(pid int) []int {
	var children []int
	for field := range strings.FieldsSeq(string(childList(pid))) {
		if child, err := strconv.Atoi(field); err == nil {
			children = append(children, child)
		}
	}
	return children
}

func lastLines(text string, n int) string {
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}
