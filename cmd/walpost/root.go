package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/kafka"
)

// app is what every subcommand shares.
type app struct {
	options             config.Options
	logLevel, logFormat string
	// log is set once the command line has been understood.
	log *slog.Logger
}

var subcommands []func(*app) *cobra.Command

// register adds a subcommand. Each file calls it from init.
func register(build func(*app) *cobra.Command) { subcommands = append(subcommands, build) }

func newRootCommand(app *app) *cobra.Command {
	root := &cobra.Command{
		Use:   "walpost",
		Short: "Change data capture from PostgreSQL to Kafka, and from Kafka to PostgreSQL",
		Long: `walpost streams the changes of a PostgreSQL database into Kafka, exactly once and in
Debezium's format, and from there into other PostgreSQL databases.

FILE is a connector as Kafka Connect takes it (JSON, .properties or a Strimzi
KafkaConnector), or a pipeline in YAML. Begin with "walpost check FILE".

Exit status: 0 done or stopped by a signal, 1 failed or findings, 2 bad usage or configuration.`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if err := cmd.ValidateFlagGroups(); err != nil { // Cobra does that only afterwards.
				return err
			}
			return app.startLog()
		},
	}
	flags := root.PersistentFlags()
	flags.StringVar(&app.options.WorkerFile, "worker-config", "", "take brokers, security and converters from this Kafka Connect worker's `file`")
	flags.StringArrayVar(&app.options.Set, "set", nil, "override a property, as `key=value`; may be repeated")
	flags.StringVar(&app.logLevel, "log-level", "info", "the least `level` to log: debug, info, warn or error")
	flags.StringVar(&app.logFormat, "log-format", "text", "the log's `format`: text or json")
	for _, build := range subcommands {
		root.AddCommand(build(app))
	}
	addCompletions(root, app)
	addHints(root)
	root.SetVersionTemplate(versionLine())
	return root
}

// oneFile is the arguments of a command that takes only FILE.
func oneFile(_ *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return errors.New("one configuration file is expected: a connector's JSON or properties, or a pipeline in YAML")
	case len(args) > 1 && strings.Contains(args[len(args)-1], "="):
		key, _, _ := strings.Cut(args[len(args)-1], "=") // The value may be a secret.
		return fmt.Errorf("one configuration file is expected; to set a property, write --set %s=…", key)
	case len(args) > 1:
		return fmt.Errorf("one configuration file is expected, but there are %d arguments; a worker's properties go after --worker-config", len(args))
	}
	return nil
}

func (a *app) startLog() error {
	var level slog.Level
	if err := level.UnmarshalText([]byte(a.logLevel)); err != nil {
		return fmt.Errorf("--log-level is %q; use debug, info, warn or error", a.logLevel)
	}
	options := &slog.HandlerOptions{Level: level}
	switch a.logFormat = strings.ToLower(a.logFormat); a.logFormat {
	case "text":
		a.log = slog.New(slog.NewTextHandler(os.Stderr, options))
	case "json":
		a.log = slog.New(slog.NewJSONHandler(os.Stderr, options))
	default:
		return fmt.Errorf("--log-format is %q; use text or json", a.logFormat)
	}
	return nil
}

// report prints the error that ends the process: for a person, unless a program reads the log.
func (a *app) report(err error) {
	err = kafka.WithGrant(err)
	if a.log != nil && a.logFormat == "json" {
		a.log.Error("failed", "error", err)
		return
	}
	fmt.Fprintln(os.Stderr, "walpost:", err)
}
