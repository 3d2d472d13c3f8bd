package main

import (
	"path/filepath"
	"runtime"
	"strconv"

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
	name   string
	format format
	// start returns at once, so that the caller can watch for the moment at which work begins.
	start func(s *stack.Script, name string, properties stack.Properties) *running
}

// build is a walpost binary to measure.
type build struct{ name, path string }

func (b *bench) walpostConnector(build build) connector {
	start := func(s *stack.Script, name string, properties stack.Properties) *running {
		file := stack.ConnectorFile(s, name, properties, b.kafka.Properties(), b.format.properties(b.registryURL), b.sourceSettings)
		return b.startWalpost(s, build, "connect", file)
	}
	return connector{name: build.name, format: b.format, start: start}
}

func (b *bench) startWalpost(s *stack.Script, build build, args ...string) *running {
	var env []string
	if b.profiles != "" {
		env = append(env, "WALPOST_CPU_PROFILE="+filepath.Join(b.profiles, b.scenario+"-"+build.name+".pprof"))
	}
	process := stack.StartBinary(s, build.path, env, args...)
	return &running{
		pid: process.Pid(),
		checkHealth: func() {
			if process.Exited() {
				s.Fatalf("%s ended with status %d", build.name, process.Wait(s))
			}
		},
		stop: func() {
			if status := process.Stop(s); status != 0 {
				s.Fatalf("%s stopped with status %d", build.name, status)
			}
			if b.verbose {
				s.Logf("%s", process.Log())
			}
		},
	}
}

// tuned is the best of the settings tried for Debezium.
var tuned = stack.Properties{
	"max.batch.size":                     "8192",
	"max.queue.size":                     "32768",
	"poll.interval.ms":                   "10",
	"snapshot.max.threads":               strconv.Itoa(runtime.NumCPU()),
	"producer.override.batch.size":       "1000000",
	"producer.override.linger.ms":        "50",
	"producer.override.compression.type": "lz4",
	"producer.override.max.request.size": "2000000",
}

// serverJVM is what Kafka's start scripts give a Connect worker.
var serverJVM = []string{"-Xms256m", "-Xmx2g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35"}

// debezium starts a Connect worker, which serves all runs of one scenario and so stays warm.
func (b *bench) debezium(s *stack.Script, exactlyOnce bool) connector {
	c := connector{name: "Debezium, at least once", format: b.format}
	group, guarantee := stack.UniqueName(), stack.Properties{}
	worker := stack.Properties{"group.id": group}
	for _, store := range []string{"offset", "config", "status"} {
		worker[store+".storage.topic"] = group + "-" + store
	}
	worker["offset.storage.partitions"], worker["status.storage.partitions"] = "1", "1"
	if exactlyOnce {
		c.name = "Debezium, exactly once"
		worker["exactly.once.source.support"], guarantee["exactly.once.support"] = "enabled", "required"
	}
	if c.format.registered {
		c.name, c.format = c.name+", JSON", formats["json"] // Confluent's converter is not on Maven Central
	}
	connect := stack.StartConnect(s, b.kafka, stack.ConnectConfig{Properties: worker, JVM: serverJVM})
	c.start = func(s *stack.Script, name string, properties stack.Properties) *running {
		created := connect.Submit(s, name, properties, tuned, guarantee, c.format.properties(""))
		return &running{
			pid:         connect.Process(s).Pid(),
			checkHealth: func() { created.AwaitRunning(s) },
			stop:        func() { created.Delete(s) },
		}
	}
	return c
}
