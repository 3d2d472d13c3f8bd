package collision

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/walpost/walpost/connector/internal/tuple"
)

// departure is a row that left a key, and what the tracker said of that key.
type departure struct {
	remains tuple.Row
	unknown bool
}

// transaction changes a table whose rows are values under keys, and keeps the last word on each key.
type transaction struct {
	Tracker
	table map[byte][]string
	// last holds a row's value or a departure.
	last map[byte]any
}

func rowOf(value string) tuple.Row { return tuple.Row{{Kind: tuple.Text, Text: []byte(value)}} }

func (x *transaction) arrive(key byte, value string) {
	x.Arrive(KeyOf([]byte{key}), rowOf(value))
	x.table[key], x.last[key] = append(x.table[key], value), value
}

func (x *transaction) depart(key byte, at int) {
	remains, unknown := x.Depart(KeyOf([]byte{key}), rowOf(x.table[key][at]))
	x.table[key], x.last[key] = slices.Delete(x.table[key], at, at+1), departure{remains, unknown}
}

func (x *transaction) update(key byte, at int, value string) {
	x.Update(KeyOf([]byte{key}), rowOf(x.table[key][at]), rowOf(value))
	x.table[key][at], x.last[key] = value, value
}

// topic returns what a topic holds for a key that the transaction has changed, once that has ended.
func (x *transaction) topic(key byte) []string {
	switch last, left := x.last[key].(departure); {
	case !left:
		return []string{x.last[key].(string)}
	case last.remains != nil:
		return []string{string(last.remains[0].Text)}
	case last.unknown:
		return x.table[key]
	default:
		return nil
	}
}

func TestTheLastWordOnEachKeyIsTheRowThatHasIt(t *testing.T) {
	keys, values := rapid.ByteRange(0, 3), rapid.SampledFrom([]string{"a", "b", "c"})
	rapid.Check(t, func(t *rapid.T) {
		x := &transaction{table: map[byte][]string{}, last: map[byte]any{}}
		for key, value := range rapid.MapOf(keys, values).Draw(t, "table") {
			x.table[key] = []string{value}
		}
		anyRow := func(key byte) int { return rapid.IntRange(0, len(x.table[key])-1).Draw(t, "row") }
		for range rapid.IntRange(0, 20).Draw(t, "changes") {
			switch key, kind := keys.Draw(t, "key"), rapid.IntRange(0, 6).Draw(t, "kind"); {
			case kind == 0:
				x.shrink(rapid.IntRange(0, 3*slotBytes).Draw(t, "budget"))
			case kind <= 2 || len(x.table[key]) == 0:
				x.arrive(key, values.Draw(t, "value"))
			case kind <= 4:
				x.depart(key, anyRow(key))
			default:
				x.update(key, anyRow(key), values.Draw(t, "value"))
			}
		}
		for _, key := range slices.Sorted(maps.Keys(x.last)) {
			for len(x.table[key]) > 1 { // The constraint is checked at the commit.
				x.depart(key, anyRow(key))
			}
			if got := x.topic(key); !slices.Equal(got, x.table[key]) {
				t.Fatalf("key %d has %q in the topic and %q in the table", key, got, x.table[key])
			}
		}
	})
}

func TestAShiftOfAnySizeNeedsNeitherTheTableNorMoreMemory(t *testing.T) {
	var tracker Tracker
	key := func(n int) Key { return KeyOf(fmt.Append(nil, n)) }
	for n := range 200_000 {
		remains, _ := tracker.Depart(key(n), rowOf(fmt.Sprint("row ", n)))
		if want := fmt.Sprint("row ", n-1); n > 0 && (remains == nil || string(remains[0].Text) != want) {
			t.Fatalf("%v remains at key %d", remains, n)
		}
		tracker.Arrive(key(n+1), rowOf(fmt.Sprint("row ", n)))
	}
	if len(tracker.slots) > budget/slotBytes || len(tracker.order) != len(tracker.slots) {
		t.Errorf("%d keys are kept, and %d are in order", len(tracker.slots), len(tracker.order))
	}
}
