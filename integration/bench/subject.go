package main

import (
	"cmp"
	"path/filepath"
	"strings"

	"github.com/walpost/walpost/integration/stack"
)

// running is a subject at work.
type running struct {
	pid         int
	checkHealth func() // fails the script if the subject has failed
	stop        func()
}

// connector is walpost or Debezium.
type connector struct {
	subject // which does not run yet
	format  *format
	// start returns at once, so that the caller can watch for the moment at which work begins.
	start func(s *stack.Script, name string, properties stack.Properties) *running
}

// build is a walpost binary to measure.
type build struct{ name, path string }

// variant is a way to run walpost, other than a scenario's own. Its zero value is no change.
type variant struct {
	name   string
	role   role
	format *format
}

var (
	inAvro      = variant{name: "Avro", role: "avro", format: formats["avro"]}
	transformed = variant{name: "transforms", role: "transformed", format: flattened}
)

// walposts returns a connector for each chosen build.
func (b *bench) walposts(v variant) (connectors []connector) {
	for _, build := range b.builds {
		connectors = append(connectors, b.walpostConnector(build, v))
	}
	return connectors
}

func (b *bench) walpostConnector(build build, v variant) connector {
	c := connector{subject: subject{name: build.name, role: cmp.Or(v.role, product), build: build.name}, format: cmp.Or(v.format, b.format)}
	if v.name != "" {
		c.name += ", " + v.name
	}
	c.start = func(s *stack.Script, name string, properties stack.Properties) *running {
		file := stack.ConnectorFile(s, name, properties, b.kafka.Properties(), c.format.properties(b.registryURL), b.sourceSettings)
		return b.startWalpost(s, build.path, c.name, "connect", file)
	}
	return c
}

func (b *bench) startWalpost(s *stack.Script, path, name string, args ...string) *running {
	var env []string
	if b.profiles != "" {
		file := strings.NewReplacer(",", "", " ", "-").Replace(b.scenario + " " + name + ".pprof")
		env = append(env, "WALPOST_CPU_PROFILE="+filepath.Join(b.profiles, file))
	}
	process := stack.StartBinary(s, path, env, args...)
	return &running{
		pid: process.Pid(),
		checkHealth: func() {
			if process.Exited() {
				s.Fatalf("%s ended with status %d", name, process.Wait(s))
			}
		},
		stop: func() {
			if status := process.Stop(s); status != 0 {
				s.Fatalf("%s stopped with status %d", name, status)
			}
			if b.verbose {
				s.Logf("%s", process.Log())
			}
		},
	}
}
