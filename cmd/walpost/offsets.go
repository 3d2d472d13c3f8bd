package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/walpost/walpost/internal/admin"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/offsets"
)

func init() { register(newOffsetsCommand) }

var offsetsActions = []string{"show", "set", "reset", "release"}

// offsetsCommand is one run of `walpost offsets`.
type offsetsCommand struct {
	*app
	consent
	sink string
}

func newOffsetsCommand(app *app) *cobra.Command {
	o := &offsetsCommand{app: app}
	cmd := &cobra.Command{
		Use:   "offsets FILE [show | set POSITION | reset | release]",
		Short: "Show, move or discard the stored position, or hand it back to Kafka Connect",
		Long: `show     prints the connector's position and its unfinished snapshots.
set      moves the position, and so passes over changes. POSITION is an LSN, or:
           next  past the transaction that the connector has stopped in
           now   the end of the server's log
           slot  where the slot stands, as after making it anew
reset    discards the position, so that the next start takes a new snapshot. The slot stays.
release  publishes the rest of any half-sent transaction or snapshot, and then stores an offset
         in Kafka Connect's topic, from which Debezium goes on with nothing lost or doubled.

With --sink, or a file that has only a sink, show, set and reset are for that sink's positions
in its topics. POSITION is then one or more of TOPIC[:PARTITION]=OFFSET, or TOPIC=beginning.

All but show say what they will do, ask, and refuse while the connector or sink runs.`,
		Example: `  walpost offsets orders.json
  walpost offsets orders.json set 16/B374D848
  walpost offsets orders.json release --worker-config connect-distributed.properties
  walpost offsets pipeline.yaml set --sink replica orders.public.items:0=1043`,
		Args: offsetsArguments,
		ValidArgsFunction: func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
			switch {
			case len(args) == 0:
				return nil, cobra.ShellCompDirectiveDefault
			case len(args) == 1:
				return offsetsActions, cobra.ShellCompDirectiveNoFileComp
			case len(args) == 2 && args[1] == "set" && o.sink == "":
				return []string{"next", "now", "slot"}, cobra.ShellCompDirectiveNoFileComp
			}
			return nil, cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			action, positions := "show", []string(nil)
			if len(args) > 1 {
				action, positions = args[1], args[2:]
			}
			err := o.run(cmd, args[0], action, positions)
			if errors.Is(err, admin.ErrBadOffset) {
				return usageError{err}
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&o.asJSON, "json", false, "print JSON")
	flags.BoolVarP(&o.yes, "yes", "y", false, "do not ask before a set, reset or release")
	flags.StringVar(&o.sink, "sink", "", "act on the positions of the sink with this `name`")
	return cmd
}

func offsetsArguments(_ *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return errors.New("a configuration file is expected")
	case len(args) == 1 && !slices.Contains(offsetsActions, args[0]):
		return nil
	case slices.Contains(offsetsActions, args[0]) && (len(args) == 1 || !slices.Contains(offsetsActions, args[1])):
		return fmt.Errorf("the file comes first: walpost offsets FILE %s", args[0])
	case !slices.Contains(offsetsActions, args[1]):
		return fmt.Errorf("%q is not something to do with offsets; use show, set, reset or release", args[1])
	case args[1] == "set" && len(args) == 2:
		return errors.New("set needs a position: an LSN like 16/B374D848, next, now or slot; for a sink, TOPIC[:PARTITION]=OFFSET")
	case args[1] != "set" && len(args) > 2:
		return fmt.Errorf("%s takes no further argument, and there is %q", args[1], args[2])
	}
	return nil
}

func (o *offsetsCommand) run(cmd *cobra.Command, path, action string, positions []string) error {
	if o.sink == "" {
		source, err := o.loadSource(path)
		if err == nil {
			return o.forConnector(cmd, source, action, positions)
		}
		// A file that has no source, and is otherwise in order, speaks of its sinks.
		if pipeline, sinksErr := config.Load(path, o.options); sinksErr != nil || pipeline.Source != nil {
			return err
		}
	}
	pipeline, err := o.load(path, config.OnlySinks)
	if err != nil {
		return err
	}
	sinks, err := sinksNamed(pipeline.Sinks, o.sink)
	if err != nil {
		return err
	} else if len(sinks) > 1 {
		return usagef("the file has %d sinks; choose one with --sink", len(sinks))
	}
	return o.forSink(cmd, sinks[0], action, positions)
}

