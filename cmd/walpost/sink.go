package main

import (
	"github.com/spf13/cobra"

	"github.com/walpost/walpost/internal/config"
)

func init() { register(newSinkCommand) }

func newSinkCommand(app *app) *cobra.Command {
	return app.running(config.OnlySinks, &cobra.Command{
		Use:   "sink FILE",
		Short: "Apply changes from Kafka to PostgreSQL",
		Long: `Runs the sinks in FILE until it is stopped. Further copies share the partitions.
A sink that fails does not stop the others, but makes the exit status 1.`,
		Example: "  walpost sink pipeline.yaml --http :9464",
	})
}
