//go:build hosted

package hosted

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/stack"
)

// sender returns how the server's socket to a client's port stands: whether it waits for a closed window to open,
// or has backed off to more than a second between retransmissions.
func sender(t *testing.T, server *stack.Postgres, clientPort int) (windowClosed, backingOff bool) {
	t.Helper()
	const local, remote, timer, timeout = 1, 2, 5, 12 // columns
	const retransmitTimer, probeTimer, ticksPerSecond = "01:", "04:", 100
	serverPort, _ := strconv.Atoi(server.Port())
	sockets, err := os.ReadFile("/proc/net/tcp")
	stack.Check(t, "listing the sockets", err)
	for line := range strings.Lines(string(sockets)) {
		fields := strings.Fields(line)
		if len(fields) > timeout && strings.HasSuffix(fields[local], fmt.Sprintf(":%04X", serverPort)) &&
			strings.HasSuffix(fields[remote], fmt.Sprintf(":%04X", clientPort)) {
			ticks, _ := strconv.Atoi(fields[timeout])
			return strings.HasPrefix(fields[timer], probeTimer), strings.HasPrefix(fields[timer], retransmitTimer) && ticks > ticksPerSecond
		}
	}
	return false, false
}

// A sender that faces a closed window goes on the moment that it opens. A sender whose packets are dropped goes on at
// its next retransmission, and the wait for that doubles for as long as the back-pressure lasts.
func TestBackPressureClosesTheWindowAndDropsNoPackets(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, items)
	run := p.start("run")
	p.insertArrives(run)
	port := stack.Value[int](t, p.db, `SELECT client_port FROM pg_stat_replication
		JOIN pg_replication_slots ON active_pid = pid WHERE slot_name = $1`, p.db.Name)

	run.Freeze(t)
	conn := p.db.Conn(t)
	stack.Eventually(t, func() error {
		for range 50 { // Small packets take the most room in a buffer.
			_, err := conn.Exec(t.Context(), "INSERT INTO items SELECT max(id) + 1, 'small' FROM items")
			stack.Check(t, "inserting", err)
		}
		closed, backingOff := sender(t, p.db.Server, port)
		if backingOff {
			t.Fatal("the connector's socket drops what it has offered to take")
		} else if !closed {
			return errors.New("the window is still open")
		}
		return nil
	})
	run.Thaw(t)
	p.insertArrives(run)
}
