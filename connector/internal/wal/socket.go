package wal

import (
	"net"
	"time"
)

const (
	// shortRead is a read that took all that there was, and not much.
	shortRead = 64 << 10
	readPause = time.Millisecond
)

// pacedSocket reads in large pieces, beneath TLS. The walsender writes each message by itself, and waking a reader
// for each costs it more than decoding does. So after a short read the socket lets data gather for a moment.
type pacedSocket struct {
	net.Conn
	// patience is how long a read may wait. Until it is set, reads pass straight through.
	patience time.Duration

	// size is that which the buffer is to have.
	size           int
	buffer, unread []byte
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

func (s *pacedSocket) fill() error {
	if size := max(s.size, quietSize); len(s.buffer) != size {
		s.buffer = make([]byte, size)
	}
	if s.short {
		time.Sleep(readPause)
	}
	if err := s.SetReadDeadline(time.Now().Add(s.patience)); err != nil {
		return err
	}
	n, err := s.Conn.Read(s.buffer)
	s.unread, s.short, s.told = s.buffer[:n], n < shortRead, false
	if n > 0 {
		return nil
	}
	return err
}
