package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/walpost/walpost/integration/stack"
)

// figure is one column of a report.
type figure struct {
	name, unit string
	of         func(result) float64
	// worst reports the highest of the rounds, and not their median.
	worst bool
	// spread adds the lowest and the highest.
	spread bool
}

var (
	rate     = figure{name: "rate", unit: "a second", spread: true, of: func(r result) float64 { return float64(r.work) / r.elapsed.Seconds() }}
	duration = figure{name: "time", unit: "s", spread: true, of: func(r result) float64 { return r.elapsed.Seconds() }}
	memory   = figure{name: "peak memory", unit: "MB", worst: true, of: func(r result) float64 { return float64(r.memory) / 1e6 }}

	ownCPU      = perMillion("CPU", func(r result) time.Duration { return r.cpu })
	postgresCPU = perMillion("PostgreSQL", func(r result) time.Duration { return r.postgres })
	kafkaCPU    = perMillion("Kafka", func(r result) time.Duration { return r.kafkaCPU })
	busy        = figure{name: "CPU", unit: "% of a core", of: func(r result) float64 { return 100 * r.cpu.Seconds() / r.elapsed.Seconds() }}

	timePerByte   = figure{name: "time per byte", unit: "ns", spread: true, of: func(r result) float64 { return float64(r.elapsed) / float64(r.bytes) }}
	medianLatency = figure{name: "median", unit: "ms", spread: true, of: func(r result) float64 { return 1e3 * r.delay(0.5).Seconds() }}
	p99Latency    = figure{name: "p99", unit: "ms", spread: true, of: func(r result) float64 { return 1e3 * r.delay(0.99).Seconds() }}
	greatestLag   = figure{name: "greatest lag", unit: "s", worst: true, of: func(r result) float64 { return r.delay(1).Seconds() }}
)

func perMillion(name string, cpu func(result) time.Duration) figure {
	return figure{name: name, unit: "s a million", of: func(r result) float64 { return cpu(r).Seconds() * 1e6 / float64(r.work) }}
}

// outcome is all the runs of one subject.
type outcome struct {
	subject
	results []result
}

func (f figure) sorted(o outcome) []float64 {
	var values []float64
	for _, r := range o.results {
		values = append(values, f.of(r))
	}
	slices.Sort(values)
	return values
}

func (f figure) value(o outcome) float64 {
	values := f.sorted(o)
	if f.worst {
		return values[len(values)-1]
	}
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func (f figure) text(o outcome) string {
	values := f.sorted(o)
	switch {
	case f.worst && f.value(o) == 0:
		return "-"
	case f.spread && len(values) > 1:
		return fmt.Sprintf("%s (%s to %s)", number(f.value(o)), number(values[0]), number(values[len(values)-1]))
	default:
		return number(f.value(o))
	}
}

// number gives three digits, or all that stand before the point.
func number(n float64) string {
	if n >= 100 {
		return stack.Grouped(n)
	}
	return fmt.Sprintf("%.3g", n)
}
