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

	// faults are dealt repeats times in all, after the two of every first start.
	faults     string
	repeats    int
	sinks      []string
	properties stack.Properties
	verdict    string
}

var breakages = []breakage{
	{
		name: "confirming before the commit",
		file: "connector/internal/publish/publisher.go", sound: "\t\tif err := p.commit(", broken: "\t\tconfirm(p.sent.Confirm)\n\t\tif err := p.commit(",
		faults: "kill at transaction-begun", repeats: 3,
		properties: stack.Properties{"offset.mismatch.strategy": "trust_slot"}, // or walpost would find the gap first
		verdict:    "the slot was .* ahead of the committed offset",
	},
	{
		name: "resuming from an aborted offset",
		file: "internal/kafka/read.go", sound: "kgo.ReadCommitted()", broken: "kgo.ReadUncommitted()",
		faults: "kill at records-written", repeats: 3,
		verdict: "ahead of the committed offset|was not streamed|, want . of|where the row had",
	},
	{
		name: "trusting a commit that had to be sent twice",
		file: "connector/internal/publish/unanswered.go", sound: "&& written > 0 {", broken: "&& written > 0 && false {",
		faults: "EndTxn delayed into the next", repeats: 5,
		verdict: "was not streamed|is one too many|, want . of|where the row had|BEGIN and END of one|the counts? of|but has the block",
	},
	{
		name: "resuming from the start of a transaction",
		file: "connector/internal/session/decode.go", sound: "return s.at.Compare(s.state.Position) > 0", broken: "return s.at.Commit >= s.state.Position.Commit",
		faults: "kill at part-committed", repeats: 2,
		verdict: "is one too many|, want . of",
	},
	{
		name: "not counting what is replayed",
		file: "connector/internal/emit/transaction.go", sound: "t.total++", broken: "if !t.replay {\nt.total++\n}",
		faults: "kill at part-committed", repeats: 2,
		verdict: "but has the block|the counts? of",
	},
	{
		name: "dropping the guard",
		file: "consumer/pgsink/reduce.go", sound: "case v == envelope.Version{}:", broken: "case v != envelope.Version{}:\nreturn v, true\ncase true:",
		faults: "set back past a truncate", repeats: 1, sinks: []string{replica},
		verdict: "back from stamp|table bulk of the replica differs",
	},
	{
		name: "committing positions before their rows",
		file: "consumer/pgsink/apply.go", sound: "failpoint.PositionsMoved.Reach()",
		broken: "s.db.queue(`COMMIT`)\ns.db.queue(`BEGIN`)\n_ = s.db.flush(ctx)\nfailpoint.PositionsMoved.Reach()",
		faults: "kill at positions-moved", repeats: 4, sinks: []string{replica},
		verdict: "the history of the balances|of the replica differs",
	},
}

var child = flag.Bool("child", false, "for the suite's own use: -binary has the breakage that -run names")

// Each case runs this test again, in a process that must fail.
func TestCheckerCatchesABrokenBuild(t *testing.T) {
	for _, b := range breakages {
		t.Run(b.name, func(t *testing.T) {
			t.Parallel()
			if *child {
				s := newSystem(t, layout{binary: *binary, brokers: brokersFor(t), sinks: b.sinks, properties: b.properties})
				s.begin()
				s.inflict(s.lanes(regexp.MustCompile(b.faults)), 1, 2+b.repeats, 0)
				s.judge()
				return
			}
			path, built := build(t, false, "-overlay="+b.overlay(t))
			brokers := addresses(brokersFor(t))
			built()
			cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$", "-child", "-brokers="+strings.Join(brokers, ","), "-binary="+path)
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
