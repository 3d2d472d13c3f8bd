package cluster

import (
	"errors"
	"maps"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
)

var spec = TopicSpec{
	Settings: map[string]string{"cleanup.policy": "compact", "segment.ms": "1"},
	Tuning:   map[string]string{"segment.ms": "2", "segment.bytes": "1000", "min.compaction.lag.ms": "3"},
	Large:    true,
}

func TestTuneKeepsWhatThePolicyAllows(t *testing.T) {
	for name, c := range map[string]struct {
		limit   string
		refuses func(name string, n int) bool
		want    map[string]string
	}{
		"no policy": {"1048588", func(string, int) bool { return false },
			map[string]string{"segment.bytes": "1000", "min.compaction.lag.ms": "3", LimitSetting: "8388608"}},
		"a default limit that is higher": {"20000000", func(name string, _ int) bool { return name == "segment.bytes" },
			map[string]string{"min.compaction.lag.ms": "3"}},
		"bounds": {"", func(name string, n int) bool {
			return name == "segment.bytes" && n < 50<<20 || name == LimitSetting && n > 5<<20+1
		}, map[string]string{"segment.bytes": "52428800", "min.compaction.lag.ms": "3", LimitSetting: "5242880"}},
		"no tuning at all": {"1048588", func(name string, _ int) bool { return spec.Settings[name] == "" },
			map[string]string{}},
	} {
		got, err := tune(spec, c.limit, func(settings map[string]string) error {
			for name, value := range settings {
				if n, _ := strconv.Atoi(value); c.refuses(name, n) {
					return kerr.PolicyViolation
				}
			}
			return nil
		})
		maps.Copy(c.want, spec.Settings)
		if err != nil || !maps.Equal(got, c.want) {
			t.Errorf("%s: got %v, %v, want %v", name, got, err, c.want)
		}
	}
}

func TestTuneDoesNotTakeAnOutageForARefusal(t *testing.T) {
	_, err := tune(spec, "", func(map[string]string) error { return kerr.RequestTimedOut })
	if !errors.Is(err, kerr.RequestTimedOut) {
		t.Errorf("got %v", err)
	}
}
