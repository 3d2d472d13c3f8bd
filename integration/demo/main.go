// Demo runs the real pipeline on a small shop: PostgreSQL, an embedded Kafka broker and the walpost binary.
package main

import (
	"os"

	"github.com/spf13/pflag"

	"github.com/walpost/walpost/integration/stack"
)

func main() {
	stay := pflag.Bool("stay", false, "keep everything running at the end, for your own psql and kcat, until Ctrl-C")
	pflag.Parse()
	os.Exit(stack.Program(func(s *stack.Script) {
		d := &demo{Script: s, screen: newScreen(os.Stdout)}
		d.start()
		d.snapshot()
		d.envelopes()
		d.backfill()
		d.crash()
		d.compare()
		if *stay {
			d.stay()
		} else {
			d.leave()
		}
	}))
}
