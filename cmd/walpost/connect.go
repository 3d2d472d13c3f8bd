package main

import (
	"github.com/spf13/cobra"

	"github.com/walpost/walpost/connector"
)

func init() { register(newConnectCommand) }

func newConnectCommand(app *app) *cobra.Command {
	return &cobra.Command{
		Use:   "connect FILE",
		Short: "Publish a database's changes to Kafka",
		Long: `Runs the connector in FILE until it is stopped. Further copies wait as standbys, and one
of them takes over when the first ends.`,
		Example: `  walpost connect orders.json --set bootstrap.servers=localhost:9092
  walpost connect orders.json --worker-config connect-distributed.properties`,
		Args: oneFile,
		RunE: func(cmd *cobra.Command, args []string) error {
			source, err := app.loadSource(args[0])
			if err != nil {
				return err
			}
			return connector.Run(cmd.Context(), source, app.log)
		},
	}
}
