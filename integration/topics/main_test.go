//go:build topics

// Package topics tests the connector against what operators and hosted services do to its topics.
package topics

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func TestMain(m *testing.M) { audit.Main(m) }

type properties = stack.Properties

var noData = properties{"snapshot.mode": "no_data"}

// table creates a table with n rows.
func table(name string, n int) string {
	return fmt.Sprintf("CREATE TABLE %s (id int PRIMARY KEY, v text); "+
		"INSERT INTO %[1]s SELECT i, 'row ' || i || '.' FROM generate_series(1, %d) i;", name, n)
}

// randomText is SQL for text of some megabytes that compression cannot shrink much.
func randomText(megabytes int) string {
	return fmt.Sprintf("(SELECT string_agg(md5(i::text), '') FROM generate_series(1, %d) i)", megabytes<<20/32)
}

func offsetsTopic(r *audit.Rig) string { return "__walpost-offsets." + r.DB.Name }
func controlTopic(r *audit.Rig) string { return "__walpost-control." + r.DB.Name }
func requestTopic(r *audit.Rig) string { return "__walpost-requests." + r.DB.Name }

// topicID is empty for a missing topic.
func topicID(r *audit.Rig, admin *kadm.Client, topic string) string {
	details, err := admin.ListTopics(r.Context(), topic)
	if err != nil || !details.Has(topic) {
		return ""
	}
	return details[topic].ID.String()
}

// deleteTopics returns once the broker no longer has the topics, although walpost may have created them again.
func deleteTopics(r *audit.Rig, topics ...string) {
	r.Helper()
	admin := r.Kafka.Admin(r)
	for _, topic := range topics {
		id := topicID(r, admin, topic)
		_, err := admin.DeleteTopic(r.Context(), topic)
		stack.Check(r, "deleting "+topic, err)
		stack.Await(r, topic+" to go", func() bool { return topicID(r, admin, topic) != id })
	}
}

// autoCreate has the broker create a topic with its defaults, as it does for any consumer that asks.
func autoCreate(r *audit.Rig, topic string) {
	r.Helper()
	client := r.Kafka.Client(r)
	stack.Await(r, "the broker to create "+topic, func() bool {
		request := kmsg.NewPtrMetadataRequest()
		request.AllowAutoTopicCreation, request.Topics = true, []kmsg.MetadataRequestTopic{{Topic: &topic}}
		response, err := request.RequestWith(r.Context(), client)
		return err == nil && response.Topics[0].ErrorCode == 0
	})
}

func addPartitions(r *audit.Rig, topic string, total int) {
	r.Helper()
	admin := r.Kafka.Admin(r)
	responses, err := admin.UpdatePartitions(r.Context(), total, topic)
	stack.Check(r, "adding partitions", cmp.Or(err, responses.Error()))
	stack.Await(r, "the new partitions", func() bool {
		ends, err := admin.ListEndOffsets(r.Context(), topic)
		return err == nil && ends.Error() == nil && len(ends[topic]) == total
	})
}

// purge removes all of a topic's records. Kafka allows that only while the policy includes delete.
func purge(r *audit.Rig, topic string) {
	r.Helper()
	admin := r.Kafka.Admin(r)
	_, settings := r.TopicSettings(topic)
	r.SetTopic(topic, "cleanup.policy", "delete")
	stack.Eventually(r, func() error {
		ends, err := admin.ListEndOffsets(r.Context(), topic)
		if err != nil {
			return err
		}
		responses, err := admin.DeleteRecords(r.Context(), ends.Offsets())
		return errors.Join(err, responses.Error())
	})
	r.SetTopic(topic, "cleanup.policy", settings["cleanup.policy"])
}

// records returns what a topic still has of its committed records.
func records(r *audit.Rig, topic string) []*kgo.Record {
	r.Helper()
	admin := r.Kafka.Admin(r)
	starts, _ := admin.ListStartOffsets(r.Context(), topic) // A topic that is being created has none.
	ends, _ := admin.ListCommittedOffsets(r.Context(), topic)
	for partition, end := range ends[topic] {
		if start := starts[topic][partition].Offset; start > 0 && start >= end.Offset {
			return nil // Reading a purged partition would wait for its next record.
		}
	}
	return r.Records(topic)
}

// awaitMirror waits until a table's topic replays to the table.
func awaitMirror(r *audit.Rig, table string) {
	r.Helper()
	want := r.Rows("SELECT * FROM " + table)
	r.Walpost.Eventually(r, func() error {
		if got := audit.Replay(r.Decode(records(r, r.Topic(table)))); !slices.Equal(got, want) {
			return fmt.Errorf("the topic of %s replays to %d rows, which are not the table's %d", table, len(got), len(want))
		}
		return nil
	})
}

// floor is what the tests read of one.
type floor struct{ Topic, TopicID, Request, Version string }

// floors returns those of a table, for a request if id is not empty.
func floors(r *audit.Rig, table, id string) (found []floor) {
	r.Helper()
	for _, record := range records(r, controlTopic(r)) {
		var control struct{ Floor *floor }
		r.Unmarshal(record.Value, &control)
		if f := control.Floor; f != nil && f.Topic == r.Topic(table) && (id == "" || f.Request == id) {
			found = append(found, *f)
		}
	}
	return found
}

func awaitFloor(r *audit.Rig, table, id string) floor {
	r.Helper()
	r.Await("a floor of "+table, func() bool { return len(floors(r, table, id)) > 0 })
	return floors(r, table, id)[0]
}

// schemasAndFloors returns the latest value of each such key of the control topic.
func schemasAndFloors(r *audit.Rig) map[string]string {
	r.Helper()
	latest := map[string]string{}
	for _, record := range records(r, controlTopic(r)) {
		latest[string(record.Key)] = string(record.Value)
	}
	maps.DeleteFunc(latest, func(key, _ string) bool {
		return !strings.HasPrefix(key, "table ") && !strings.HasPrefix(key, "floor ")
	})
	return latest
}

// commitOf returns the first part of a version.
func commitOf(r *audit.Rig, version string) uint64 {
	r.Helper()
	var parts []json.Number
	var commit uint64
	r.Unmarshal([]byte(version), &parts)
	r.Unmarshal([]byte(parts[0]), &commit)
	return commit
}

// awaitStatus waits until the output of `walpost status` has a text, or until it does not.
func awaitStatus(r *audit.Rig, text string, wanted bool) {
	r.Helper()
	r.Await(fmt.Sprintf("a status in which %q is %t", text, wanted), func() bool {
		status := r.Command("status")
		return status.Wait(r) == 0 && strings.Contains(status.Stdout(), text) == wanted
	})
}

func policyOf(r *audit.Rig, topic string) string {
	r.Helper()
	partitions, settings := r.TopicSettings(topic)
	return fmt.Sprint(partitions, " ", settings["cleanup.policy"])
}
