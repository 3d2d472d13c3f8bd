package postgres

import (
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
