package audit

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/google/go-cmp/cmp"

	"github.com/walpost/walpost/integration/stack"
)

// Sink is a sink of the connector's tables into a database of its own.
type Sink struct {
	DB      *stack.Database
	Process *stack.Process
	// Properties are the sink's further settings, and may be changed between starts.
	Properties stack.Properties
	rig        *Rig
}

// NewSink returns a sink that has not been started.
func (r *Rig) NewSink() *Sink { return &Sink{DB: stack.NewDatabase(r), rig: r} }

// Launch runs `walpost sink` or `walpost run` on a pipeline of the connector and this sink.
func (s *Sink) Launch(command string) {
	s.rig.Helper()
	s.Process = s.rig.Spawn(command, s.File())
}

// File writes the pipeline of the connector and this sink.
func (s *Sink) File() string {
	r := s.rig
	r.Helper()
	source := maps.Clone(r.Properties)
	delete(source, "bootstrap.servers")
	pipeline, err := json.Marshal(map[string]any{ // JSON is YAML
		"name": r.DB.Name, "kafka": r.Kafka.Properties(), "source": source,
		"sinks": []stack.Properties{stack.Merge(stack.Properties{
			"name": s.DB.Name, "connection.url": s.DB.URL(),
			"consumer.override.session.timeout.ms": "6000", // how long a killed copy keeps its partitions
		}, s.Properties)},
	})
	stack.Check(r, "encoding the pipeline", err)
	return stack.WriteFile(r, "pipeline.yaml", string(pipeline))
}

// AwaitEqual waits until the target's live rows equal the source's in the given columns.
func (s *Sink) AwaitEqual(table, columns string) {
	r := s.rig
	r.Helper()
	query := "SELECT " + columns + " FROM " + table
	want := r.DB.Rows(r, query+" ORDER BY 1")
	s.Process.Eventually(r, func() error {
		got, err := s.DB.TryRows(r, query+" t WHERE to_jsonb(t) -> '__deleted' IS DISTINCT FROM 'true' ORDER BY 1")
		if err == nil && !slices.Equal(got, want) {
			err = fmt.Errorf("the target differs (-source +target):\n%.2000s", cmp.Diff(want, got))
		}
		return err
	})
}
