package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/walpost/walpost/internal/admin"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/offsets"
)

func init() { register(newStatusCommand) }

func newStatusCommand(app *app) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status FILE",
		Short: "Show who leads, how far behind the connector and the sinks are, and the server's other slots",
		Long: `Asks PostgreSQL and Kafka, and so works from anywhere and while walpost is stopped. It changes nothing.
The exit status is 1 if a server cannot be asked, the slot is lost or a table cannot be followed.
Lag and a stopped connector leave it 0.`,
		Example: `  walpost status pipeline.yaml
  walpost status orders.json --json | jq .connector.slot.lagBytes`,
		Args: oneFile,
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	sinkFiles := addSinkFiles(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		pipeline, err := app.loadWithSinks(args[0], *sinkFiles)
		if err != nil {
			return err
		}
		status := admin.Survey(cmd.Context(), pipeline, app.log)
		if err := cmd.Context().Err(); err != nil {
			return err
		}
		err = printReport(cmd.OutOrStdout(), asJSON, status, func(out io.Writer) {
			var parts []*table
			if status.Connector != nil {
				parts = append(parts, connectorTable(status.Connector, pipeline.Source), snapshotsTable(status.Connector.Snapshots))
			}
			printTables(out, append(parts, sinksTable(status.Sinks), slotsTable(status.OtherSlots)))
			if status.Connector != nil {
				for _, warning := range status.Connector.Warnings {
					fmt.Fprintln(out, "\nWarning:", warning)
				}
			}
			if slices.ContainsFunc(status.OtherSlots, func(slot admin.OtherSlot) bool { return slot.LikelyOrphan }) {
				fmt.Fprintln(out, "\nA slot that nothing reads holds the log until the disk is full. Once you are sure that its reader is gone:\n"+
					"  SELECT pg_drop_replication_slot('NAME');")
			}
		})
		if len(status.Problems) > 0 {
			return errors.Join(errors.New(strings.Join(status.Problems, "\n")), err)
		}
		return err
	}
	return cmd
}

func connectorTable(c *admin.ConnectorStatus, cfg *config.Source) *table {
	list := newTable()
	list.add("Connector:", c.Name)
	if c.State == admin.Foreign {
		list.add("State:", fmt.Sprintf("another program reads the slot (%s)", c.Slot.Reader))
	} else {
		list.add("State:", string(c.State))
	}
	if c.Leader != nil && !c.Leader.Since.IsZero() {
		list.add("Leader:", fmt.Sprintf("%s, connected for %s (backend pid %d)", cmp.Or(c.Leader.Address, "local"), formatDuration(time.Since(c.Leader.Since)), c.Leader.PID))
	} else if c.Leader != nil {
		list.add("Leader:", fmt.Sprintf("backend pid %d", c.Leader.PID))
	}
	if c.Leader != nil || c.Standbys > 0 {
		list.add("Standbys:", formatCount(c.Standbys))
	}
	if c.Position != nil {
		list.add("Position:", c.Position.String())
	} else if c.Offset != "" && c.Offset != offsets.Running {
		list.add("Position:", offsetStatuses[c.Offset])
	}
	switch slot := c.Slot; {
	case c.State == admin.Unknown:
	case slot == nil:
		list.add("Slot:", cfg.Slot.Name+" does not exist")
	case slot.Invalid != "":
		list.add("Slot:", fmt.Sprintf("%s is invalidated (%s)", slot.Name, slot.Invalid))
	default:
		name := slot.Name
		if slot.Failover {
			name += " (failover)"
		}
		list.add("Slot:", name)
		list.add("Slot lag:", fmt.Sprintf("%s; it holds %s of the log", formatBytes(slot.Lag), formatBytes(slot.Retained)))
		list.add("Room left:", room(slot))
	}
	if c.Position != nil {
		list.add("Time lag:", atMost(c.LagSeconds))
	}
	return list
}

func room(slot *admin.Slot) string {
	switch {
	case slot.Room == nil:
		return "no limit but the disk (max_slot_wal_keep_size is not set)"
	case *slot.Room <= 0:
		return "none: the next checkpoint invalidates the slot, unless it catches up first"
	default:
		return formatBytes(*slot.Room) + " before the server invalidates the slot"
	}
}

func atMost(seconds *float64) string {
	switch {
	case seconds == nil:
		return "unknown"
	case *seconds < 0.05:
		return "none"
	default:
		return "at most " + formatDuration(time.Duration(*seconds*float64(time.Second)))
	}
}

func snapshotsTable(readings []admin.Reading) *table {
	t := newTable("TABLE", "READ BY", ">ROWS", ">OF ABOUT", "PROGRESS")
	for _, r := range readings {
		total, progress := "", "waiting"
		if r.Total > 0 {
			total, progress = formatCount(r.Total), fmt.Sprintf("%d%%", min(99, 100*r.Rows/r.Total))
		}
		if r.Kind == "sweep" {
			progress = "deleting stale keys"
		} else if r.Paused {
			progress = "paused"
		}
		t.add(r.Table, r.Kind, formatCount(r.Rows), total, progress)
	}
	return t
}

// sinksTable names the topics in which a sink is furthest behind.
func sinksTable(sinks []*admin.SinkStatus) *table {
	const listed = 10
	t := newTable("SINK", "RUNS", ">LAG IN RECORDS", "LAG IN TIME")
	for _, sink := range sinks {
		if sink.LagRecords == nil {
			t.add(sink.Name, "unknown")
			continue
		}
		runs := cmp.Or(map[int]string{0: "no", 1: "1 copy"}[len(sink.Copies)], fmt.Sprintf("%d copies", len(sink.Copies)))
		behind := slices.DeleteFunc(slices.Clone(sink.Topics), func(topic admin.TopicLag) bool { return topic.Records == 0 })
		slices.SortStableFunc(behind, func(a, b admin.TopicLag) int { return cmp.Compare(b.Records, a.Records) })
		longest := new(0.0)
		for _, topic := range behind {
			if longest != nil && (topic.Seconds == nil || *topic.Seconds > *longest) {
				longest = topic.Seconds
			}
		}
		if len(sink.Topics) == 0 {
			t.add(sink.Name, runs, "0", "no topic matches yet")
			continue
		}
		t.add(sink.Name, runs, formatCount(*sink.LagRecords), atMost(longest))
		for _, topic := range behind[:min(listed, len(behind))] {
			t.add("  "+topic.Topic, "", formatCount(topic.Records), atMost(topic.Seconds))
		}
		if len(behind) > listed {
			t.add("  and " + counted(len(behind)-listed, "more topic"))
		}
	}
	return t
}

func slotsTable(slots []admin.OtherSlot) *table {
	t := newTable("OTHER SLOT", "DATABASE", ">HOLDS", "STATE")
	for _, slot := range slots {
		state := "nothing reads it"
		switch {
		case slot.Reader != nil:
			state = "in use by " + slot.Reader.String()
		case slot.Invalid != "":
			state = "invalidated (" + slot.Invalid + ")"
		case slot.Synced:
			state = "synchronised from the primary"
		case !slot.IdleSince.IsZero():
			state = "unread for " + formatDuration(max(0, time.Since(slot.IdleSince)))
		}
		if slot.LikelyOrphan {
			state = "likely orphan: " + state
		}
		t.add(slot.Name, cmp.Or(slot.Database, "(physical)"), formatBytes(slot.Retained), state)
	}
	return t
}
