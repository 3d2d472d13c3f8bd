package postgres

import (
	"net/netip"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// limitUnacknowledged has a socket fail once what it sent has gone unacknowledged for a minute. Keepalives are not
// sent meanwhile, and the kernel by itself tries for a quarter of an hour.
func limitUnacknowledged(_, _ string, socket syscall.RawConn) error {
	return socket.Control(func(fd uintptr) {
		// A Unix socket refuses the option, and has no need of it.
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(time.Minute.Milliseconds()))
	})
}

// localStreamBuffer is the receive buffer for a replication stream from this machine. A small buffer fills while the
// reader pauses, and the kernel then joins the walsender's small writes. Across a network it would limit the rate.
const localStreamBuffer = 40 << 10

// narrowLocalStream must run before the handshake, which fixes the window's scale and its first size. A socket whose
// buffer shrinks later goes on offering room that it lacks, and drops what arrives. The server then backs off for up to
// two minutes between retransmissions, and does not notice when the reader resumes.
func narrowLocalStream(_, address string, socket syscall.RawConn) error {
	server, _ := netip.ParseAddrPort(address) // The path of a Unix socket gives no address.
	if !server.Addr().IsLoopback() {
		return nil
	}
	return socket.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUF, localStreamBuffer) // It works without.
	})
}
