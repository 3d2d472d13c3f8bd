//go:build chaos

// Package chaos runs the connector and two sinks under a seeded workload and seeded faults, and has package audit
// judge what arrived. docs/guarantees.md describes it.
package chaos

import (
	"flag"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

var (
	seed     = flag.Uint64("seed", 1, "decides the workload and the faults")
	atLeast  = flag.Int("faults", 0, "go on until there have been this many faults, and not only one of each kind")
	limit    = flag.Duration("for", 0, "but add no more after this long")
	only     = flag.String("only", "", "a regular expression for the faults to use")
	detector = flag.Bool("detector", true, "build walpost with the race detector, which needs a C compiler")
	binary   = flag.String("binary", "", "a walpost, built with -tags=failpoints, to use instead")
	given    = flag.String("brokers", "", "running brokers to use as they are, in place of a cluster to harm and upgrade")
	logs     = flag.String("logs", "", "a folder for the logs of walpost and the list of faults")
)

func TestMain(m *testing.M) { audit.Main(m) }

func TestNothingIsLostOrDoubledUnderFaults(t *testing.T) {
	t.Parallel()              // and so after the other tests
	path, built := subject(t) // while the brokers start
	brokers := brokersFor(t)
	built()
	s := newSystem(t, layout{binary: path, brokers: brokers, sinks: []string{replica, whole}})
	s.begin()

	lanes := s.lanes(regexp.MustCompile(*only))
	s.inflict(lanes, 1, *atLeast/2, *limit/2)
	s.upgradeTransactions()
	s.inflict(lanes, 2, *atLeast, *limit)

	s.judge()
}

// This test has one broker of its own, whose files the operator can restore.
func TestCopiesComeRightAfterAnOperatorsMistakes(t *testing.T) {
	path, built := subject(t)
	broker := stack.StartKafka(t, stack.KafkaConfig{})
	built()
	s := newSystem(t, layout{
		binary: path, brokers: []*stack.Kafka{broker}, sinks: []string{replica, whole}, operator: true,
		properties: stack.Properties{"snapshot.mode": "when_needed"},
	})
	s.begin()
	s.inflict(s.operatorLanes(regexp.MustCompile(*only)), 2, *atLeast, *limit)
	s.judgeCopies()
}

// subject returns the walpost that -binary names, or starts to build one.
func subject(t *testing.T) (path string, await func()) {
	if *binary != "" {
		return *binary, func() {}
	}
	return build(t, *detector)
}

// build starts to build a walpost that has its failpoints.
func build(t *testing.T, race bool, flags ...string) (path string, await func()) {
	path = filepath.Join(stack.TempDir(t), "walpost")
	cmd := exec.Command("go", "build", "-tags=failpoints", "-o", path)
	if race {
		cmd.Args, cmd.Env = append(cmd.Args, "-race"), append(cmd.Environ(), "CGO_ENABLED=1")
	}
	cmd.Args = append(append(cmd.Args, flags...), "github.com/walpost/walpost/cmd/walpost")
	building := stack.StartProcess(t, "go build", cmd)
	return path, func() {
		if <-building.Done(); building.Wait(t) != 0 {
			t.Fatal("walpost could not be built")
		}
	}
}
