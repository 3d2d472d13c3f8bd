package preflight

import (
	"context"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/finding"
	"github.com/walpost/walpost/internal/postgres"
)

// Loops finds the sinks that would write into tables that the source captures. Neither side can see that alone.
// It asks no server unless two databases have one name, and leaves any fault of a connection to the other checks.
func Loops(ctx context.Context, pipeline *config.Pipeline) (found finding.List) {
	source := pipeline.Source
	for _, sink := range pipeline.Sinks {
		if source == nil || sink.Database.Name != source.Database.Name {
			continue
		}
		if ours, _ := place(ctx, source.Database); ours == "" {
			continue
		} else if theirs, schema := place(ctx, sink.Database); theirs == ours {
			found.Add(loopsOf(ctx, source, sink, schema)...)
		}
	}
	return found
}

// place returns what tells a running server from any other, whatever its address, and the session's default schema.
func place(ctx context.Context, db config.Database) (server, schema string) {
	conn, err := postgres.ConnectAsApplication(ctx, db, "check")
	if err != nil {
		return "", ""
	}
	defer postgres.Close(conn)
	if conn.QueryRow(ctx, "SELECT pg_catalog.pg_postmaster_start_time()::text, coalesce(pg_catalog.current_schema(), 'public')").Scan(&server, &schema) != nil {
		return "", ""
	}
	return server, schema
}

func loopsOf(ctx context.Context, source *config.Source, sink *config.Sink, defaultSchema string) (found finding.List) {
	tables, _ := LookUpTables(ctx, source, source.Database.User) // Without any there is no loop.
	for _, t := range tables {
		topic := source.Topics.Table(t.Schema, t.Name)
		schema, name := sink.Target(source.Topics.Prefix, topic, t.Schema, t.Name)
		if schema == "" {
			schema = defaultSchema
		}
		reads, _ := sink.Reads(topic)
		if captured, _ := source.Capture.Table(schema, name); reads && captured {
			found.Add(finding.Finding{
				Severity: finding.Error, Check: finding.Target, Sink: sink.Name, Property: "connection.url", Table: schema + "." + name,
				Problem: "the target of sink " + sink.Name + " is a captured table in the source's own database, so each change would go round without end",
				Cure:    "set connection.url to another database, or collection.name.format to tables that are not captured",
			})
		}
	}
	return found
}
