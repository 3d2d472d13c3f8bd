package main

import (
	"slices"

	"github.com/walpost/walpost/integration/stack"
)

// scenario is one kind of work, done in turn by each subject.
type scenario struct {
	name, title string
	subjects    func(*stack.Script, *bench) []subject
	figures     []figure
	targets     []target
}

// The figures of all scenarios that work off a given amount.
var throughput = []figure{rate, memory, ownCPU, postgresCPU, kafkaCPU}

var backlogTargets = []target{
	{figure: rate, against: baseline, atLeast: 3},
	{figure: ownCPU, against: baseline, atMost: 1.0 / 7},
	{figure: memory, against: baseline, atMost: 1.0 / 15},
	{figure: memory, atMost: 100},
	{figure: rate, against: serverLimit, atLeast: 0.8, goal: true},
}

var oneRowTargets = []target{
	{figure: rate, against: baseline, atLeast: 2.5},
	{figure: rate, against: serverLimit, atLeast: 0.8, goal: true},
}

var scenarios = []scenario{
	{
		name: "stream", title: "Backlog, JSON", figures: throughput,
		subjects: func(s *stack.Script, b *bench) []subject {
			src := b.backlog(baseCase(b.size))
			return slices.Concat(streaming.subjects(s, b, src), streaming.variants(b, src, inAvro, transformed), b.limit(src))
		},
		targets: slices.Concat(backlogTargets, []target{
			{role: inAvro.role, figure: rate, against: product, atLeast: 1},
			{role: transformed.role, figure: rate, against: product, atLeast: 0.9},
		}),
	},
	{
		name: "schemas", title: "Backlog, JSON with schemas", figures: throughput, targets: backlogTargets,
		subjects: func(s *stack.Script, b *bench) []subject {
			src := b.backlog(baseCase(b.size))
			return slices.Concat(streaming.in(formats["json-schemas"]).subjects(s, b, src), b.limit(src))
		},
	},
	{
		name: "one-row", title: "One-row transactions", figures: throughput, targets: oneRowTargets,
		subjects: func(s *stack.Script, b *bench) []subject {
			src := b.backlog(oneRow(b.size))
			return slices.Concat(streaming.subjects(s, b, src), b.limit(src))
		},
	},
	{
		name: "boundaries", title: "One-row transactions, with their topic", figures: throughput, targets: oneRowTargets,
		subjects: func(s *stack.Script, b *bench) []subject {
			src := b.backlog(oneRow(b.size))
			return slices.Concat(streaming.withBoundaries().subjects(s, b, src), b.limit(src))
		},
	},
	{
		name: "snapshot", title: "Initial snapshot", figures: throughput,
		subjects: func(s *stack.Script, b *bench) []subject { return initialSnapshot.subjects(s, b, b.fullTable()) },
		targets:  []target{{figure: rate, against: baseline, atLeast: 4}, {figure: memory, atMost: 150}},
	},
	{
		name: "incremental", title: "Incremental snapshot", figures: throughput,
		subjects: func(s *stack.Script, b *bench) []subject { return incrementalSnapshot.subjects(s, b, b.fullTable()) },
		targets:  []target{{figure: rate, against: baseline, atLeast: 5}, {figure: memory, atMost: 150}},
	},
	{
		name: "latency", title: "Commit to consumer", subjects: latencySubjects, figures: []figure{medianLatency, p99Latency, busy},
		targets: []target{{figure: medianLatency, against: baseline, atMost: 1}, {figure: p99Latency, against: baseline, atMost: 0.5}},
	},
	{
		name: "sink", title: "Sink", subjects: sinkSubjects, figures: throughput,
		targets: []target{{figure: rate, against: baseline, atLeast: 2.5}, {figure: memory, atMost: 200}},
	},
	{
		name: "pgbench", title: "The pipeline under pgbench", subjects: pgbenchSubjects, figures: []figure{rate, greatestLag, memory, busy},
		targets: []target{{figure: greatestLag, atMost: 2}},
	},
	{
		name: "start", title: "Start to first record", subjects: startSubjects, figures: []figure{duration},
		targets: []target{{figure: duration, against: baseline, atMost: 0.1}},
	},
	{
		name: "idle", title: "Idle", subjects: idleSubjects, figures: []figure{busy, memory},
		targets: []target{{figure: busy, atMost: 1}, {figure: memory, atMost: 40}},
	},
	{
		name: "scale", title: "Other shapes of work", subjects: scaleSubjects, figures: []figure{rate, timePerByte, memory, ownCPU, postgresCPU, kafkaCPU},
		targets: []target{{role: reshaped, figure: timePerByte, against: product, atMost: 1.5}, {role: reshaped, figure: memory, atMost: 100}},
	},
}

// scaleSubjects are the base case and four others, each with about as many values or bytes, but for the first.
func scaleSubjects(s *stack.Script, b *bench) []subject {
	subjects := streaming.alone(s, b, b.backlog(baseCase(b.size)))
	tables := min(1000, b.size/changesEach)
	for _, other := range []struct {
		name string
		load workload
	}{
		{"ten times the changes", baseCase(10 * b.size)},
		{stack.Grouped(tables) + " tables", workload{changes: b.size, each: changesEach, tables: tables}},
		{"200 columns", workload{changes: b.size / 20, each: changesEach, tables: 1, extra: manyColumns}},
		{"100 kB rows", workload{changes: b.size / 200, each: changesEach, tables: 1, extra: longText}},
	} {
		subjects = slices.Concat(subjects, streaming.variants(b, b.backlog(other.load), variant{name: other.name, role: reshaped}))
	}
	return subjects
}
