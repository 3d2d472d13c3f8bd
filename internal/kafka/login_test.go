package kafka

import (
	"slices"
	"testing"
	"time"
)

func TestConnectionsArePacedForEachBrokerAfterARefusal(t *testing.T) {
	a, now := &account{nextDial: map[string]time.Time{}}, time.Now()
	reserve := func(address string, n int) (waits []time.Duration) {
		for range n {
			waits = append(waits, a.reserveDial(address, now))
		}
		return waits
	}
	if waits := reserve("one", 20); slices.Max(waits) != 0 {
		t.Errorf("before a refusal the waits are %v", waits)
	}
	a.refused("Access denied")
	waits := reserve("one", 20)
	if waits[0] != 0 || waits[4] <= time.Second || slices.Max(waits) != longestDialWait {
		t.Errorf("after a refusal the waits are %v", waits)
	}
	if waits := reserve("two", 1); waits[0] != 0 {
		t.Errorf("another broker waits %v", waits)
	}
}
