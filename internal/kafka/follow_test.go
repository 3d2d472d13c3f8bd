package kafka

import (
	"log/slog"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/internal/config"
)

func TestAFollowerPassesRecordsThatRetentionHasRemoved(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "control"))
	check(err)
	defer cluster.Close()
	var last string
	cfg, log := config.Kafka{Brokers: cluster.ListenAddrs()}, slog.New(slog.DiscardHandler)
	follower, err := Follow(t.Context(), cfg, log, "control", Whole, func(record *kgo.Record) error {
		last = string(record.Value)
		return nil
	})
	check(err)
	defer follower.Close()
	produce := func(value string) {
		check(follower.ProduceSync(t.Context(), &kgo.Record{Topic: "control", Value: []byte(value)}).FirstErr())
	}

	follower.PauseFetchTopics("control")
	produce("first")
	produce("second")
	admin := kadm.NewClient(follower.Client)
	ends, err := admin.ListEndOffsets(t.Context(), "control")
	check(err)
	_, err = admin.DeleteRecords(t.Context(), ends.Offsets())
	check(err)
	check(follower.Update(t.Context()))

	follower.ResumeFetchTopics("control")
	produce("third")
	check(follower.Update(t.Context()))
	if last != "third" {
		t.Errorf("the last record is %q", last)
	}
}
