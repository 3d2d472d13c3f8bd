package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/walpost/walpost/internal/retry"
)

// ConfirmMissing returns those of the topics that really do not exist. A broker that is starting, or that lags behind
// the controller, calls a topic unknown although it exists, so one reply proves nothing.
//
// The controller is asked, by a dry run of creating the topics. For a principal that may not create them, every
// broker is asked several times instead.
func ConfirmMissing(ctx context.Context, client *kgo.Client, topics ...string) ([]string, error) {
	const perRequest = 100 // A controller limits the partitions that one request may ask for.
	var missing, unsure []string
	for some := range slices.Chunk(topics, perRequest) {
		request := kmsg.NewPtrCreateTopicsRequest()
		request.ValidateOnly = true
		for _, name := range some {
			topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: 1, ReplicationFactor: -1}
			request.Topics = append(request.Topics, topic)
		}
		response, err := request.RequestWith(ctx, client)
		if err != nil {
			return nil, fmt.Errorf("asking the controller whether topic %s exists: %w", some[0], err)
		}
		for _, topic := range response.Topics {
			switch topic.ErrorCode {
			case 0:
				missing = append(missing, topic.Topic)
			case kerr.TopicAlreadyExists.Code:
			default:
				unsure = append(unsure, topic.Topic)
			}
		}
	}
	unsure, err := unknownToAllBrokers(ctx, client, unsure)
	return append(missing, unsure...), err
}

// unknownToAllBrokers returns the topics that no broker has known for two seconds.
func unknownToAllBrokers(ctx context.Context, client *kgo.Client, topics []string) ([]string, error) {
	const rounds, pause = 5, 500 * time.Millisecond
	for round := 0; round < rounds && len(topics) > 0; round++ {
		if round > 0 && retry.Sleep(ctx, pause) != nil {
			return nil, ctx.Err()
		}
		answered, failure := false, error(kerr.BrokerNotAvailable)
		for _, broker := range client.DiscoveredBrokers() {
			response, err := metadataOf(topics).RequestWith(ctx, broker)
			if err != nil {
				failure = err
				continue
			}
			answered = true
			for _, topic := range response.Topics {
				if topic.Topic != nil && topic.ErrorCode != kerr.UnknownTopicOrPartition.Code {
					topics = slices.DeleteFunc(topics, func(name string) bool { return name == *topic.Topic })
				}
			}
		}
		if !answered {
			return nil, fmt.Errorf("asking the brokers whether topic %s exists: %w", topics[0], failure)
		}
	}
	return topics, nil
}

// metadataOf returns a request for the metadata of topics, which creates none of them.
func metadataOf(topics []string) *kmsg.MetadataRequest {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = make([]kmsg.MetadataRequestTopic, len(topics)) // nil would ask for all
	for i := range topics {
		request.Topics[i].Topic = &topics[i]
	}
	return request
}

// RetryUnknown calls ask again for as long as it reports an unknown topic that does exist. It returns
// kerr.UnknownTopicOrPartition only for a topic that is confirmed to be missing.
func RetryUnknown[T any](ctx context.Context, client *kgo.Client, topic string, ask func() (T, error)) (T, error) {
	const limit = 30 * time.Second
	deadline, backoff := time.Now().Add(limit), retry.Backoff{Max: time.Second}
	for {
		result, err := ask()
		if !errors.Is(err, kerr.UnknownTopicOrPartition) {
			return result, err
		}
		missing, confirmErr := ConfirmMissing(ctx, client, topic)
		switch {
		case confirmErr != nil:
			return result, confirmErr
		case len(missing) > 0:
			return result, err
		case time.Now().After(deadline) || !backoff.Wait(ctx):
			return result, fmt.Errorf("topic %s exists, but a broker does not know it: %w", topic, kerr.LeaderNotAvailable)
		}
	}
}
