package wal

import (
	"net"
	"time"
)

const (
	// shortRead is a read that took all that there was, and not much. With 4 kB, a reader that has a core to itself
	// now and then falls into step with the sender.
	shortRead = 16 << 10
	// A pause is a millisecond for every busyRate bytes that the one before it gathered, within these bounds.
	// So it grows in a stream of more than 2 MB a second, and delays a slower one hardly at all.
	busyRate              = 2 << 10
	leastPause, mostPause = time.Millisecond, 10 * time.Millisecond
)

// pacedSocket reads in large pieces, beneath TLS. The walsender writes each message by itself, and a packet and
// a wake-up for each cost it more than decoding does. So after a short read the socket lets data gather for a moment.
//
// That saves the wake-ups. It saves the packets only while the server's kernel may not send, and so joins what is written.
// With a large buffer that is up to the congestion window, which is luck; a small buffer is full early in each pause.
// So postgres.ConnectReplication gives a small buffer to the socket of a server on this machine.
type pacedSocket struct {
	net.Conn
	// patience is how long a read may wait. Until it is set, reads pass straight through.
	patience time.Duration

	// size is that which the buffer is to have.
	size           int
	buffer, unread []byte
	gathered       int  // since the last pause
	short          bool // the last read was
	told           bool // the reader knows that the buffer is empty
}

// drainedError tells the reader, once, that its next read goes to the network. TLS passes a temporary error
// through without harm.
type drainedError struct{}

func (drainedError) Error() string   { return "no more data has arrived" }
func (drainedError) Timeout() bool   { return false }
func (drainedError) Temporary() bool { return true }

func (s *pacedSocket) Read(p []byte) (int, error) {
	if s.patience == 0 {
		return s.Conn.Read(p)
	}
	if len(s.unread) == 0 {
		if !s.told {
			s.told = true
			return 0, drainedError{}
		}
		if err := s.fill(); err != nil {
			return 0, err
		}
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

// pace ends the passing through.
func (s *pacedSocket) pace(patience time.Duration) { s.patience = patience }

// fill reads until the buffer is full, or a read is short.
func (s *pacedSocket) fill() error {
	if size := max(s.size, quietSize); len(s.buffer) != size {
		s.buffer = make([]byte, size)
	}
	if s.short {
		time.Sleep(min(max(leastPause*time.Duration(s.gathered/busyRate), leastPause), mostPause))
		s.gathered = 0
	}
	n, err := s.readWithin(s.buffer, s.patience)
	for last := n; last >= shortRead && n < len(s.buffer); n += last {
		last, _ = s.readWithin(s.buffer[n:], leastPause) // An error that matters comes again.
	}
	s.unread, s.short, s.told, s.gathered = s.buffer[:n], n < len(s.buffer), false, s.gathered+n
	if n > 0 {
		return nil
	}
	return err
}

func (s *pacedSocket) readWithin(p []byte, limit time.Duration) (int, error) {
	if err := s.SetReadDeadline(time.Now().Add(limit)); err != nil {
		return 0, err
	}
	return s.Conn.Read(p)
}
