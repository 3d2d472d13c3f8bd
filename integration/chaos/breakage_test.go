//go:build chaos

package chaos

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/stack"
)

// breakage is a bug that is put into a build of walpost on purpose, and how the suite should find it.
type breakage struct {
	name string
	// file has the text sound, once, which is replaced by broken.
	file, sound, broken string

	faults     string
	sinks      []string
	properties stack.Properties
	verdict    string
}

var breakages = []breakage{
	{
		name: "confirming before the commit",
		file: "connector/internal/publish/publisher.go", sound: "\t\tif err := p.commit(", broken: "\t\tconfirm(p.sent.Confirm)\n\t\tif err := p.commit(",
		faults:     "kill at transaction-begun",
		properties: stack.Properties{"offset.mismatch.strategy": "trust_slot"}, // or walpost would find the gap first
		verdict:    "the slot was .* ahead of the committed offset",
	},
	{
		name: "resuming from an aborted offset",
		file: "internal/kafka/read.go", sound: "kgo.ReadCommitted()", broken: "kgo.ReadUncommitted()",
		faults:  "kill at records-written",
		verdict: "ahead of the committed offset|was not streamed|, want . of|where the row had",
	},
	{
		name: "resuming from the start of a transaction",
		file: "connector/internal/session/decode.go", sound: "return s.at.Compare(s.state.Position) > 0", broken: "return s.at.Commit >= s.state.Position.Commit",
		faults:  "kill at part-committed",
		verdict: "is one too many|, want . of",
	},
	{
		name: "not counting what is replayed",
		file: "connector/internal/emit/transaction.go", sound: "t.total++", broken: "if !t.replay {\nt.total++\n}",
		faults:  "kill at part-committed",
		verdict: "but has the block|the counts? of",
	},
	{
		name: "dropping the guard",
		file: "consumer/pgsink/reduce.go", sound: "case v == envelope.Version{}:", broken: "case v != envelope.Version{}:\nreturn v, true\ncase true:",
		faults: "set back past a truncate", sinks: []string{replica},
		verdict: "back from stamp|table bulk of the replica differs",
	},
	{
		name: "committing positions before their rows",
		file: "consumer/pgsink/apply.go", sound: "failpoint.PositionsMoved.Reach()",
		broken: "s.db.queue(`COMMIT`)\ns.db.queue(`BEGIN`)\n_ = s.db.flush(ctx)\nfailpoint.PositionsMoved.Reach()",
		faults: "kill at positions-moved", sinks: []string{replica},
		verdict: "the history of the balances|of the replica differs",
	},
}

var broken = flag.Bool("broken", false, "for the suite's own use: -binary has the breakage that -run names")

// Each case runs this test again, in a process that must fail.
func TestCheckerCatchesABrokenBuild(t *testing.T) {
	t.Parallel()
	for _, b := range breakages {
		t.Run(b.name, func(t *testing.T) {
			kafka := stack.SharedKafka(t)
			if *broken {
				s := newSystem(t, layout{binary: *binary, brokers: []*stack.Kafka{kafka}, sinks: b.sinks, properties: b.properties})
				s.begin()
				s.inflict(s.lanes(regexp.MustCompile(b.faults)), 2, 6, 0)
				s.judge()
				return
			}
			path, built := build(t, false, "-overlay="+b.overlay(t))
			if built.Wait(t) != 0 {
				t.Fatal("the broken walpost could not be built")
			}
			cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$", "-broken", "-binary="+path)
			cmd.Env = append(cmd.Environ(), stack.EnvKafka+"="+kafka.Addr)
			run := stack.StartProcess(t, "the suite", cmd)
			<-run.Done()
			verdict := regexp.MustCompile(".*(" + b.verdict + ").*").FindString(run.Log())
			if run.Wait(t) == 0 || verdict == "" || !strings.Contains(run.Log(), "-seed=1") {
				t.Fatalf("want a failure with its seed and %q, got:\n%s", b.verdict, run.Log())
			}
			t.Log("caught: " + strings.TrimSpace(verdict))
		})
	}
}

// overlay returns a file for the flag of go build that replaces source files.
func (b breakage) overlay(t *testing.T) string {
	module := stack.RunCommand(t, "go env", exec.Command("go", "env", "GOMOD"))
	path := filepath.Join(filepath.Dir(strings.TrimSpace(module)), b.file)
	source, err := os.ReadFile(path)
	stack.Check(t, "reading the source", err)
	if n := strings.Count(string(source), b.sound); n != 1 {
		t.Fatalf("%s has %q %d times and not once; bring this breakage up to date", b.file, b.sound, n)
	}
	edited := stack.WriteFile(t, "broken.go", strings.Replace(string(source), b.sound, b.broken, 1))
	overlay, err := json.Marshal(map[string]stack.Properties{"Replace": {path: edited}})
	stack.Check(t, "encoding the overlay", err)
	return stack.WriteFile(t, "overlay.json", string(overlay))
}

func TestCheckerSharesNoCodeWithTheProduct(t *testing.T) {
	const module = "github.com/walpost/walpost/"
	for used := range strings.FieldsSeq(stack.RunCommand(t, "go list", exec.Command("go", "list", "-deps", "-test", "-tags=chaos", module+"integration/chaos"))) {
		ours, found := strings.CutPrefix(used, module)
		if found && !strings.HasPrefix(ours, "integration/") && ours != "internal/failpoint" {
			t.Errorf("the suite depends on %s", used)
		}
	}
}
