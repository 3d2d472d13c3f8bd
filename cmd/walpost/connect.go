package main

import (
	"github.com/spf13/cobra"

	"github.com/walpost/walpost/internal/config"
)

func init() { register(newConnectCommand) }

func newConnectCommand(app *app) *cobra.Command {
	return app.running(config.OnlySource, &cobra.Command{
		Use:   "connect FILE",
		Short: "Publish a database's changes to Kafka",
		Long: `Runs the connector in FILE until it is stopped. Further copies wait as standbys, and one
of them takes over when the first ends.`,
		Example: `  walpost connect orders.json --set bootstrap.servers=localhost:9092
  walpost connect orders.json --worker-config connect-distributed.properties --http :9464`,
	})
}
