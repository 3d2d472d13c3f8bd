package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// LimitSetting is the topic setting that limits the size of a record.
	LimitSetting = "max.message.bytes"
	// DefaultLimit is Kafka's default for that setting.
	DefaultLimit = 1048588
	// LargeLimit is the limit that walpost asks for.
	LargeLimit = 8 << 20
)

// TopicSpec is a topic to create. A count of -1 leaves the count to the broker.
type TopicSpec struct {
	Name       string
	Partitions int32
	Replicas   int16
	// Settings are required: without them the topic is not created.
	Settings map[string]string
	// Tuning has settings that are left out if the cluster refuses them, as the policies of hosted services do.
	Tuning map[string]string
	// Large asks for records of [LargeLimit], or as near as the cluster allows, unless Settings has a limit.
	Large bool
}

// QueueSpec is a topic for signals or requests. Compaction would drop those that wait behind another with their key.
func QueueSpec(name string, replicas int16) TopicSpec {
	settings := map[string]string{"cleanup.policy": "delete"}
	return TopicSpec{Name: name, Partitions: 1, Replicas: replicas, Settings: settings}
}

// Creator creates topics with as much of their tuning as the cluster accepts. It is safe for concurrent use.
type Creator struct {
	admin *kadm.Client

	mu sync.Mutex
	// accepted has the result of [Creator.Negotiate] for each kind of spec, since many tables share one kind.
	accepted map[string]map[string]string
}

// NewCreator returns a creator that uses client.
func NewCreator(client *kgo.Client) *Creator {
	return &Creator{admin: kadm.NewClient(client), accepted: map[string]map[string]string{}}
}

// Create creates a topic. The error for a topic that exists is kerr.TopicAlreadyExists.
func (c *Creator) Create(ctx context.Context, spec TopicSpec) (kadm.CreateTopicResponse, error) {
	settings, err := c.Negotiate(ctx, spec)
	if err != nil {
		return kadm.CreateTopicResponse{}, err
	}
	response, err := c.admin.CreateTopic(ctx, spec.Partitions, spec.Replicas, pointers(settings), spec.Name)
	return response, withMessage(err, response.ErrMessage)
}

// Negotiate finds by dry runs the settings with which a missing topic would be created.
// The caller must not change them.
func (c *Creator) Negotiate(ctx context.Context, spec TopicSpec) (map[string]string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	kind := fmt.Sprint(spec.Settings, spec.Tuning, spec.Large)
	if settings, ok := c.accepted[kind]; ok {
		return settings, nil
	}
	plain, err := c.dryRun(ctx, spec, spec.Settings)
	if err != nil {
		return nil, err
	}
	limit := plain.Configs[LimitSetting]
	settings, err := tune(spec, limit.MaybeValue(), func(settings map[string]string) error {
		_, err := c.dryRun(ctx, spec, settings)
		return err
	})
	if err == nil {
		c.accepted[kind] = settings
	}
	return settings, err
}

func (c *Creator) dryRun(
	ctx context.Context, spec TopicSpec, settings map[string]string,
) (kadm.CreateTopicResponse, error) {
	responses, err := c.admin.ValidateCreateTopics(ctx, spec.Partitions, spec.Replicas, pointers(settings), spec.Name)
	if err != nil {
		return kadm.CreateTopicResponse{}, err
	}
	response := responses[spec.Name]
	return response, withMessage(response.Err, response.ErrMessage)
}

// Tune gives a topic that exists the settings of a spec, with as much of the tuning as the cluster accepts.
// limit is the topic's present max.message.bytes, which is never lowered. Tune returns the settings that it set.
func (c *Creator) Tune(ctx context.Context, spec TopicSpec, limit int) (map[string]string, error) {
	type request = func(context.Context, []kadm.AlterConfig, ...string) (kadm.AlterConfigsResponses, error)
	alter := func(send request, settings map[string]string) error {
		var changes []kadm.AlterConfig
		for name, value := range pointers(settings) {
			changes = append(changes, kadm.AlterConfig{Name: name, Value: value})
		}
		responses, err := send(ctx, changes, spec.Name)
		if err != nil || len(responses) == 0 {
			return err
		}
		return withMessage(responses[0].Err, responses[0].ErrMessage)
	}
	settings, err := tune(spec, strconv.Itoa(limit), func(settings map[string]string) error {
		return alter(c.admin.ValidateAlterTopicConfigs, settings)
	})
	if err != nil || len(settings) == 0 {
		return nil, err
	}
	return settings, alter(c.admin.AlterTopicConfigs, settings)
}

// tune returns a spec's required settings, with all of its tuning that try accepts.
// limit is the max.message.bytes that the topic has without tuning.
func tune(spec TopicSpec, limit string, try func(map[string]string) error) (map[string]string, error) {
	settings := map[string]string{}
	maps.Copy(settings, spec.Settings)
	var failure error
	accept := func(name, value string) bool {
		trial := maps.Clone(settings)
		trial[name] = value
		if failure != nil {
			return false
		}
		err := try(trial)
		if err == nil {
			settings = trial
		} else if !refusesSetting(err) {
			failure = err
		}
		return err == nil
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Tuning)) {
		if _, required := spec.Settings[name]; required || accept(name, spec.Tuning[name]) {
			continue
		}
		if name == "segment.bytes" {
			const lowestHosted = 50 << 20 // A small segment is still far better than the default of 1 GB.
			accept(name, strconv.Itoa(lowestHosted))
		}
	}
	if _, required := spec.Settings[LimitSetting]; spec.Large && !required {
		lowest, err := strconv.Atoi(limit)
		if err != nil {
			lowest = DefaultLimit
		}
		searchLimit(lowest, func(n int) bool { return accept(LimitSetting, strconv.Itoa(n)) })
	}
	return settings, failure
}

// searchLimit offers limits above lowest. The last one that is accepted is the highest, up to [LargeLimit].
func searchLimit(lowest int, accept func(int) bool) {
	if lowest >= LargeLimit || accept(LargeLimit) {
		return
	}
	const step = 16 << 10
	for low, high := lowest/step, LargeLimit/step; high-low > 1; {
		middle := (low + high) / 2
		if accept(middle * step) {
			low = middle
		} else {
			high = middle
		}
	}
}

func refusesSetting(err error) bool {
	return errors.Is(err, kerr.PolicyViolation) || errors.Is(err, kerr.InvalidConfig) ||
		errors.Is(err, kerr.InvalidRequest)
}

// withMessage adds the broker's own words to its error.
func withMessage(err error, message string) error {
	if err == nil || message == "" {
		return err
	}
	return fmt.Errorf("%w %s", err, message)
}

func pointers(settings map[string]string) map[string]*string {
	all := make(map[string]*string, len(settings))
	for name, value := range settings {
		all[name] = &value
	}
	return all
}
