package kafka

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/walpost/walpost/internal/cluster"
)

// Described is some of a topic's settings by name, or why they could not be read.
type Described struct {
	Settings map[string]string
	Err      error
}

// DescribeTopics reads the named settings of each topic, in few requests. If one of those fails it returns what it has.
func DescribeTopics(ctx context.Context, client *kgo.Client, topics []string, settings ...string) (map[string]Described, error) {
	const perRequest = 500
	all := make(map[string]Described, len(topics))
	for some := range slices.Chunk(topics, perRequest) {
		request := kmsg.NewPtrDescribeConfigsRequest()
		for _, topic := range some {
			request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{
				ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: settings,
			})
		}
		response, err := request.RequestWith(ctx, client)
		if err != nil {
			return all, err
		}
		for _, resource := range response.Resources {
			described := Described{Settings: map[string]string{}, Err: kerr.ErrorForCode(resource.ErrorCode)}
			for _, setting := range resource.Configs {
				if setting.Value != nil {
					described.Settings[setting.Name] = *setting.Value
				}
			}
			all[resource.ResourceName] = described
		}
	}
	return all, nil
}

// DescribeTopic is [DescribeTopics] for one. The error for a missing topic is [kerr.UnknownTopicOrPartition].
func DescribeTopic(ctx context.Context, client *kgo.Client, topic string, settings ...string) (map[string]string, error) {
	return cluster.RetryUnknown(ctx, client, topic, func() (map[string]string, error) {
		all, err := DescribeTopics(ctx, client, []string{topic}, settings...)
		if err != nil {
			return nil, err
		}
		described, answered := all[topic]
		if !answered {
			return nil, kerr.UnknownTopicOrPartition
		}
		return described.Settings, described.Err
	})
}
