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
	name  string
	edits []edit

	// faults are dealt repeats times in all, after the two of every first start.
	faults     string
	repeats    int
	sinks      []string
	properties stack.Properties
	verdict    string
}

// edit replaces the text sound, which a file has once, by broken.
type edit struct{ file, sound, broken string }

var breakages = []breakage{
	{
		name:   "confirming before the commit",
		edits:  []edit{{"connector/internal/publish/publisher.go", "\t\tif err := p.commit(", "\t\tconfirm(p.sent.Confirm)\n\t\tif err := p.commit("}},
		faults: "kill at transaction-begun", repeats: 3,
		properties: stack.Properties{"offset.mismatch.strategy": "trust_slot"}, // or walpost would find the gap first
		verdict:    "the slot was .* ahead of the committed offset",
	},
	{
		name:   "resuming from an aborted offset",
		edits:  []edit{{"internal/kafka/read.go", "kgo.ReadCommitted()", "kgo.ReadUncommitted()"}},
		faults: "kill at records-written", repeats: 10, // Many a batch has no row of a journaled table.
		verdict: "ahead of the committed offset|was not streamed|, want . of|where the row had",
	},
	{
		name:   "trusting a commit that had to be sent twice",
		edits:  []edit{{"connector/internal/publish/unanswered.go", "&& written > 0 {", "&& written > 0 && false {"}},
		faults: "EndTxn delayed into the next", repeats: 12,
		verdict: "was not streamed|is one too many|, want . of|where the row had|BEGIN and END of one|the counts? of|but has the block",
	},
	{
		name: "resuming from the start of a transaction",
		edits: []edit{{
			"connector/internal/session/decode.go", "return s.at.Compare(s.state.Position) > 0",
			"return s.at.Commit >= s.state.Position.Commit",
		}},
		faults: "kill at part-committed", repeats: 2,
		verdict: "is one too many|, want . of",
	},
	{
		name:   "not counting what is replayed",
		edits:  []edit{{"connector/internal/emit/transaction.go", "t.total++", "if !t.replay {\nt.total++\n}"}},
		faults: "kill at part-committed", repeats: 6, // The bug shows only if a change follows those that are replayed.
		verdict: "but has the block|the counts? of",
	},
	{
		name: "dropping the guard",
		edits: []edit{
			{"consumer/pgsink/reduce.go", "case v == envelope.Version{}:", "case v != envelope.Version{}:\nreturn v, true\ncase true:"},
			{"consumer/pgsink/upsert.go", `guard := " AND (" + storedVersion + ") <= (s.c0, s.c1)"`, `guard := ""`},
		},
		faults: "positions set back", repeats: 6, sinks: []string{replica},
		verdict: "back from stamp|table bulk of the replica differs",
	},
	{
		name: "committing positions before their rows",
		edits: []edit{{
			"consumer/pgsink/apply.go", "failpoint.PositionsMoved.Reach()",
			"s.db.queue(`COMMIT`)\ns.db.queue(`BEGIN`)\n_ = s.db.flush(ctx)\nfailpoint.PositionsMoved.Reach()",
		}},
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
			cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$", "-child", "-brokers="+strings.Join(brokers, ","), "-binary="+path, "-logs="+*logs)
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
	replace := stack.Properties{}
	for _, e := range b.edits {
		path := filepath.Join(filepath.Dir(strings.TrimSpace(module)), e.file)
		source, err := os.ReadFile(path)
		stack.Check(t, "reading the source", err)
		if n := strings.Count(string(source), e.sound); n != 1 {
			t.Fatalf("%s has %q %d times and not once; bring this breakage up to date", e.file, e.sound, n)
		}
		replace[path] = stack.WriteFile(t, "broken.go", strings.Replace(string(source), e.sound, e.broken, 1))
	}
	overlay, err := json.Marshal(map[string]stack.Properties{"Replace": replace})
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
