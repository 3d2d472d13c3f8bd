package main

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/walpost/walpost/internal/admin"
	"github.com/walpost/walpost/offsets"
	"github.com/walpost/walpost/signal"
)

func init() { register(newSnapshotCommand) }

func newSnapshotCommand(app *app) *cobra.Command {
	var (
		sig      signal.Signal
		filter   string
		patience time.Duration
		asJSON   bool
	)
	cmd := &cobra.Command{
		Use:   "snapshot FILE TABLE...",
		Short: "Have the running connector publish tables again",
		Long: `Asks the running connector to read tables again, and follows that to its end. It needs no
set-up, except that --filter needs signals to be enabled. The tables are read in chunks while
streaming goes on. Each TABLE is schema.table, or a regular expression for such names.
The exit status is 1 if a table was not done.`,
		Example: `  walpost snapshot orders.json public.orders public.order_items
  walpost snapshot orders.json public.orders --filter "placed_at >= '2026-01-01'"`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) < 2 {
				return errors.New("a configuration file and at least one table are expected")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			source, err := app.loadSource(args[0])
			if err != nil {
				return err
			}
			sig.Collections = qualified(args[1:])
			if filter != "" {
				sig.Conditions = []signal.Condition{{Collection: ".*", Filter: filter}}
			}
			outcomes, err := admin.Snapshot(cmd.Context(), source, app.log, sig, patience)
			if err != nil {
				return err
			}
			return printOutcomes(cmd.OutOrStdout(), outcomes, asJSON)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&sig.Blocking, "blocking", false, "pause the stream and copy the tables whole, which needs no key")
	flags.StringVar(&filter, "filter", "", "read only the rows that meet this SQL `condition`; with --blocking, a whole SELECT")
	flags.StringVar(&sig.SurrogateKey, "surrogate-key", "", "read in the order of this `column`")
	flags.DurationVar(&patience, "timeout", time.Minute, "how long to wait for the connector to pick the signal up")
	flags.BoolVar(&asJSON, "json", false, "print the outcomes as JSON")
	return cmd
}

// printOutcomes returns an error if any of them is a failure.
func printOutcomes(out io.Writer, outcomes []offsets.Outcome, asJSON bool) error {
	failed := 0
	table := newTable("TABLE", ">ROWS", "OUTCOME")
	for _, outcome := range outcomes {
		result := "done"
		if outcome.Failure != "" {
			failed++
			result = "failed: " + outcome.Failure
		}
		table.add(outcome.Table, strconv.FormatInt(outcome.Rows, 10), result)
	}
	err := printReport(out, asJSON, outcomes, table.print)
	if err == nil && failed > 0 {
		err = fmt.Errorf("%d of %d tables were not done", failed, len(outcomes))
	}
	return err
}
