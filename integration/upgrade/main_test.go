//go:build upgrade

// Package upgrade lets the released walpost store its state on real servers, and goes on from there with today's build.
package upgrade

import (
	"bytes"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func TestMain(m *testing.M) { audit.Main(m) }

// rig is an [audit.Rig] that starts the released walpost until upgrade is called.
type rig struct{ *audit.Rig }

func newRig(t *testing.T, schema string, properties ...stack.Properties) rig {
	t.Helper()
	r := audit.New(t, schema, append([]stack.Properties{audit.Partitions(3)}, properties...)...)
	r.Binary = stack.Released(t)
	return rig{r}
}

func (r rig) upgrade() { r.Binary = "" }

// awaitStored waits until a record of the offsets topic contains text.
func (r rig) awaitStored(text string) {
	r.Helper()
	r.Await(text+" in the offsets topic", func() bool {
		return slices.ContainsFunc(r.Records("__walpost-offsets."+r.DB.Name), func(record *kgo.Record) bool {
			return bytes.Contains(record.Value, []byte(text))
		})
	})
}

// mostReads returns how often the row that was read most often is among events.
func mostReads(events []audit.Event) int {
	reads, most := map[int]int{}, 0
	for _, e := range events {
		if e.Op == "r" {
			reads[e.ID()]++
			most = max(most, reads[e.ID()])
		}
	}
	return most
}
