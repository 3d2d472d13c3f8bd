package main

import (
	"github.com/spf13/cobra"

	"github.com/walpost/walpost/internal/admin"
	"github.com/walpost/walpost/internal/config"
)

func init() { register(newTeardownCommand) }

func newTeardownCommand(app *app) *cobra.Command {
	var consent consent
	var topics bool
	cmd := &cobra.Command{
		Use:   "teardown FILE",
		Short: "Remove a stopped connector's slot, publication and position",
		Long: `Drops the connector's slot, so that it no longer holds the server's log; drops the publication,
if walpost created it; and discards the position. The topics and the sinks' tables stay.

It says what it will do, asks, and refuses while the connector runs. It can be run again.`,
		Example: `  walpost teardown orders.json
  walpost teardown pipeline.yaml --topics --yes`,
		Args: oneFile,
		RunE: func(cmd *cobra.Command, args []string) error {
			pipeline, err := app.load(args[0], config.OnlySource)
			if err == nil && topics { // Only now are the sinks' secrets needed.
				pipeline, err = config.Load(args[0], app.options)
			}
			if err != nil {
				return err
			}
			change, err := admin.PlanTeardown(cmd.Context(), pipeline, app.log, topics)
			if err != nil {
				return err
			}
			return consent.carryOut(cmd, change, func() string { return "Connector " + pipeline.Source.Name + " is torn down." })
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&topics, "topics", false, "also delete the connector's topics, and the sinks' positions in them")
	flags.BoolVarP(&consent.yes, "yes", "y", false, "do not ask")
	flags.BoolVar(&consent.asJSON, "json", false, "print the steps, and whether they were done, as JSON")
	return cmd
}
