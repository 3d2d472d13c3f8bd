package kafka

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestOnlyARangeWithoutRecordsIsHollow(t *testing.T) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "orders"))
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close()
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.DefaultProduceTopic("orders"))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if err := client.ProduceSync(t.Context(), kgo.StringRecord("a"), kgo.StringRecord("b")).FirstErr(); err != nil {
		t.Fatal(err)
	}
	// An end beyond the last record is what a reader sees once compaction has removed those before it.
	for from, want := range []bool{false, false, true} {
		if got, err := Hollow(t.Context(), client, "orders", 0, int64(from), 5); got != want || err != nil {
			t.Errorf("from offset %d it gives %t, %v", from, got, err)
		}
	}
}
