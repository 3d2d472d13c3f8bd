package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/walpost/walpost/connector"
	"github.com/walpost/walpost/internal/config"
)

func init() { register(newRunCommand) }

func newRunCommand(app *app) *cobra.Command {
	return &cobra.Command{
		Use:   "run FILE",
		Short: "Run the connector and the sinks in one process",
		Long: `Runs all that FILE describes until it is stopped. A connector that fails ends the process.
A sink that fails stops nothing else, but makes the exit status 1.`,
		Example: "  walpost run pipeline.yaml",
		Args:    oneFile,
		RunE: func(cmd *cobra.Command, args []string) error {
			pipeline, err := app.load(args[0], config.Anything)
			if err != nil {
				return err
			}
			return app.runPipeline(cmd.Context(), pipeline)
		},
	}
}

func (a *app) runPipeline(ctx context.Context, pipeline *config.Pipeline) error {
	if pipeline.Source == nil {
		return a.runSinks(ctx, pipeline.Sinks, false)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	sinks := make(chan error, 1)
	go func() { sinks <- a.runSinks(ctx, pipeline.Sinks, true) }()

	// Under snapshot.mode=initial_only the connector ends by itself, while the sinks still have work.
	err := connector.Run(ctx, pipeline.Source, a.log)
	if err != nil {
		stop()
	}
	return errors.Join(err, <-sinks)
}
