package parity

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/stack"
)

// lastMark is in the last change of a script that chains read. Each chain must let it through.
const lastMark = "987654321"

// chain is a connector with transforms.
type chain struct {
	name       string
	properties stack.Properties
	// only has the further properties of "walpost" and of "debezium".
	only map[string]stack.Properties
}

// readChains reads a file of testdata/chains. The first of those says how they are written.
func readChains(t *testing.T, script string) []chain {
	t.Helper()
	var chains []chain
	for paragraph := range strings.SplitSeq(strings.TrimSpace(readFile(t, "testdata/chains/"+script+".txt")), "\n\n") {
		lines := strings.Split(paragraph, "\n")
		if strings.HasPrefix(paragraph, "#") {
			continue
		}
		c := chain{lines[0], settings(nullAsDefault), map[string]stack.Properties{}}
		for _, line := range lines[1:] {
			words := strings.Fields(line)
			if side, found := strings.CutSuffix(words[0], ":"); found {
				c.only[side] = settings(strings.Join(words[1:], " "))
				continue
			} else if !strings.Contains(words[0], "=") {
				line = c.declare(words[0], words[1], words[2:])
			}
			for name, value := range settings(line) {
				c.properties[name] = strings.ReplaceAll(value, "~", " ")
			}
		}
		chains = append(chains, c)
	}
	return chains
}

var debeziumClass = regexp.MustCompile(`^(ExtractNew|outbox\.|..Logical)`)

// declare lists a transform or a predicate, and returns its properties.
func (c chain) declare(alias, class string, options []string) string {
	list, from := "transforms", "org.apache.kafka.connect.transforms."
	if name, isPredicate := strings.CutPrefix(alias, "?"); isPredicate {
		list, from, alias = "predicates", from+"predicates.", name
	} else if debeziumClass.MatchString(class) {
		from = "io.debezium.transforms."
	}
	c.properties[list] = strings.TrimPrefix(c.properties[list]+","+alias, ",")
	prefix := " " + list + "." + alias + "."
	return prefix + strings.Join(append(options, "type="+from+class), prefix)
}

// reader is walpost with a chain, and perhaps Debezium beside it.
type reader struct {
	ours, theirs string // topic.prefix
	process      *stack.Process
	connector    *stack.Connector
}

// checkChains has a few chains at a time read the changes of one script.
func checkChains(t *testing.T, script string) {
	t.Helper()
	t.Parallel()
	const atOnce = 4 // Each takes a slot, or two.
	s := scriptScenario(t, script, script, "")
	for chains := range slices.Chunk(readChains(t, script), atOnce) {
		t.Run(chains[0].name+"…", func(t *testing.T) {
			kafka, db := stack.SharedKafka(t), stack.NewDatabase(t)
			db.Exec(t, s.before+"; CREATE PUBLICATION pub FOR ALL TABLES")
			readers := make([]reader, len(chains))
			for i, c := range chains {
				readers[i] = c.start(t, db, fmt.Sprintf("%s_%d", db.Name, i))
			}
			for _, r := range readers {
				r.process.AwaitLog(t, "streaming")
				r.process.AwaitLog(t, "snapshot finished")
				r.awaitDebezium(t, func() error { return streaming(t, db, r.theirs) })
			}
			for _, change := range s.changes {
				db.Exec(t, change)
			}
			for i, r := range readers {
				t.Run(chains[i].name, func(t *testing.T) {
					r.process.Eventually(t, func() error { return marked(t, kafka, r.ours) })
					r.process.Stop(t)
					var debezium []record
					if r.awaitDebezium(t, func() error { return marked(t, kafka, r.theirs) }); r.connector != nil {
						r.connector.Stop(t)
						debezium = steady(readRecords(t, kafka, r.theirs, db.Name))
					}
					checkRecords(t, "chain-"+chains[i].name, debezium, steady(readRecords(t, kafka, r.ours, db.Name)), everyScenarioLive)
				})
			}
		})
	}
}

