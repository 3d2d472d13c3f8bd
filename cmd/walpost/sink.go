package main

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/spf13/cobra"

	"github.com/walpost/walpost/consumer/pgsink"
	"github.com/walpost/walpost/internal/config"
)

func init() { register(newSinkCommand) }

func newSinkCommand(app *app) *cobra.Command {
	return &cobra.Command{
		Use:   "sink FILE",
		Short: "Apply changes from Kafka to PostgreSQL",
		Long: `Runs the sinks in FILE until it is stopped. Further copies share the partitions.
A sink that fails does not stop the others, but makes the exit status 1.`,
		Example: "  walpost sink pipeline.yaml",
		Args:    oneFile,
		RunE: func(cmd *cobra.Command, args []string) error {
			pipeline, err := app.load(args[0], config.OnlySinks)
			if err != nil {
				return err
			}
			return app.runSinks(cmd.Context(), pipeline.Sinks, false)
		},
	}
}

// runSinks returns once every sink has ended. A failure is logged at once if the process goes on without that sink.
func (a *app) runSinks(ctx context.Context, sinks []*config.Sink, besideSource bool) error {
	var running sync.WaitGroup
	failures := make([]error, len(sinks))
	for i, sink := range sinks {
		running.Go(func() {
			err := pgsink.Run(ctx, sink, a.log)
			if err == nil {
				return
			}
			failures[i] = fmt.Errorf("sink %s: %w", sink.Name, err)
			if besideSource || len(sinks) > 1 {
				a.log.Error("sink failed", "sink", sink.Name, "error", err)
			}
		})
	}
	running.Wait()
	return errors.Join(failures...)
}
