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
// and how often in a row it has retransmitted.
func sender(t *testing.T, server *stack.Postgres, clientPort int) (windowClosed bool, retransmissions int64) {
	t.Helper()
	const local, remote, timer, retransmitted, probeTimer = 1, 2, 5, 6, "04:"
	serverPort, _ := strconv.Atoi(server.Port())
	sockets, err := os.ReadFile("/proc/net/tcp")
	stack.Check(t, "listing the sockets", err)
	for line := range strings.Lines(string(sockets)) {
		fields := strings.Fields(line)
		if strings.HasSuffix(fields[local], fmt.Sprintf(":%04X", serverPort)) &&
			strings.HasSuffix(fields[remote], fmt.Sprintf(":%04X", clientPort)) {
			retransmissions, _ = strconv.ParseInt(fields[retransmitted], 16, 64)
			return strings.HasPrefix(fields[timer], probeTimer), retransmissions
		}
	}
	return false, 0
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
		closed, retransmissions := sender(t, p.db.Server, port)
		if retransmissions >= 3 {
			t.Fatal("the connector's socket drops what it has offered to take")
		} else if !closed {
			return errors.New("the window is still open")
		}
		return nil
	})
	run.Thaw(t)
	p.insertArrives(run)
}
