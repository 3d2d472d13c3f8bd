//go:build hosted

package hosted

import (
	"fmt"
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/stack"
)

// sourceFile writes the pipeline's source as people write YAML, with more lines at its end.
func (p *pipeline) sourceFile(more string) string {
	lines := []string{"name: " + p.db.Name, "source:"}
	for name, value := range stack.Merge(p.kafka, p.source) {
		lines = append(lines, "  "+name+": "+value)
	}
	return stack.WriteFile(p, "pipeline.yaml", strings.Join(append(lines, more), "\n"))
}

func TestASlipInAListOfColumnsToHidePublishesNothing(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, "CREATE TABLE people (id int PRIMARY KEY, ssn text, born text); INSERT INTO people VALUES (1, 's', 'b')")
	p.source["snapshot.mode"] = "initial_only"
	connect := func(more string) *stack.Process { return stack.StartWalpost(t, "connect", p.sourceFile(more)) }
	connect("  column.exclude.list:\n    public.people.ssn\n    public.people.born\n").AwaitExit(t, 2, "a dash before each")
	connect("  column.exclude.list: public.people.ssn born\n").AwaitExit(t, 1, "would be published")
	connect("  column.exclude.list: public.people.snn\n").AwaitExit(t, 1, "public.people.ssn would be published")
	connect("  column.mask.with.4.chars: people.ssn\n").AwaitExit(t, 1, "public.people.ssn would be published")
	if topics := stack.SharedKafka(t).Topics(t, p.db.Name+".public."); len(topics) > 0 {
		t.Errorf("rows have gone to %s", topics)
	}
}

func TestALatin1ByteInAUTF8FileIsRefused(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, items)
	file := p.sourceFile("  column.exclude.list: public.items.größe\n  # caf\xE9\n")
	line := 2 + len(p.kafka) + len(p.source) + 2
	stack.StartWalpost(t, "check", file).AwaitExit(t, 2, fmt.Sprintf("line %d has a byte that is not UTF-8", line))
}
