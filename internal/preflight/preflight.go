// Package preflight checks a pipeline against its servers without changing them, and writes the SQL that sets them up.
package preflight

import (
	"context"
	"log/slog"
	"slices"

	"github.com/walpost/walpost/connector"
	"github.com/walpost/walpost/consumer/pgsink"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/finding"
)

// Report is the outcome of [Check].
type Report struct {
	// Tables are those that the source would publish.
	Tables   []*envelope.Table
	Findings finding.List
}

// Check finds all that it can: a server that cannot be reached is one finding, and the others are still asked.
// It may run beside the pipeline itself.
func Check(ctx context.Context, pipeline *config.Pipeline, log *slog.Logger) Report {
	report := Report{Findings: FromConfig(finding.Warning, pipeline.Warnings)}
	if pipeline.Source != nil {
		var found finding.List
		report.Tables, found = connector.Check(ctx, pipeline.Source, log)
		report.Findings.Add(found...)
	}
	ofSource := slices.Clone(report.Findings)
	report.Findings.Add(Loops(ctx, pipeline)...)
	for _, sink := range pipeline.Sinks {
		for _, f := range pgsink.Check(ctx, sink, log, report.Tables) {
			repeated := slices.ContainsFunc(ofSource, func(other finding.Finding) bool { return other.Problem == f.Problem && other.Cure == f.Cure })
			// A source without tables has said why, which is also why its sinks have no topics.
			follows := f.Property == "topics" && pipeline.Source != nil && len(report.Tables) == 0
			if !repeated && !follows {
				report.Findings.Add(f)
			}
		}
	}
	return report
}

// FromConfig turns the mistakes or warnings of a configuration into findings.
func FromConfig(severity finding.Severity, said []config.Remark) finding.List {
	var found finding.List
	for _, f := range said {
		found.Add(finding.Finding{Severity: severity, Check: finding.Config, Property: f.Key, Problem: f.String()})
	}
	return found
}
