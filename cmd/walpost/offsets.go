package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/walpost/walpost/connector"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/offsets"
)

func init() { register(newOffsetsCommand) }

func newOffsetsCommand(app *app) *cobra.Command {
	var asJSON, yes bool
	cmd := &cobra.Command{
		Use:   "offsets FILE [show|release|reset]",
		Short: "Show the stored position, hand it back to Kafka Connect, or discard it",
		Long: `show     prints the connector's position and its unfinished snapshots.
release  publishes the rest of any half-sent transaction or snapshot, and then stores an offset
         in Kafka Connect's topic, from which Debezium goes on with nothing lost or doubled.
reset    discards the position, so that the next start takes a new snapshot. The slot stays.

release and reset refuse while the connector runs.`,
		Example: `  walpost offsets orders.json
  walpost offsets orders.json release --worker-config connect-distributed.properties`,
		Args: cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			action := append(args, "show")[1]
			if !slices.Contains([]string{"show", "release", "reset"}, action) {
				return usagef("%q is not something to do with offsets; use show, release or reset", action)
			}
			source, err := app.loadSource(args[0])
			switch {
			case err != nil:
				return err
			case action == "release":
				return releaseOffsets(cmd, app, source, yes)
			case action == "reset":
				return resetOffsets(cmd, app, source, yes)
			default:
				return showOffsets(cmd, app, source, asJSON)
			}
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "show the position as JSON")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask before a release or reset")
	return cmd
}

func releaseOffsets(cmd *cobra.Command, app *app, source *config.Source, yes bool) error {
	topic := source.Topics.ConnectOffsets[0]
	plan := fmt.Sprintf("This hands connector %s back to Kafka Connect, by writing its position to topic %s.", source.Name, topic)
	if err := confirm(cmd, yes, plan); err != nil {
		return err
	}
	at, err := connector.Release(cmd.Context(), source, app.log)
	if err == nil {
		fmt.Fprintf(cmd.OutOrStdout(), "Released at %s. Start the Debezium connector %s with slot %s.\n", at, source.Name, source.Slot.Name)
	}
	return err
}

func resetOffsets(cmd *cobra.Command, app *app, source *config.Source, yes bool) error {
	plan := fmt.Sprintf("This discards the position of connector %s and the progress of its snapshots. "+
		"Its next start is like a first one, on slot %s if that still exists.", source.Name, source.Slot.Name)
	if err := confirm(cmd, yes, plan); err != nil {
		return err
	}
	err := connector.Reset(cmd.Context(), source, app.log)
	if err == nil {
		fmt.Fprintln(cmd.OutOrStdout(), "The position is discarded.")
	}
	return err
}

// offsetsReport is what `offsets show --json` prints.
type offsetsReport struct {
	Connector string `json:"connector"`
	offsets.Offset
	// Debezium is where Debezium's offset stands, if that is the one that counts.
	Debezium offsets.LSN      `json:"debezium,omitempty"`
	Paused   bool             `json:"paused"`
	Tables   []*offsets.Table `json:"tables"`
}

func showOffsets(cmd *cobra.Command, app *app, source *config.Source, asJSON bool) error {
	state, _, err := offsets.Load(cmd.Context(), source, app.log)
	if err != nil {
		return err
	}
	report := offsetsReport{Connector: source.Name, Offset: state.Offset, Paused: state.Signals.Paused, Tables: state.Tables()}
	if state.Status == "" || state.Status == offsets.Released {
		if connect, ok, err := offsets.LoadConnect(cmd.Context(), source, app.log); err != nil {
			app.log.Warn("cannot look for an offset of Debezium's", "error", err)
		} else if ok {
			report.Debezium = connect.Resume
		}
	}
	if report.Status = cmp.Or(report.Status, "none"); asJSON {
		return printJSON(cmd.OutOrStdout(), report)
	}
	return report.print(cmd.OutOrStdout())
}

func (r *offsetsReport) print(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "Connector:\t%s\nOffset:\t%s\n", r.Connector, map[offsets.Status]string{
		"none": "none of walpost's is stored", offsets.Running: "walpost's", offsets.Released: "released to Kafka Connect", offsets.Reset: "reset",
	}[r.Status])
	if r.Slot != "" {
		fmt.Fprintf(w, "Slot:\t%s in database %s\nPosition:\t%s\nLog:\tsystem id %s, timeline %d\n", r.Slot, r.Database, r.Position, r.SystemID, r.Timeline)
	}
	if r.Debezium != 0 {
		fmt.Fprintf(w, "Debezium's position:\t%s\n", r.Debezium)
	}
	if r.Paused {
		fmt.Fprintln(w, "Backfills:\tpaused")
	}
	for _, table := range r.Tables {
		for i, reading := range table.Readings() {
			kind := "Snapshot"
			if i >= len(table.Snapshots) {
				kind = "Backfill"
			}
			fmt.Fprintf(w, "%s:\t%s, %d of about %d rows\n", kind, table, reading.Rows, max(reading.Total, reading.Rows))
		}
	}
	return w.Flush()
}
