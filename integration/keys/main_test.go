//go:build keys

// Package keys tests that no row is lost to its key: one that the target holds equal to another, one that two rows
// share for a moment, or one that has changed since a backlog was written.
package keys

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func TestMain(m *testing.M) { audit.Main(m) }

type properties = stack.Properties

var withTransactions = properties{"provide.transaction.metadata": "true"}

// startSink starts a sink on a target in which ddl has been run.
func startSink(r *audit.Rig, ddl string, settings properties) *audit.Sink {
	r.Helper()
	sink := r.NewSink()
	sink.Properties = settings
	sink.DB.Exec(r, ddl)
	sink.Launch("sink")
	return sink
}

// drain waits until the sinks have applied all that the source has committed.
func drain(r *audit.Rig, sinks ...*audit.Sink) {
	r.Helper()
	r.Flush()
	for _, sink := range sinks {
		sink.Process.Eventually(r, func() error { return behind(r, sink) })
	}
}

func behind(r *audit.Rig, sink *audit.Sink) error {
	ends, err := r.Kafka.Admin(r).ListEndOffsets(r.Context(), r.Kafka.Topics(r, r.DB.Name+".public.")...)
	if err != nil {
		return err
	}
	stored, err := sink.DB.TryRows(r, "SELECT concat_ws(' ', topic, partition, next_offset) FROM walpost.positions")
	for topic, partitions := range ends {
		for number, end := range partitions {
			want := fmt.Sprint(topic, " ", number, " ", end.Offset)
			if err == nil && end.Offset > 0 && !slices.Contains(stored, want) {
				err = fmt.Errorf("the sink has not reached %s", want)
			}
		}
	}
	return err
}

// checkCopy compares the target's live rows with the source's, as text.
func checkCopy(r *audit.Rig, sink *audit.Sink, table, columns string) {
	r.Helper()
	query := "SELECT ROW(" + columns + `)::text COLLATE "C" FROM ` + table + " t"
	want := r.DB.Rows(r, query+" ORDER BY 1")
	got := sink.DB.Rows(r, query+" WHERE to_jsonb(t) -> '__deleted' IS DISTINCT FROM 'true' ORDER BY 1")
	if !slices.Equal(got, want) {
		r.Errorf("%s under %v (-source +target):\n%.1000s", table, sink.Properties, cmp.Diff(want, got))
	}
}

// rewind has a stopped sink read a table's topic again.
func rewind(r *audit.Rig, sink *audit.Sink, to ...string) {
	r.Helper()
	r.Exits(r.Spawn(append([]string{"offsets", sink.File(), "set", "--sink", sink.DB.Name, "--yes"}, to...)...), 0)
}
