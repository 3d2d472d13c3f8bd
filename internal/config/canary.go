package config

import "time"

var canaryProperty = property{
	name: "canary.interval.ms", def: "10000",
	doc: "The time between the [canaries](monitoring.md#the-canary) by which sinks tell how fresh they are: at least 100, or 0 for none.",
}

func readCanary(s *settings) time.Duration {
	const least = 100 * time.Millisecond
	interval := s.millis(canaryProperty.name)
	if interval != 0 && interval < least {
		s.fail(canaryProperty.name, "must be at least %d, or 0 for no canaries", least.Milliseconds())
	}
	return interval
}
