package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"sync"

	"github.com/spf13/cobra"

	"github.com/walpost/walpost/connector"
	"github.com/walpost/walpost/consumer/pgsink"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/monitor"
	"github.com/walpost/walpost/internal/preflight"
)

func init() { register(newRunCommand) }

func newRunCommand(app *app) *cobra.Command {
	return app.running(config.Anything, &cobra.Command{
		Use:   "run FILE",
		Short: "Run the connector and the sinks in one process",
		Long: `Runs all that FILE describes until it is stopped. A connector that fails ends the process.
A sink that fails stops nothing else, but makes the exit status 1.`,
		Example: "  walpost run pipeline.yaml --http :9464",
	})
}

// running makes cmd run that part of FILE which need names.
func (a *app) running(need config.Need, cmd *cobra.Command) *cobra.Command {
	flags := addMonitoring(cmd)
	cmd.Args = oneFile
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		pipeline, err := a.load(args[0], need)
		if err != nil {
			return err
		}
		if need == config.OnlySource {
			pipeline.Sinks = nil
		}
		if err := preflight.Loops(cmd.Context(), pipeline).Err(); err != nil {
			return err
		}
		if need == config.OnlySinks {
			pipeline.Source = nil
		}
		tasks, stop, err := flags.start(a.log)
		if err != nil {
			return err
		}
		defer stop()
		return a.runPipeline(cmd.Context(), tasks, pipeline)
	}
	return cmd
}

// connectorGCPercent is for a process without sinks. Its heap is mostly plans, and buffers that are used again,
// so room for as much garbage again would be wasted.
const connectorGCPercent = 25

// runPipeline returns once the connector and every sink have ended.
func (a *app) runPipeline(ctx context.Context, tasks *monitor.Monitor, pipeline *config.Pipeline) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if len(pipeline.Sinks) == 0 && os.Getenv("GOGC") == "" {
		debug.SetGCPercent(connectorGCPercent)
	}
	var running sync.WaitGroup
	failures := make([]error, 1+len(pipeline.Sinks))
	if source := pipeline.Source; source != nil {
		source.BesideSinks = len(pipeline.Sinks) > 0
		task := tasks.Add(monitor.Connector, source.Name)
		running.Go(func() {
			// Under snapshot.mode=initial_only the connector ends by itself, while the sinks still have work.
			failures[0] = task.Run(ctx, a.log, func(ctx context.Context, log *slog.Logger) error { return connector.Run(ctx, source, log) })
			if failures[0] != nil {
				stop()
			}
		})
	}
	for i, sink := range pipeline.Sinks {
		task := tasks.Add(monitor.Sink, sink.Name)
		running.Go(func() {
			err := task.Run(ctx, a.log, func(ctx context.Context, log *slog.Logger) error { return pgsink.Run(ctx, sink, log) })
			if err == nil {
				return
			}
			failures[1+i] = fmt.Errorf("sink %s: %w", sink.Name, err)
			if pipeline.Source != nil || len(pipeline.Sinks) > 1 { // The process goes on without it.
				a.log.Error("sink failed", "sink", sink.Name, "error", err)
			}
		})
	}
	running.Wait()
	return errors.Join(failures...)
}
