// Bench measures walpost beside Debezium and beside row-wise upserts, on real servers and in one run.
// docs/performance.md gives the method.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/walpost/walpost/integration/stack"
)

type options struct {
	scenarios    []scenario
	builds       []build // an empty path stands for this checkout or the last release
	withBaseline bool
	format       *format
	size, rounds int
	profiles     string
	chart        string
	verbose      bool

	sourceSettings, sinkSettings stack.Properties
}

// released names the subject that is built from the last release.
const released = "released"

func main() {
	o, err := parse(os.Args[1:])
	if errors.Is(err, pflag.ErrHelp) {
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}
	os.Exit(stack.Program(func(s *stack.Script) {
		if runtime.GOOS != "linux" {
			s.Fatalf("the benchmark runs only on Linux: it reads CPU time and memory from /proc")
		}
		stack.NeedJava(s)
		if o.profiles != "" {
			stack.Check(s, "making the folder for profiles", os.MkdirAll(o.profiles, 0o755))
		}
		run(s, o)
	}))
}

func parse(args []string) (options, error) {
	var o options
	flags := pflag.NewFlagSet("bench", pflag.ContinueOnError)
	var all []string
	for _, sc := range scenarios {
		all = append(all, sc.name)
	}
	names := flags.StringSlice("scenario", all, "what to measure")
	subjects := flags.StringSlice("subject", []string{"walpost", "baseline"},
		"whom to measure: walpost, baseline (Debezium, or row-wise upserts), released (the last release), or the path of another walpost binary")
	format := flags.String("format", "json", "json, json-schemas or avro")
	flags.IntVar(&o.size, "size", 1_000_000, "changes in the backlog, and rows in the table")
	flags.IntVar(&o.rounds, "rounds", 3, "runs of each subject")
	flags.StringVar(&o.profiles, "profile", "", "write walpost's CPU profiles to this `folder`")
	flags.StringVar(&o.chart, "chart", "", "draw the ratios to this SVG `file`")
	flags.BoolVar(&o.verbose, "verbose", false, "print walpost's log after each run")
	flags.StringToStringVar(&o.sourceSettings, "set", nil, "a property of walpost's connector, as `name=value`")
	flags.StringToStringVar(&o.sinkSettings, "set-sink", nil, "a property of walpost's sink, as `name=value`")
	if err := flags.Parse(args); err != nil {
		return o, err
	}

	var known bool
	switch o.format, known = formats[*format]; {
	case flags.NArg() > 0:
		return o, fmt.Errorf("%q is not a flag; see --help", flags.Arg(0))
	case !known:
		return o, fmt.Errorf("--format is json, json-schemas or avro, not %q", *format)
	case o.size < changesEach || o.size%changesEach != 0:
		return o, fmt.Errorf("--size must be a multiple of %d, the changes in one transaction", changesEach)
	case o.rounds < 1:
		return o, errors.New("--rounds must be at least 1")
	}
	for _, name := range *names {
		i := slices.Index(all, name)
		if i < 0 {
			return o, fmt.Errorf("--scenario is one of %s, not %q", strings.Join(all, ", "), name)
		}
		o.scenarios = append(o.scenarios, scenarios[i])
	}
	for _, name := range *subjects {
		if err := o.addSubject(name); err != nil {
			return o, err
		}
	}
	return o, nil
}

func (o *options) addSubject(name string) error {
	switch name {
	case "baseline":
		o.withBaseline = true
	case "walpost", released:
		o.builds = append(o.builds, build{name: name})
	default:
		if info, err := os.Stat(name); err != nil || info.IsDir() {
			return fmt.Errorf("--subject is walpost, baseline, released or the path of a binary, not %q", name)
		}
		path, err := filepath.Abs(name)
		o.builds = append(o.builds, build{name: filepath.Base(name), path: path})
		return err
	}
	return nil
}
