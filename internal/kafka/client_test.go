package kafka

import (
	"log/slog"
	"net"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/walpost/walpost/internal/config"
)

func TestABootstrapServerThatHangsUpIsPassedOver(t *testing.T) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close()
	// A load balancer with a dead broker behind it.
	dead, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer dead.Close()
	go func() {
		for conn, err := dead.Accept(); err == nil; conn, err = dead.Accept() {
			_, _ = conn.Read(make([]byte, 1024))
			_ = conn.Close()
		}
	}()

	for range 8 { // The client picks among them at random.
		cfg := config.Kafka{Brokers: append([]string{dead.Addr().String()}, cluster.ListenAddrs()...)}
		client, err := Connect(t.Context(), cfg, slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		client.Close()
	}
}