func (o *offsetsCommand) forConnector(cmd *cobra.Command, source *config.Source, action string, positions []string) (err error) {
	var change *admin.Change
	var done func() string
	switch ctx := cmd.Context(); action {
	case "set":
		if len(positions) > 1 || strings.Contains(positions[0], "=") {
			return usagef("a connector has one position: an LSN, next, now or slot. For a sink's, add --sink NAME")
		}
		change, err = admin.PlanSet(ctx, source, o.log, positions[0])
		done = func() string { return "The position is set." }
	case "reset":
		change, err = admin.PlanReset(ctx, source, o.log)
		done = func() string { return "The position is discarded." }
	case "release":
		var at offsets.LSN
		change, err = admin.PlanRelease(ctx, source, o.log, &at)
		done = func() string {
			return fmt.Sprintf("Released at %s. Start the Debezium connector %s with slot %s.", at, source.Name, source.Slot.Name)
		}
	default:
		return o.showConnector(cmd, source)
	}
	if err != nil {
		return err
	}
	return o.carryOut(cmd, change, done)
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

var offsetStatuses = map[offsets.Status]string{
	"none": "none of walpost's is stored", offsets.Running: "walpost's", offsets.Released: "released to Kafka Connect", offsets.Reset: "reset",
}

func (o *offsetsCommand) showConnector(cmd *cobra.Command, source *config.Source) error {
	stored, err := admin.Load(cmd.Context(), source, o.log)
	if err != nil {
		return err
	}
	r := offsetsReport{Connector: source.Name, Offset: stored.Offset, Paused: stored.Signals.Paused, Tables: stored.Tables()}
	if r.Status = cmp.Or(r.Status, "none"); stored.Debezium != nil {
		r.Debezium = stored.Debezium.Resume
	}
	list := newTable()
	list.add("Connector:", r.Connector)
	list.add("Offset:", offsetStatuses[r.Status])
	if r.Slot != "" {
		list.add("Slot:", r.Slot+" in database "+r.Database)
		list.add("Position:", r.Position.String())
		list.add("Log:", fmt.Sprintf("system id %s, timeline %d", r.SystemID, r.Timeline))
	}
	if r.Debezium != 0 {
		list.add("Debezium's position:", r.Debezium.String())
	}
	if r.Paused {
		list.add("Backfills:", "paused")
	}
	for _, reading := range admin.Readings(stored.State) {
		list.add(strings.ToUpper(reading.Kind[:1])+reading.Kind[1:]+":", fmt.Sprintf("%s, %d of about %d rows", reading.Table, reading.Rows, reading.Total))
	}
	return printReport(cmd.OutOrStdout(), o.asJSON, r, list.print)
}

func (o *offsetsCommand) forSink(cmd *cobra.Command, sink *config.Sink, action string, arguments []string) (err error) {
	var change *admin.Change
	done := "The positions are set."
	switch ctx := cmd.Context(); action {
	case "set":
		positions := make([]admin.SinkPosition, len(arguments))
		for i, argument := range arguments {
			if positions[i], err = parseSinkPosition(argument); err != nil {
				return err
			}
		}
		change, err = admin.PlanSinkSet(ctx, sink, o.log, positions)
	case "reset":
		change, err = admin.PlanSinkReset(ctx, sink, o.log)
		done = "The positions are discarded."
	case "release":
		return usagef("release is for a connector; a sink keeps its consumer group's offsets up to date by itself")
	default:
		return o.showSink(cmd, sink)
	}
	if err != nil {
		return err
	}
	return o.carryOut(cmd, change, func() string { return done })
}

func parseSinkPosition(text string) (admin.SinkPosition, error) {
	where, offsetText, _ := strings.Cut(text, "=")
	topic, partitionText, hasPartition := strings.Cut(where, ":")
	partition, partitionErr := strconv.ParseUint(partitionText, 10, 31)
	offset, offsetErr := strconv.ParseUint(offsetText, 10, 63)
	p := admin.SinkPosition{Topic: topic, Partition: int32(partition), Offset: int64(offset)}
	if !hasPartition {
		p.Partition, partitionErr = -1, nil
	}
	if strings.EqualFold(offsetText, "beginning") {
		p.Offset, offsetErr = admin.Beginning, nil
	}
	if topic == "" || partitionErr != nil || offsetErr != nil {
		return p, usagef("%.300q is no position of a sink; give TOPIC[:PARTITION]=OFFSET, such as orders.public.items:0=1043, or TOPIC=beginning", text)
	}
	return p, nil
}

func (o *offsetsCommand) showSink(cmd *cobra.Command, sink *config.Sink) error {
	positions, err := admin.SinkPositions(cmd.Context(), sink, o.log)
	if err != nil {
		return err
	}
	return printReport(cmd.OutOrStdout(), o.asJSON, map[string]any{"sink": sink.Name, "positions": positions}, func(out io.Writer) {
		if len(positions) == 0 {
			fmt.Fprintf(out, "Sink %s has no positions in its target.\n", sink.Name)
			return
		}
		table := newTable("TOPIC", ">PARTITION", ">NEXT OFFSET")
		for _, p := range positions {
			next := strconv.FormatInt(p.Offset, 10)
			if p.Offset == admin.Beginning {
				next = "beginning"
			}
			table.add(p.Topic, strconv.Itoa(int(p.Partition)), next)
		}
		table.print(out)
	})
}
