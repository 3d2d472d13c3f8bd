package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/walpost/walpost/connector"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/verify"
)

func init() { register(newVerifyCommand) }

func newVerifyCommand(app *app) *cobra.Command {
	var (
		options  verify.Options
		sinkName string
		asJSON   bool
	)
	cmd := &cobra.Command{
		Use:   "verify FILE [TABLE...]",
		Short: "Compare the sinks' tables with the source's, and mend them",
		Long: `Compares each table with its target by hashed ranges of keys, while writes go on. A row that
differs is read again once the connector and the sink have caught up, so lag raises no alarm;
both must be running for that. TABLE is schema.table at the source; the default is all.

--repair writes the source's rows to the target, and removes those that the source lacks.

The exit status is 1 if a row differs and was not repaired, or a table could not be compared.`,
		Example: `  walpost verify pipeline.yaml
  walpost verify pipeline.yaml public.orders --repair
  walpost verify orders.json --sink-file jdbc-sink.json --worker-config connect.properties`,
		Args: func(_ *cobra.Command, args []string) error {
			const maxRange = 1_000_000
			switch {
			case len(args) == 0:
				return errors.New("a configuration file is expected")
			case options.RangeRows < 1 || options.RangeRows > maxRange:
				return fmt.Errorf("--range-rows must be from 1 to %d", maxRange)
			case options.Limit < 0:
				return errors.New("--limit cannot be negative")
			case options.Patience <= 0:
				return errors.New("--timeout must be above zero")
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&options.Repair, "repair", false, "make the differing rows of the target equal to the source's")
	flags.StringVar(&sinkName, "sink", "", "compare only the sink with this `name`")
	flags.IntVar(&options.Limit, "limit", 100, "list at most this `number` of keys for a table; all are counted and repaired")
	flags.IntVar(&options.RangeRows, "range-rows", 10_000, "hash this `number` of rows in one statement")
	flags.DurationVar(&options.Patience, "timeout", 30*time.Second, "how long to wait for a connector or sink that makes no progress")
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	sinkFiles := addSinkFiles(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		source, sinks, err := app.loadPair(args[0], *sinkFiles, sinkName)
		if err != nil {
			return err
		}
		options.Tables = qualified(args[1:])
		results, err := verify.Run(cmd.Context(), source, sinks, connector.View(source, app.log), app.log, options)
		switch {
		case cmd.Context().Err() != nil: // Exit status 0 would say that the tables are equal.
			return errors.New("interrupted before all tables were compared")
		case errors.Is(err, verify.ErrNoTable):
			return usageError{err}
		case err != nil:
			return err
		}
		verdict := judge(results)
		report := map[string]any{"ok": verdict == nil, "tables": results}
		return errors.Join(verdict, printReport(cmd.OutOrStdout(), asJSON, report, func(out io.Writer) { printResults(out, results) }))
	}
	return cmd
}

// loadPair returns a source and at least one sink.
func (a *app) loadPair(path string, sinkFiles []string, sinkName string) (*config.Source, []*config.Sink, error) {
	pipeline, err := a.loadWithSinks(path, sinkFiles)
	switch {
	case err != nil:
		return nil, nil, err
	case pipeline.Source == nil:
		return nil, nil, usagef("%s has no source to compare with; give the connector's file first, and this one with --sink-file", path)
	case len(pipeline.Sinks) == 0:
		return nil, nil, usagef("%s has no sink to compare with; add the sink's file with --sink-file", path)
	}
	sinks, err := sinksNamed(pipeline.Sinks, sinkName)
	return pipeline.Source, sinks, err
}

// judge returns nil only if something was compared, and all of that is equal now.
func judge(results []*verify.Result) error {
	var differing int64
	outcomes := map[verify.Outcome]int{}
	for _, r := range results {
		outcomes[r.Outcome]++
		if r.Outcome == verify.Differs {
			differing += r.Differing()
		}
	}
	var faults []string
	if differing > 0 {
		faults = append(faults, fmt.Sprintf("the targets differ from the source in %s; --repair mends that", counted(differing, "row")))
	}
	if n := outcomes[verify.Failed]; n > 0 {
		faults = append(faults, counted(n, "table")+" could not be finished")
	}
	switch {
	case len(results) == 0:
		return errors.New("nothing was compared: the connector captures no table whose topic the sinks read; check table.include.list, and topics or topics.regex")
	case outcomes[verify.Skipped] == len(results):
		return errors.New("nothing was compared: every table was skipped")
	case len(faults) > 0:
		return errors.New(strings.Join(faults, "; and "))
	}
	return nil
}

func printResults(out io.Writer, results []*verify.Result) {
	summary := newTable("SINK", "TABLE", "TARGET", ">ROWS", ">MISSING", ">EXTRA", ">CHANGED", "OUTCOME")
	for _, r := range results {
		if r.Outcome == verify.Skipped || r.Outcome == verify.Failed && r.Rows == 0 {
			summary.add(r.Sink, r.Table, r.Target, "", "", "", "", string(r.Outcome))
		} else {
			summary.add(r.Sink, r.Table, r.Target, formatCount(r.Rows), formatCount(r.Missing), formatCount(r.Extra), formatCount(r.Changed), string(r.Outcome))
		}
	}
	printTables(out, []*table{summary})
	for _, r := range results {
		remarks := slices.Clone(r.Notes)
		if r.Busy > 0 {
			remarks = append(remarks, counted(r.Busy, "row")+" changed too often to be compared")
		}
		if r.Outcome == verify.Failed && r.Repaired > 0 {
			remarks = append(remarks, "repaired before the failure: "+counted(r.Repaired, "row"))
		}
		if r.Reason != "" {
			remarks = append(remarks, string(r.Outcome)+": "+r.Reason)
		}
		if len(remarks) == 0 && r.Differing() == 0 {
			continue
		}
		fmt.Fprintf(out, "\n%s in sink %s:\n", escaped(r.Table), r.Sink)
		keys := newTable()
		for _, d := range r.Differences {
			parts := make([]string, len(d.Key))
			for i, part := range d.Key {
				parts[i] = r.Key[i] + "=" + printable(fmt.Sprintf("%.80s", part))
			}
			keys.add("  "+strings.Join(parts, ", "), string(d.Kind), strings.Join(d.Columns, ", "))
		}
		if keys.print(out); r.Differing() > int64(len(r.Differences)) {
			fmt.Fprintf(out, "  and %s more; --limit lists them\n", formatCount(r.Differing()-int64(len(r.Differences))))
		}
		for _, remark := range remarks {
			fmt.Fprintln(out, " ", escaped(remark))
		}
	}
}
