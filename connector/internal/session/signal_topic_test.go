package session

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/walpost/walpost/internal/config"
)

func TestDebeziumsSignalsAreRepeatedOnlyIfItsGroupIsNotOursToRead(t *testing.T) {
	for answer, want := range map[*kerr.Error]string{kerr.UnknownServerError: "new", kerr.GroupAuthorizationFailed: "old"} {
		t.Run(answer.Message, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			log := slog.New(slog.DiscardHandler)
			cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "signals"))
			if err != nil {
				t.Fatal(err)
			}
			defer cluster.Close()
			client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.DefaultProduceTopic("signals"))
			if err != nil {
				t.Fatal(err)
			}
			defer client.Close()
			if err := client.ProduceSync(ctx, kgo.StringRecord("old"), kgo.StringRecord("new")).FirstErr(); err != nil {
				t.Fatal(err)
			}
			cfg := &config.Source{Signals: config.Signals{Topic: "signals", Group: "kafka-signal", Kafka: config.Kafka{Brokers: cluster.ListenAddrs()}}}
			if err := handSignalsBack(ctx, &cfg.Signals, log, 1); err != nil {
				t.Fatal(err)
			}
			cluster.ControlKey(kmsg.OffsetFetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
				response := request.ResponseKind().(*kmsg.OffsetFetchResponse)
				response.Groups = []kmsg.OffsetFetchResponseGroup{{Group: cfg.Signals.Group, ErrorCode: answer.Code}}
				return response, nil, true // once
			})

			records := make(chan *kgo.Record)
			var reader sync.WaitGroup
			reader.Go(func() { _ = readSignalTopic(ctx, cfg, log, 0, records) })
			defer reader.Wait()
			defer cancel()
			select {
			case first := <-records:
				if string(first.Value) != want {
					t.Errorf("the first signal is the %s one", first.Value)
				}
			case <-ctx.Done():
				t.Error("no signal has come")
			}
		})
	}
}
