package stack

import (
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

const loopback = "127.0.0.1"

// Server is what all servers have in common. Only one that this process started can be stopped or frozen.
type Server struct {
	Addr string // host:port

	name       string
	command    func() *exec.Cmd
	ready      func(T) error
	stop, kill syscall.Signal
	process    *Process
}

// Host returns the host of Addr.
func (s *Server) Host() string { return s.Addr[:strings.LastIndexByte(s.Addr, ':')] }

// Port returns the port of Addr.
func (s *Server) Port() string { return s.Addr[strings.LastIndexByte(s.Addr, ':')+1:] }

// launch starts the server for the first time, and ends it with t.
func (s *Server) launch(t T) {
	t.Helper()
	s.begin(t)
	s.awaitReady(t)
}

// begin is launch without the wait.
func (s *Server) begin(t T) {
	t.Helper()
	t.Cleanup(func() {
		if s.process != nil {
			s.Kill(t)
			s.process.close(t)
		}
	})
	s.process = spawn(t, s.name, s.command())
}

func (s *Server) awaitReady(t T) {
	t.Helper()
	s.process.Eventually(t, func() error { return s.ready(t) })
}

// listens is the readiness check of a server that serves as soon as it accepts a connection.
func (s *Server) listens(T) error {
	conn, err := net.Dial("tcp", s.Addr)
	if err != nil {
		return err
	}
	return conn.Close()
}

// Process returns the server's latest process.
func (s *Server) Process(t T) *Process {
	t.Helper()
	if s.process == nil {
		t.Fatalf("the server at %s is not a child of this process", s.Addr)
	}
	return s.process
}

// Start starts a stopped or killed server again, with its address and data, and waits until it serves.
func (s *Server) Start(t T) {
	t.Helper()
	s.process = spawn(t, s.name, s.command())
	s.awaitReady(t)
}

// Stop shuts the server down in good order.
func (s *Server) Stop(t T) {
	t.Helper()
	s.Process(t).Signal(t, s.stop)
	s.process.Wait(t)
}

// Kill ends the server as a crash would.
func (s *Server) Kill(t T) {
	t.Helper()
	s.Process(t).Signal(t, s.kill)
	s.Thaw(t)
	<-s.process.exited
}

// Restart stops the server and starts it again.
func (s *Server) Restart(t T) {
	t.Helper()
	s.Stop(t)
	s.Start(t)
}

// Freeze suspends the server, leaving its connections open.
func (s *Server) Freeze(t T) {
	t.Helper()
	s.signalAll(t, syscall.SIGSTOP)
}

// Thaw lets a frozen server go on.
func (s *Server) Thaw(t T) {
	t.Helper()
	s.signalAll(t, syscall.SIGCONT)
}

// signalAll reaches PostgreSQL's backends too, each of which leads its own process group.
func (s *Server) signalAll(t T, sig syscall.Signal) {
	t.Helper()
	p := s.Process(t)
	if p.Exited() {
		return
	}
	p.Signal(t, sig)
	for _, child := range Children(p.Pid()) {
		_ = syscall.Kill(child, sig) // it may just have ended
	}
}

// reservations holds a UDP socket on the port of each address that was given out, until the process ends.
// That keeps the other test processes from choosing the port while nothing listens on it.
var reservations sync.Map

// FreeAddr returns a loopback host:port that nothing listens on and that no running test has been given.
// The port is below those that the kernel gives to outgoing connections, so a stopped server finds it free again.
func FreeAddr(t T) string {
	t.Helper()
	var addr string
	Eventually(t, func() error {
		addr = net.JoinHostPort(loopback, strconv.Itoa(10000+rand.IntN(22000)))
		reservation, err := net.ListenPacket("udp", addr)
		if err != nil {
			return err
		}
		reservations.Store(addr, reservation)
		listener, err := net.Listen("tcp", addr)
		if err != nil {
			return err
		}
		return listener.Close()
	})
	return addr
}

// TempDir returns a folder that is removed when t ends.
func TempDir(t T) string {
	t.Helper()
	dir, err := os.MkdirTemp(tempRoot(), "walpost-")
	Check(t, "making a temporary folder", err)
	t.Cleanup(func() { Check(t, "removing a temporary folder", os.RemoveAll(dir)) })
	return dir
}

// tempRoot passes over a TMPDIR that only root may enter, since root runs PostgreSQL as another user.
func tempRoot() string {
	for dir := os.TempDir(); os.Geteuid() == 0 && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err != nil || info.Mode()&0o001 == 0 {
			return "/tmp"
		}
	}
	return os.TempDir()
}

// WriteFile writes a temporary file and returns its path.
func WriteFile(t T, name, content string) string {
	t.Helper()
	return writeFile(t, TempDir(t), name, content)
}

func writeFile(t T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	Check(t, "making a folder", os.MkdirAll(filepath.Dir(path), 0o700))
	Check(t, "writing a file", os.WriteFile(path, []byte(content), 0o600))
	return path
}
