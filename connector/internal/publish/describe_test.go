package publish_test

import (
	"errors"
	"log/slog"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/walpost/walpost/connector/internal/publish"
	"github.com/walpost/walpost/integration/stack"
	"github.com/walpost/walpost/internal/config"
)

func TestMain(m *testing.M) { stack.Main(m) }

func TestASurveyAnswersForTheTopicsThatExistAndLeavesTheRestToBeCreated(t *testing.T) {
	kafka, prefix := stack.SharedKafka(t), stack.UniqueName()
	t.Cleanup(func() { kafka.DeleteTopics(t, prefix) })
	pipeline, err := config.Load(stack.ConnectorFile(t, prefix, kafka.Properties(), stack.Properties{
		"connector.class": "io.debezium.connector.postgresql.PostgresConnector", "plugin.name": "pgoutput", "topic.prefix": prefix,
		"database.hostname": "127.0.0.1", "database.user": "reader", "database.dbname": "shop",
	}), config.Options{})
	stack.Check(t, "loading the configuration", err)
	publisher, err := publish.Connect(t.Context(), pipeline.Source, slog.New(slog.DiscardHandler))
	stack.Check(t, "connecting", err)
	defer publisher.Close()

	names := make([]string, 600) // which takes more than one request
	for i := range names {
		names[i] = prefix + ".t" + strconv.Itoa(i)
	}
	missing, existing := names[0], names[len(names)-1]
	kafka.CreateTopic(t, existing, 1, stack.Properties{"cleanup.policy": "delete", "max.message.bytes": "5000"})
	admin := kafka.Admin(t)
	stack.Eventually(t, func() error { // The broker learns of a topic after it has answered.
		ends, err := admin.ListEndOffsets(t.Context(), existing)
		return errors.Join(err, ends.Error())
	})
	publisher.Topics.Survey(t.Context(), names)
	_, err = admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "max.message.bytes", Value: new("6000")}}, existing)
	stack.Check(t, "changing what a second request would find", err)

	topic, err := publisher.Topics.Table(t.Context(), existing, true)
	stack.Check(t, "finding a topic", err)
	if topic.Created || topic.Compacted || topic.Limit != 5000 {
		t.Errorf("got %+v, want the topic as it was surveyed", *topic)
	}
	topic, err = publisher.Topics.Table(t.Context(), missing, true)
	stack.Check(t, "creating a topic", err)
	if !topic.Created || !topic.Compacted {
		t.Errorf("got %+v, want a new compacted topic", *topic)
	}
}
