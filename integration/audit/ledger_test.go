package audit

import (
	"fmt"
	"strings"
	"testing"
)

// history reads events such as "r1 u2 d -": an op, and the stamp of the new row.
func history(text string) []Event {
	return Map(strings.Fields(text), func(word string) Event {
		e := Event{Op: word[:1]}
		if word[1:] != "" {
			e.After = Row(fmt.Sprintf(`{"stamp":%s}`, word[1:]))
		}
		return e
	})
}

func TestOnlyAFaithfulHistoryPasses(t *testing.T) {
	journal := []change{{"c", 1, false, ""}, {"u", 2, false, ""}, {"u", 3, true, ""}, {"d", 0, true, ""}, {"c", 4, true, ""}, {"t", 0, true, ""}}
	for text, faithful := range map[string]bool{
		"r2 u3 d - c4":           true,
		"r1 u2 u3 d - c4":        true,
		"c1 u2 u3 d - c4":        true,
		"u3 r3 r3 d - c4 r4":     true,
		"r1 u3 d - c4":           false, // a gap between snapshot and stream
		"r2 u2 u3 d - c4":        false, // an overlap
		"r3 d - c4":              false, // a snapshot in place of a change that was owed
		"r2 u3 u3 d - c4":        false,
		"r2 u3 r2 d - c4":        false, // a stale read
		"r2 u3 d - r3 c4":        false, // a ghost
		"r2 u3 d c4":             false,
		"r2 u3 d - - c4":         false,
		"r2 d - u3 c4":           false,
		"r2 u3 d -":              false,
		"c1 c1 u2 u3 d - c4":     false,
		"r2 u3 d - c4 u3 d - c4": false,
		"":                       false,
	} {
		if err := checkHistory(history(text), journal); (err == nil) != faithful {
			t.Errorf("%q: got %v, want faithful: %t", text, err, faithful)
		}
	}
}

func TestABodyMustBeTheOneThatTheRowHad(t *testing.T) {
	journal := []change{{"c", 1, true, "900150983cd24fb0d6963f7d28e17f72"}}
	for body, faithful := range map[string]bool{`"abc"`: true, `"abd"`: false, "null": false} {
		events := []Event{{Op: "c", After: Row(`{"stamp":1,"body":` + body + "}")}}
		if err := checkHistory(events, journal); (err == nil) != faithful {
			t.Errorf("%s: got %v, want faithful: %t", body, err, faithful)
		}
	}
}

// The hashes are those that Kafka's own tests expect of its Java implementation.
func TestPartitionsAreJavas(t *testing.T) {
	for key, hash := range map[string]int32{"21": -973932308, "foobar": -790332482, "abc": 479470107, "a-little-bit-long-string": -985981536} {
		if got, want := javaPartition([]byte(key), 1009), hash&0x7fffffff%1009; got != want {
			t.Errorf("%q: got partition %d, want %d", key, got, want)
		}
	}
}
