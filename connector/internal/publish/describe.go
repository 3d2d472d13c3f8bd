package publish

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Survey describes many topics in a few requests, so that each table's first change need not wait for one of its own.
// A topic that is missing or cannot be described is left for the time that it is needed.
func (t *Topics) Survey(ctx context.Context, names []string) {
	const perRequest = 500
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	surveyed := map[string]*Topic{}
	for some := range slices.Chunk(names, perRequest) {
		resources, _ := t.askFor(ctx, some...)
		for _, resource := range resources {
			if resource.ErrorCode == 0 {
				surveyed[resource.ResourceName] = topicOf(resource)
			}
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.surveyed = surveyed
}

func (t *Topics) takeSurveyed(name string) *Topic {
	t.mu.Lock()
	defer t.mu.Unlock()
	topic := t.surveyed[name]
	delete(t.surveyed, name)
	return topic
}

func (t *Topics) describe(ctx context.Context, name string) (*Topic, error) {
	resources, err := t.askFor(ctx, name)
	switch {
	case err != nil:
		return nil, err
	case len(resources) == 0:
		return nil, kerr.UnknownTopicOrPartition
	}
	return topicOf(resources[0]), kerr.ErrorForCode(resources[0].ErrorCode)
}

// askFor returns those settings of some topics that a [Topic] has.
func (t *Topics) askFor(ctx context.Context, names ...string) ([]kmsg.DescribeConfigsResponseResource, error) {
	request := kmsg.NewPtrDescribeConfigsRequest()
	for _, name := range names {
		request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name, ConfigNames: []string{"cleanup.policy", "max.message.bytes"},
		})
	}
	response, err := request.RequestWith(ctx, t.client)
	if err != nil {
		return nil, err
	}
	return response.Resources, nil
}

func topicOf(resource kmsg.DescribeConfigsResponseResource) *Topic {
	settings := map[string]string{}
	for _, setting := range resource.Configs {
		if setting.Value != nil {
			settings[setting.Name] = *setting.Value
		}
	}
	topic := &Topic{Name: resource.ResourceName, Limit: defaultLimit}
	topic.take(settings)
	return topic
}

// take sets what is among a topic's settings.
func (t *Topic) take(settings map[string]string) {
	if policy, ok := settings["cleanup.policy"]; ok {
		t.Compacted = strings.Contains(policy, "compact")
	}
	if limit, err := strconv.Atoi(settings["max.message.bytes"]); err == nil {
		t.Limit = min(limit, highestLimit)
	}
}
