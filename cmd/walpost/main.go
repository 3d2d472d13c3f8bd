// Command walpost streams the changes of a PostgreSQL database into Kafka, exactly once, and from there into other databases.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"

	"github.com/walpost/walpost/internal/config"
)

// The exit statuses.
const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2
)

func main() { os.Exit(execute()) }

func execute() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal kills the process.

	app := &app{}
	root := newRootCommand(app)
	err := withProfile(os.Getenv("WALPOST_CPU_PROFILE"), func() error {
		cmd, err := root.ExecuteContextC(ctx)
		if err != nil && app.log == nil { // The command line was not understood, so the command never began.
			return usagef("%w\nRun '%s --help' for usage.", err, cmd.CommandPath())
		}
		return err
	})
	if err == nil || (ctx.Err() != nil && errors.Is(err, context.Canceled)) {
		return exitDone
	}
	if !errors.Is(err, errReported) {
		app.report(err)
	}
	_, badUsage := errors.AsType[usageError](err)
	if _, badConfig := errors.AsType[*config.Error](err); badUsage || badConfig {
		return exitUsage
	}
	return exitFailed
}

// errReported ends a command that has printed why it failed.
var errReported = errors.New("failed")

// usageError is a mistake on the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// withProfile writes a CPU profile of work to path, unless that is empty.
func withProfile(path string, work func() error) error {
	if path == "" {
		return work()
	}
	file, err := os.Create(path)
	if err != nil {
		return usagef("WALPOST_CPU_PROFILE: %w", err)
	}
	if err = pprof.StartCPUProfile(file); err == nil {
		err = work()
		pprof.StopCPUProfile()
	}
	return errors.Join(err, file.Close())
}
