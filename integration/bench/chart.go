package main

import (
	"bytes"
	"fmt"
	"html"
	"math"
)

// bar is how many times better than its baseline walpost is, and should be.
type bar struct {
	label         string
	times, wanted float64
	met           bool
}

func barsOf(verdicts []verdict) (bars []bar) {
	for _, v := range verdicts {
		if v.against != baseline {
			continue
		}
		b := bar{label: v.scenario + ": " + v.figure.name, times: v.value, wanted: v.atLeast, met: v.met()}
		if v.atMost > 0 {
			b.times, b.wanted = 1/v.value, 1/v.atMost
		}
		bars = append(bars, b)
	}
	return bars
}

// drawChart returns an SVG of the ratios to the baselines, on a logarithmic scale that takes in all of them.
func drawChart(verdicts []verdict) []byte {
	const width, left, right, top, row = 800, 300, 740, 64, 24
	bars := barsOf(verdicts)
	least, most := 1.0, 2.0
	for _, b := range bars {
		least, most = min(least, b.times), max(most, b.times, b.wanted)
	}
	low, high := math.Floor(math.Log2(least)), math.Ceil(math.Log2(most))
	x := func(times float64) float64 { return left + (right-left)*(math.Log2(times)-low)/(high-low) }
	bottom := top + row*len(bars)

	var svg bytes.Buffer
	line := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	line(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13" fill="#222">`, width, bottom+32)
	line(`<rect width="100%%" height="100%%" fill="#fff"/>`)
	line(`<text x="16" y="26" font-size="16" font-weight="bold">How many times better than the baseline</text>`)
	line(`<text x="16" y="46" fill="#555">The baseline is tuned Debezium, or for the sink row-wise upserts. A black mark is the target.</text>`)
	for power := low; power <= high; power++ {
		at := x(math.Exp2(power))
		line(`<path d="M%.1f %dV%d" stroke="#ddd"/><text x="%.1f" y="%d" text-anchor="middle" fill="#555">%g×</text>`, at, top, bottom, at, bottom+18, math.Exp2(power))
	}
	for i, b := range bars {
		y, colour, remark := top+row*i, "#3b75af", ""
		if !b.met {
			colour, remark = "#d9822b", ", missed"
		}
		line(`<text x="%d" y="%d" text-anchor="end">%s</text>`, left-10, y+16, html.EscapeString(b.label))
		line(`<rect x="%.1f" y="%d" width="%.1f" height="14" fill="%s"/>`, min(x(1), x(b.times)), y+5, math.Abs(x(b.times)-x(1)), colour)
		line(`<path d="M%.1f %dv20" stroke="#000" stroke-width="2"/>`, x(b.wanted), y+2)
		line(`<text x="%.1f" y="%d">%.1f×%s</text>`, x(max(1, b.times, b.wanted))+8, y+16, b.times, remark)
	}
	line(`</svg>`)
	return svg.Bytes()
}
