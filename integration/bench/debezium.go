package main

import (
	"runtime"
	"strconv"

	"github.com/walpost/walpost/integration/stack"
)

// tuning is one way to set Debezium up.
type tuning struct {
	exactlyOnce bool
	properties  stack.Properties
}

// fastest is the best for throughput of the settings tried. Exactly once is slower.
var fastest = tuning{properties: stack.Properties{
	"max.batch.size":                     "8192",
	"max.queue.size":                     "32768",
	"poll.interval.ms":                   "10",
	"snapshot.max.threads":               strconv.Itoa(runtime.NumCPU()),
	"producer.override.batch.size":       "1000000",
	"producer.override.linger.ms":        "50",
	"producer.override.compression.type": "lz4",
	"producer.override.max.request.size": "2000000",
}}

// eager is the best for latency, under the guarantee that walpost gives.
var eager = tuning{exactlyOnce: true, properties: stack.Properties{
	"poll.interval.ms":                   "5",
	"producer.override.linger.ms":        "0",
	"producer.override.compression.type": "lz4",
}}

// debezium starts a Connect worker, which serves all runs of one scenario and so stays warm.
func (b *bench) debezium(s *stack.Script, f *format, t tuning) connector {
	worker := b.startWorker(s, t)
	return debeziumIn(func(*stack.Script) *stack.Connect { return worker }, f, t)
}

// coldDebezium starts a worker for each run.
func (b *bench) coldDebezium() connector {
	return debeziumIn(func(s *stack.Script) *stack.Connect { return b.startWorker(s, fastest) }, b.format, fastest)
}

func (b *bench) startWorker(s *stack.Script, t tuning) *stack.Connect {
	group := stack.UniqueName()
	worker := stack.Properties{"group.id": group, "offset.storage.partitions": "1", "status.storage.partitions": "1"}
	for _, store := range []string{"offset", "config", "status"} {
		worker[store+".storage.topic"] = group + "-" + store
	}
	if t.exactlyOnce {
		worker["exactly.once.source.support"] = "enabled"
	}
	return stack.StartConnect(s, b.kafka, stack.ConnectConfig{Properties: worker, JVM: workerJVM})
}

func debeziumIn(worker func(*stack.Script) *stack.Connect, f *format, t tuning) connector {
	c := connector{subject: subject{name: "Debezium, at least once", role: baseline}, format: f}
	guarantee := stack.Properties{}
	if t.exactlyOnce {
		c.name, guarantee["exactly.once.support"] = "Debezium, exactly once", "required"
	}
	if f.registered {
		c.name, c.format = c.name+", JSON", formats["json"] // Confluent's converter is not on Maven Central
	}
	c.start = func(s *stack.Script, name string, properties stack.Properties) *running {
		connect := worker(s)
		created := connect.Submit(s, name, properties, t.properties, guarantee, c.format.properties(""))
		return &running{
			pid:         connect.Process(s).Pid(),
			checkHealth: func() { created.AwaitRunning(s) },
			stop:        func() { created.Delete(s) },
		}
	}
	return c
}
