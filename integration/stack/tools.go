package stack

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"
)

// StartRedis starts a private Redis that keeps nothing on disk.
func StartRedis(t T) *Server {
	t.Helper()
	program := systemProgram(t, "redis-server", "redis")
	s := &Server{Addr: FreeAddr(t), name: "redis", stop: syscall.SIGTERM, kill: syscall.SIGKILL}
	s.command = func() *exec.Cmd { return exec.Command(program, "--bind", s.Host(), "--port", s.Port(), "--save", "") }
	s.ready = func(T) error {
		conn, err := net.Dial("tcp", s.Addr)
		if err != nil {
			return err
		}
		return conn.Close()
	}
	s.launch(t)
	return s
}

// Kcat reads topics to their ends with librdkafka's defaults, and returns the records as `kcat -J` prints them.
func (k *Kafka) Kcat(t T, topics ...string) (lines string) {
	t.Helper()
	program := systemProgram(t, "kcat", "kcat")
	for _, topic := range topics {
		lines += RunCommand(t, "kcat", exec.Command(program, "-b", k.Addr, "-C", "-t", topic, "-e", "-J"))
	}
	return lines
}

// systemProgram finds a program whose Debian package has its name, and as root installs it.
func systemProgram(t T, name, formula string) string {
	t.Helper()
	_, missing := exec.LookPath(name)
	if _, err := exec.LookPath("apt-get"); missing != nil && err == nil && os.Geteuid() == 0 {
		aptInstall(t, name)
	}
	path, err := exec.LookPath(name)
	if err != nil {
		lacking(t, fmt.Errorf("no %s found: install it (apt-get install %[1]s; brew install %s)", name, formula))
	}
	return path
}

func aptInstall(t T, packages string) {
	t.Helper()
	t.Logf("installing %s with apt-get", packages)
	download(t, "sh", "-c", "apt-get update -q && DEBIAN_FRONTEND=noninteractive apt-get install -qy -o DPkg::Lock::Timeout=600 "+packages)
}

// lacking skips a test for want of a program. In CI, and in a program, it fails instead.
func lacking(t T, err error) {
	t.Helper()
	if test, ok := t.(interface{ Skip(args ...any) }); ok && !inCI() {
		test.Skip(err)
	}
	t.Fatalf("%v", err)
}
