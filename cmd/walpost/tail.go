package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/consumer"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/internal/registry"
)

func init() { register(newTailCommand) }

func newTailCommand(app *app) *cobra.Command {
	var fromBeginning bool
	printer := changePrinter{next: map[envelope.Position]int64{}}
	command := &cobra.Command{
		Use:   "tail FILE [TABLE]",
		Short: "Print changes as they reach Kafka",
		Long: `Prints a line for each committed change, in JSON or Avro, until it is stopped. It reads the
topics of the source in FILE, or else those of its first sink, and joins no consumer group.
TABLE is schema.table, or a table of the schema public.`,
		Example: `  walpost tail pipeline.yaml
  walpost tail orders.json public.orders --from-beginning`,
		Args: cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			pipeline, err := app.load(args[0], config.Anything)
			if err != nil {
				return err
			}
			if len(args) == 2 {
				printer.table = qualified(args[1:])[0]
			}
			printer.out, printer.skipFirst = cmd.OutOrStdout(), !fromBeginning
			return app.tail(cmd.Context(), pipeline, &printer)
		},
	}
	command.Flags().BoolVar(&fromBeginning, "from-beginning", false, "start with all that the topics hold")
	command.Flags().BoolVar(&printer.whole, "whole", false, "print long values uncut")
	return command
}

func (a *app) tail(ctx context.Context, pipeline *config.Pipeline, printer *changePrinter) error {
	var reader *config.Sink
	if pipeline.Source != nil {
		if pipeline.Source.Reroutes() && printer.table == "" {
			return errors.New("the source's transforms choose its topics, so name the table to follow, as schema.table")
		}
		reader, printer.connector = readerOf(pipeline.Source, printer.table), pipeline.Source.Topics.Prefix
	} else {
		reader = pipeline.Sinks[0]
	}
	decoder, err := registry.EventDecoder(reader.KeyRegistry, reader.ValueRegistry, reader.Values.Placeholder)
	if err != nil {
		return err
	}
	source, err := consumer.OpenKafka(ctx, consumer.KafkaConfig{
		Connect: func(ctx context.Context, opts ...kgo.Opt) (*kgo.Client, error) {
			return kafka.Connect(ctx, reader.Kafka, a.log, opts...)
		},
		Match: reader.Reads, FromEnd: printer.skipFirst, Decoder: decoder, Logger: a.log,
		Reject: func(_ context.Context, record *envelope.Record, cause error) error {
			a.log.Warn("passing over a record", "at", record.Position, "error", cause)
			return nil
		},
	})
	if err != nil {
		return err
	}
	defer source.Close()
	following := sync.OnceFunc(func() { a.log.Info("following") })
	runner := consumer.Runner{Source: source, Observer: consumer.Observer{Committed: func(*consumer.Batch) { following() }}}
	return runner.Batches(ctx, printer.print)
}

// readerOf returns the settings for reading one of a source's tables or, if none is named, all but its signal table.
func readerOf(source *config.Source, table string) *config.Sink {
	reads := func(topic string) (bool, error) {
		if schema, name, named := strings.Cut(table, "."); named {
			destinations, err := source.Destinations(source.Topics.Table(schema, name))
			return slices.Contains(destinations.Topics, topic), err
		}
		return source.IsTableTopic(topic), nil
	}
	return &config.Sink{
		Kafka: source.Kafka, Reads: reads, KeyRegistry: source.Key.Registry, ValueRegistry: source.Value.Registry, Values: source.Values,
	}
}
