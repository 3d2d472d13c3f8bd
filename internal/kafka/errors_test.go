package kafka

import (
	"errors"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestRequestToALeaderThatIsGoneIsRetried(t *testing.T) {
	cluster := kfake.MustCluster(kfake.NumBrokers(1))
	defer cluster.Close()
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()

	for name, leader := range map[string]int{"not elected": -1, "not in the cluster": 7} {
		_, err := client.Broker(leader).Request(t.Context(), kmsg.NewPtrFetchRequest())
		sharded := &kadm.ShardErrors{Errs: []kadm.ShardError{{Err: err}}}
		for _, err := range []error{err, fmt.Errorf("reading: %w; try again", err), sharded} {
			if !Transient(err) || !Caused(err) {
				t.Errorf("a leader that is %s: %q should be a passing fault of Kafka", name, err)
			}
		}
	}
	if err := errors.New("invalid input for an enum: unknown broker"); Transient(err) {
		t.Errorf("%q should be final", err)
	}
}
