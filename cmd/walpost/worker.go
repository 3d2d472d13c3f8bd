package main

import (
	"github.com/spf13/cobra"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/worker"
)

func init() { register(newWorkerCommand) }

func newWorkerCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "worker FILE",
		Short: "Run many connectors and sinks behind Kafka Connect's REST API",
		Long: `FILE is a Kafka Connect worker's properties, with at least bootstrap.servers and group.id.
Connectors are posted to the API, which is on 127.0.0.1:8083 unless listeners says otherwise.
They are kept in a Kafka topic. Workers with one group.id are each other's standbys.`,
		Example: "  walpost worker connect-distributed.properties",
		Args:    oneFile,
	}
	flags := addMonitoring(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if app.options.WorkerFile != "" {
			return usagef("FILE is the worker's file here; leave out --worker-config")
		}
		cfg, err := config.LoadWorker(args[0], app.options.Set)
		if err != nil {
			return err
		}
		cfg.Log(app.log)
		tasks, stop, err := flags.start(app.log)
		if err != nil {
			return err
		}
		defer stop()
		return worker.Run(cmd.Context(), cfg, tasks, app.log)
	}
	return cmd
}
