//go:build topics

package topics

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

// raiseBase gives the connector the versions of one that has moved from a cluster with a long log.
// It returns once a canary has them.
func raiseBase(r *audit.Rig) {
	r.Helper()
	const above = 1 << 50
	ask(r, "raise", topicsField(r, "t")+fmt.Sprintf(`,"above":"[\"%d\",\"0\"]"`, above), time.Now())
	awaitFloor(r, "t", "raise")
	r.Await("a canary", func() bool {
		for _, record := range r.Records(controlTopic(r)) {
			var control struct{ Canary struct{ Version string } }
			r.Unmarshal(record.Value, &control)
			if version := control.Canary.Version; version != "" && commitOf(r, version) > above {
				return true
			}
		}
		return false
	})
	deleteTopics(r, requestTopic(r)) // or the request itself would raise the base again
}

// expectRising checks the events of one partition.
func expectRising(r *audit.Rig, events []audit.Event) {
	r.Helper()
	var highest uint64
	for _, e := range events {
		if e.Op == audit.Tombstone {
			continue
		}
		commit := commitOf(r, e.Source.Sequence)
		if commit < highest {
			r.Fatalf("the version of %s is %s, after one that began with %d", e, e.Source.Sequence, highest)
		}
		highest = commit
	}
}

func TestTargetFollowsANewClusterAfterATeardownOfTheTopics(t *testing.T) {
	r := audit.NewPrivate(t, nil, table("t", 10))
	for range 3 { // so that the new cluster's LSNs are lower
		r.Exec("INSERT INTO fence SELECT -count(*) - 1 FROM fence; SELECT pg_switch_wal()")
	}
	sink := r.NewSink()
	r.Start()
	sink.Launch("sink")
	sink.AwaitEqual("t", "id, v")
	r.Stop()
	sink.Process.Stop(t)
	r.Exits(r.Spawn("teardown", sink.File(), "--topics", "--yes"), 0, "delete topic "+r.Topic("t"))
	stack.Await(t, "the topics to go", func() bool { return len(r.Kafka.Topics(t, r.DB.Name)) == 0 })

	server := stack.StartPostgres(t, stack.PostgresConfig{})
	server.Database("postgres").Exec(t, "CREATE DATABASE "+r.DB.Name)
	r.DB = server.Database(r.DB.Name)
	maps.Copy(r.Properties, r.DB.Connector())
	r.Exec("CREATE TABLE fence (id int PRIMARY KEY);" + strings.ReplaceAll(table("t", 7), "row", "moved"))
	r.Start()
	sink.Launch("sink")
	sink.AwaitEqual("t", "id, v")
	r.Exec("UPDATE t SET v = 'later' WHERE id = 1")
	sink.AwaitEqual("t", "id, v")
}
