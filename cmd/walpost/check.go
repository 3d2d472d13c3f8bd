package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/finding"
	"github.com/walpost/walpost/internal/preflight"
)

func init() { register(newCheckCommand) }

func newCheckCommand(app *app) *cobra.Command {
	var (
		asJSON, setup, onlySource bool
		sink, admin               string
	)
	cmd := &cobra.Command{
		Use:   "check FILE",
		Short: "Find what would go wrong, and print the SQL or setting that mends it",
		Long: `Checks FILE against its servers, and reports every finding at once. It changes nothing, and may
run beside the pipeline. The exit status is 1 if there is an error or a warning; notes do not count.

With --setup-sql it prints instead what an administrator runs so that the connector, or with
--sink that sink, works with the least privileges.`,
		Example: `  walpost check pipeline.yaml
  walpost check orders.json --worker-config connect-distributed.properties --json
  walpost check pipeline.yaml --setup-sql > source.sql
  walpost check pipeline.yaml --setup-sql --sink replica > target.sql`,
		Args: oneFile,
		RunE: func(cmd *cobra.Command, args []string) error {
			options := app.options
			switch {
			case admin != "" && (!setup || sink != ""):
				return usagef("--as is for the source's --setup-sql")
			case sink != "":
				options.Need = config.OnlySinks
			case setup, onlySource:
				options.Need = config.OnlySource
			}
			pipeline, err := config.Load(args[0], options)
			if mistakes, ok := errors.AsType[*config.Error](err); ok && asJSON {
				return errors.Join(printJSON(cmd.OutOrStdout(), newCheckReport(preflight.Report{Findings: preflight.FromConfig(finding.Error, mistakes.Mistakes)})), err)
			} else if err != nil {
				return err
			}
			if pipeline.Sinks, err = sinksNamed(pipeline.Sinks, sink); err != nil {
				return err
			}
			if setup {
				return printSetup(cmd, pipeline, admin)
			}
			if sink != "" {
				pipeline.Source = nil
			}
			found := preflight.Check(cmd.Context(), pipeline, app.log)
			if cmd.Context().Err() != nil {
				return errors.New("the check was interrupted")
			}
			report := newCheckReport(found)
			if err := printReport(cmd.OutOrStdout(), asJSON, report, report.print); err != nil || report.OK {
				return err
			}
			return errReported
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&asJSON, "json", false, "print the findings as JSON")
	flags.BoolVar(&onlySource, "source", false, "check only the source")
	flags.StringVar(&sink, "sink", "", "check only the sink of this `name`")
	flags.BoolVar(&setup, "setup-sql", false, "print the least-privilege set-up SQL for an administrator")
	flags.StringVar(&admin, "as", "", "for --setup-sql, look the tables up as this `role`, whose password is in PGPASSWORD or ~/.pgpass")
	cmd.MarkFlagsMutuallyExclusive("json", "setup-sql")
	cmd.MarkFlagsMutuallyExclusive("source", "sink")
	return cmd
}

func printSetup(cmd *cobra.Command, pipeline *config.Pipeline, admin string) (err error) {
	var tables []preflight.Table
	source := pipeline.Source
	if source != nil && admin == "" {
		if tables, err = preflight.ListedTables(source); err != nil {
			return err
		}
	}
	if len(pipeline.Sinks) > 0 {
		_, err = io.WriteString(cmd.OutOrStdout(), preflight.SinkSQL(pipeline.Sinks[0], source, tables))
		return err
	}
	if tables == nil {
		if tables, err = preflight.LookUpTables(cmd.Context(), source, cmp.Or(admin, source.Database.User)); err != nil && admin == "" {
			return fmt.Errorf("%w\nThe tables must be looked up, since table.include.list is not a list of plain names. "+
				"If role %s does not exist yet, name one that does with --as", err, source.Database.User)
		} else if err != nil {
			return err
		}
	}
	sql, err := preflight.SourceSQL(source, tables)
	if err == nil {
		_, err = io.WriteString(cmd.OutOrStdout(), sql)
	}
	return err
}

// checkReport is what `check --json` prints.
type checkReport struct {
	OK       bool           `json:"ok"`
	Tables   []checkedTable `json:"tables"`
	Findings finding.List   `json:"findings"`
}

type checkedTable struct {
	Table string   `json:"table"`
	Key   []string `json:"key"`
	Topic string   `json:"topic"`
}

func newCheckReport(found preflight.Report) *checkReport {
	all := found.Findings
	report := &checkReport{Tables: []checkedTable{}, Findings: append(finding.List{}, slices.Concat(all.Of(finding.Error), all.Of(finding.Warning), all.Of(finding.Note))...)}
	report.OK = len(all.Of(finding.Note)) == len(all)
	for _, t := range found.Tables {
		report.Tables = append(report.Tables, checkedTable{t.Schema + "." + t.Name, append([]string{}, t.Key...), t.Topic})
	}
	return report
}

func (r *checkReport) print(out io.Writer) {
	const mostTables = 20
	if len(r.Tables) > 0 {
		t := newTable("TABLE", "KEY", "TOPIC")
		for _, each := range r.Tables[:min(len(r.Tables), mostTables)] {
			t.add(each.Table, cmp.Or(strings.Join(each.Key, ", "), "none"), cmp.Or(each.Topic, "as the transforms choose"))
		}
		if t.print(out); len(r.Tables) > mostTables {
			fmt.Fprintf(out, "and %d more, which --json lists\n", len(r.Tables)-mostTables)
		}
		fmt.Fprintln(out)
	}
	counts := map[finding.Severity]int{}
	for _, g := range r.Findings.Groups() {
		counts[g.Severity]++
		printGroup(out, g)
	}
	summary := counted(counts[finding.Error], "error") + ", " + counted(counts[finding.Warning], "warning") + ", " + counted(counts[finding.Note], "note") + "."
	if r.OK {
		summary = "Ready to run: " + summary
	}
	fmt.Fprintln(out, summary)
}

// printGroup breaks no line, so that each statement and command can be pasted.
func printGroup(out io.Writer, g finding.Group) {
	heading := strings.ToUpper(string(g.Severity)) + " [" + string(g.Check) + "]"
	if g.Sink != "" {
		heading += " sink " + g.Sink + ":"
	}
	fmt.Fprintln(out, escaped(strings.TrimSuffix(strings.TrimSpace(heading+" "+finding.Some(g.Subjects)), ":")))
	fmt.Fprintln(out, "  "+escaped(g.Problem))
	if cure := g.Cure; len(g.SQL) > 0 {
		fmt.Fprintln(out, "  Cure: "+escaped(cmp.Or(cure, "have an administrator run"))+":")
	} else if cure != "" {
		fmt.Fprintln(out, "  Cure: "+escaped(cure))
	}
	for _, statement := range g.SQL {
		fmt.Fprintln(out, "    "+escaped(statement))
	}
	fmt.Fprintln(out)
}
