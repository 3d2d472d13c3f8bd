package stack

import (
	"os/exec"
	"syscall"
)

// StartRedis starts a private Redis that keeps nothing on disk.
func StartRedis(t T) *Server {
	t.Helper()
	program := systemProgram(t, "redis-server", "redis")
	s := &Server{Addr: FreeAddr(t), name: "redis", stop: syscall.SIGTERM, kill: syscall.SIGKILL}
	s.command = func() *exec.Cmd { return exec.Command(program, "--bind", s.Host(), "--port", s.Port(), "--save", "") }
	s.ready = s.listens
	s.launch(t)
	return s
}
