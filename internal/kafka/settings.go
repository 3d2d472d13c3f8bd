package kafka

import "github.com/twmb/franz-go/pkg/kadm"

// Settings returns those of a topic or broker by name.
func Settings(resource kadm.ResourceConfig) map[string]string {
	settings := map[string]string{}
	for _, setting := range resource.Configs {
		settings[setting.Key] = setting.MaybeValue()
	}
	return settings
}
