// Withstack runs a command, usually go test, with PostgreSQL, Kafka, Kafka Connect and a built walpost named in its
// environment, so that all packages share one of each. It exits with the command's status.
//
// Without a command it prints that environment, and keeps the servers up until Ctrl-C.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/walpost/walpost/integration/stack"
)

func main() {
	if len(os.Args) < 2 {
		os.Exit(stack.Program(serve))
	}
	var status int
	if failed := stack.Program(func(s *stack.Script) { status = run(s, os.Args[1:]) }); failed != 0 {
		status = failed
	}
	os.Exit(status)
}

func serve(s *stack.Script) {
	fmt.Println("export", strings.Join(startServers(s), " "))
	<-s.Context().Done()
}

func run(s *stack.Script, command []string) int {
	// An interrupted test cannot remove its files, so they all go in one folder that is ours to remove.
	scratch := stack.TempDir(s)
	stack.Check(s, "opening the temporary folder to PostgreSQL", os.Chmod(scratch, 0o755))
	var building sync.WaitGroup
	building.Go(func() { stack.Binary(s) })
	defer building.Wait()
	env := append(startServers(s), stack.EnvBinary+"="+stack.Binary(s), "TMPDIR="+scratch)

	cmd := exec.CommandContext(s.Context(), command[0], command[1:]...)
	cmd.Env = append(os.Environ(), env...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGINT) }
	cmd.WaitDelay = 5 * time.Second
	process := stack.StartProcess(s, command[0], cmd)
	<-process.Done()
	stack.Check(s, "running "+command[0], s.Context().Err())
	stack.WarnWithoutJava(s) // again, where it is seen
	return process.Wait(s)
}

// startServers starts them side by side, and returns the variables that name them.
func startServers(s *stack.Script) []string {
	began := time.Now()
	var postgres, kafka, connect string
	var wg sync.WaitGroup
	wg.Go(func() { postgres = stack.SharedPostgres(s).Addr })
	wg.Go(func() {
		kafka = stack.SharedKafka(s).Addr
		if stack.HasJava() {
			connect = stack.SharedConnect(s).Addr
		}
	})
	wg.Wait()
	stack.Check(s, "starting the servers", s.Context().Err())
	s.Logf("PostgreSQL %d at %s and Kafka at %s, ready in %.0f s",
		stack.SharedPostgres(s).Version(s), postgres, kafka, time.Since(began).Seconds())
	return []string{stack.EnvPostgres + "=" + postgres, stack.EnvKafka + "=" + kafka, stack.EnvConnect + "=" + connect}
}
