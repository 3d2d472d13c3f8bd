package main

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/walpost/walpost/integration/stack"
)

// targets is what walpost must reach beside a scenario's baseline.
type targets struct {
	speedUp  float64 // at least this many times the rate
	cpuShare float64 // at most this share of the CPU time; 0 for no target
	memory   float64 // under this many megabytes
}

// outcome is all the runs of one subject.
type outcome struct {
	subject
	results []result
}

func (o outcome) sorted(figure func(result) float64) []float64 {
	var values []float64
	for _, r := range o.results {
		values = append(values, figure(r))
	}
	slices.Sort(values)
	return values
}

func (o outcome) median(figure func(result) float64) float64 {
	values := o.sorted(figure)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func (o outcome) peakMegabytes() float64 {
	return slices.Max(o.sorted(func(r result) float64 { return float64(r.memory) / 1e6 }))
}

func seconds(r result) float64    { return r.elapsed.Seconds() }
func cpuSeconds(r result) float64 { return r.cpu.Seconds() }

// report prints a scenario's figures and ratios, and returns how many targets were missed.
func report(w io.Writer, sc scenario, size int, outcomes []outcome) (missed int) {
	fmt.Fprintf(w, "\n%s: %s\n\n", sc.name, fmt.Sprintf(sc.title, stack.Grouped(size)))
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "  \t%s a second\tpeak MB\tCPU seconds a million: own\tPostgreSQL\tKafka\n", sc.unit)
	for _, o := range outcomes {
		perMillion := func(cpu func(result) time.Duration) float64 {
			return o.median(func(r result) float64 { return cpu(r).Seconds() * 1e6 / float64(size) })
		}
		rate, memory := stack.Grouped(float64(size)/o.median(seconds)), "-"
		if times := o.sorted(seconds); len(times) > 1 {
			rate += fmt.Sprintf(" (%s to %s)", stack.Grouped(float64(size)/slices.Max(times)), stack.Grouped(float64(size)/slices.Min(times)))
		}
		if peak := o.peakMegabytes(); peak > 0 {
			memory = stack.Grouped(peak)
		}
		fmt.Fprintf(table, "  %s\t%s\t%s\t%26.1f\t%10.1f\t%5.1f\n", o.name, rate, memory,
			perMillion(func(r result) time.Duration { return r.cpu }),
			perMillion(func(r result) time.Duration { return r.postgres }),
			perMillion(func(r result) time.Duration { return r.kafkaCPU }))
	}
	_ = table.Flush() // nowhere to say that printing failed
	fmt.Fprintln(w)

	verdict := func(met bool, format string, args ...any) {
		word := "met"
		if !met {
			word = "MISSED"
			missed++
		}
		fmt.Fprintf(w, "  %-7s %s\n", word, fmt.Sprintf(format, args...))
	}
	at := slices.IndexFunc(outcomes, func(o outcome) bool { return o.baseline })
	for _, o := range outcomes {
		if o.baseline {
			continue
		}
		if at >= 0 {
			speedUp := outcomes[at].median(seconds) / o.median(seconds)
			verdict(speedUp >= sc.speedUp, "%s is %.2f times as fast (target: at least %g)", o.name, speedUp, sc.speedUp)
			if share := o.median(cpuSeconds) / outcomes[at].median(cpuSeconds); sc.cpuShare > 0 {
				verdict(share <= sc.cpuShare, "%s takes %.1f%% of the CPU (target: at most %g%%)", o.name, 100*share, 100*sc.cpuShare)
			}
		}
		verdict(o.peakMegabytes() < sc.memory, "%s peaks at %.0f MB (target: under %g)", o.name, o.peakMegabytes(), sc.memory)
	}
	return missed
}
