package connector

import (
	"context"
	"log/slog"

	"github.com/walpost/walpost/connector/internal/session"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/finding"
	"github.com/walpost/walpost/internal/kafka"
)

// Check returns the tables that [Run] would publish, and all that stands in its way. It changes nothing, and does not
// disturb a connector that runs. Programs run it as `walpost check`: its findings are not part of the public API.
func Check(ctx context.Context, cfg *config.Source, log *slog.Logger) ([]*envelope.Table, finding.List) {
	var found finding.List
	if err := pingRegistries(ctx, cfg, log); err != nil {
		found.Add(finding.FromError(finding.Registry, "value.converter.schema.registry.url", err))
		cfg = new(*cfg) // The rest can be checked without.
		cfg.Key, cfg.Value = config.Converter{Format: config.JSON}, config.Converter{Format: config.JSON}
	}
	tables, more := session.Check(ctx, cfg, log)
	return tables, append(append(found, more...), checkSignalTopic(ctx, &cfg.Signals, log)...)
}

// checkSignalTopic finds only warnings, since the connector streams without its signals.
func checkSignalTopic(ctx context.Context, cfg *config.Signals, log *slog.Logger) finding.List {
	if cfg.Topic == "" {
		return nil
	}
	var access map[string]kafka.TopicAccess
	client, err := kafka.Connect(ctx, cfg.Kafka, log)
	if err == nil {
		defer client.Close()
		access, _, err = kafka.Access(ctx, client, []string{cfg.Topic})
	}
	var f finding.Finding
	switch {
	case err != nil:
		f = finding.FromError(finding.Signals, "signal.kafka.bootstrap.servers", err)
	case len(access[cfg.Topic].Lacks(kafka.Read)) > 0:
		f = kafka.Refusal(cfg.Kafka, kafka.Resource{Kind: "topic", Name: cfg.Topic}, kafka.Read)
	case access[cfg.Topic].Partitions > 1:
		f = finding.Finding{
			Check: finding.Signals, Property: "signal.kafka.topic", Cure: "create it with one partition",
			Problem: "the signal topic has several partitions, and only signals in the first are seen",
		}
	default:
		return nil
	}
	f.Severity, f.Topic = finding.Warning, cfg.Topic
	return finding.List{f}
}
