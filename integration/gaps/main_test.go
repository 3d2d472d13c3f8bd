//go:build gaps

// Package gaps tests that whatever the log lacks is read from the table, or stops the connector by name.
package gaps

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func TestMain(m *testing.M) { audit.Main(m) }

type properties = stack.Properties

const orders = "CREATE TABLE orders (id int PRIMARY KEY, status text);"

// awaitMirror waits until a table's topic replays to the table.
func awaitMirror(r *audit.Rig, table string) {
	r.Helper()
	r.Await("a topic that replays to "+table, func() bool {
		return slices.Equal(audit.Replay(r.Events(table)), r.Rows("TABLE "+table))
	})
}

var slotStatement = regexp.MustCompile(`SELECT pg_\w+_replication_slot\([^)]*\);`)

// runSlotStatements runs the statements on slots that a message advises, one at a time.
func runSlotStatements(r *audit.Rig, message string) {
	r.Helper()
	statements := slotStatement.FindAllString(message, -1)
	if len(statements) == 0 {
		r.Fatalf("no statement in: %s", message)
	}
	r.AwaitFreeSlot()
	for _, statement := range statements {
		r.Exec(statement)
	}
}

func reset(r *audit.Rig) {
	r.Helper()
	r.Exits(r.Command("offsets", "reset", "--yes"), 0)
}

func whenNeeded(r *audit.Rig) { r.Properties["snapshot.mode"] = "when_needed" }

// versionsRise checks that no event of a table has a lower version than an earlier event of its key.
func versionsRise(r *audit.Rig, table string) {
	r.Helper()
	latest := map[audit.Row]audit.Floor{}
	for _, e := range r.Settled(table) {
		if e.Op == audit.Tombstone {
			continue
		}
		if earlier, ok := latest[e.Key]; ok && earlier.Voids(e) {
			r.Fatalf("%s has version %s, after %s", e, e.Source.Sequence, earlier.Version)
		}
		latest[e.Key] = audit.Floor{Version: e.Source.Sequence}
	}
}

// lastLine returns the error with which the connector has ended.
func lastLine(r *audit.Rig) string {
	lines := strings.Split(strings.TrimSpace(r.Walpost.Stderr()), "\n")
	return lines[len(lines)-1]
}