func (c chain) start(t *testing.T, db *stack.Database, name string) reader {
	t.Helper()
	// A chain may date a record years back, which the broker's next retention pass would delete.
	keepAll := stack.Properties{"topic.creation.default.cleanup.policy": "delete", "topic.creation.default.retention.ms": "-1"}
	properties := func(side, prefix string) stack.Properties {
		all := stack.Merge(common(db, prefix), keepAll, c.properties, c.only[side])
		for name, value := range all {
			all[name] = strings.ReplaceAll(value, "PREFIX", prefix)
		}
		return all
	}
	r := reader{ours: name + "w", theirs: name + "d"}
	r.process = stack.StartWalpost(t, "connect", stack.ConnectorFile(t, r.ours, properties("walpost", r.ours), stack.SharedKafka(t).Properties()))
	if everyScenarioLive {
		r.connector = stack.SharedConnect(t).Submit(t, r.theirs, properties("debezium", r.theirs))
	}
	return r
}

func (r reader) awaitDebezium(t *testing.T, done func() error) {
	t.Helper()
	if r.connector != nil {
		stack.Eventually(t, func() error {
			r.connector.AwaitRunning(t)
			return done()
		})
	}
}

func marked(t *testing.T, kafka *stack.Kafka, prefix string) error {
	t.Helper()
	topics := slices.DeleteFunc(kafka.Topics(t, prefix), func(topic string) bool { return strings.HasPrefix(topic, "__walpost") })
	if len(topics) > 0 {
		for _, r := range kafka.ReadAll(t, topics...) {
			if strings.Contains(fmt.Sprintf("%s %s %s", r.Key, r.Value, r.Headers), lastMark) {
				return nil
			}
		}
	}
	return errors.New("the last change has not arrived")
}

var (
	// Transforms move clocks and positions anywhere, so they are known by their names and, in a header, also by their form.
	aClock       = regexp.MustCompile(`((?:ts_[mun]s|__at)"?[:=])(\d+)`)
	aPosition    = regexp.MustCompile(`((?:lsn|txId)"?[:=])\d+`)
	aSequence    = regexp.MustCompile(`(sequence"?[:=]"?)\[[^]]*\]`)
	aTransaction = regexp.MustCompile(`(id"?[:=]"?)\d+:\d+`)
)

// steady replaces what differs from run to run. A clock keeps its number of digits.
func steady(records []record) []record {
	replace := func(text string) string {
		text = aClock.ReplaceAllStringFunc(text, func(clock string) string {
			parts := aClock.FindStringSubmatch(clock)
			return parts[1] + strings.Repeat("1", len(parts[2]))
		})
		text = aTransaction.ReplaceAllString(aSequence.ReplaceAllString(aPosition.ReplaceAllString(text, "${1}1"), "${1}[]"), "${1}1:1")
		return text
	}
	for i := range records {
		r := &records[i]
		for _, text := range []*string{r.Key, r.Value} {
			if text != nil {
				*text = replace(*text)
			}
		}
		r.Headers = slices.DeleteFunc(r.Headers, func(h [2]string) bool { return strings.HasPrefix(h[0], "__walpost.") })
		for j, h := range r.Headers {
			r.Headers[j][1] = strings.TrimPrefix(replace(h[0]+"="+h[1]), h[0]+"=")
		}
	}
	return records
}

func TestTransformsOfEventsEqualDebeziums(t *testing.T) { checkChains(t, "shop") }

func TestCastsAndTimestampsEqualKafkas(t *testing.T) { checkChains(t, "casts") }

func TestOutboxEventsEqualDebeziums(t *testing.T) { checkChains(t, "outbox") }

func TestValuesThatKafkasTransformsCorruptAreKept(t *testing.T) { checkChains(t, "corrupted") }

func TestOlderOptionsOfUnwrapEqualTheirSuccessors(t *testing.T) { checkChains(t, "older") }

func TestFieldsThatAHeaderListsAreDroppedAsInDebezium(t *testing.T) { checkChains(t, "dropped") }

func TestReselectedRowsEqualDebeziums(t *testing.T) { checkChains(t, "reselect") }
