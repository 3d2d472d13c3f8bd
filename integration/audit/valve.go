package audit

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"

	"github.com/walpost/walpost/integration/stack"
)

// Valve stands between the connector and PostgreSQL, and stalls a connection at a chosen message.
// A test can so act at an exact place inside a snapshot or a transaction, with no hook in the product.
type Valve struct {
	rig *Rig
	wg  sync.WaitGroup

	mu    sync.Mutex
	holds []*Hold
	conns []net.Conn
}

// Hold is one stall of a [Valve].
type Hold struct {
	rig               *Rig
	text              []byte
	reached, released chan struct{}
	// Release lets the connection go on.
	Release func()
}

// Valve puts a valve before the database, for connectors started from now on.
func (r *Rig) Valve() *Valve {
	r.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	stack.Check(r, "starting a valve", err)
	front := stack.Server{Addr: listener.Addr().String()}
	r.Properties["database.port"] = front.Port()
	v := &Valve{rig: r}
	var accepting sync.WaitGroup
	accepting.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			v.serve(client)
		}
	})
	r.Cleanup(func() {
		listener.Close()
		accepting.Wait()
		for _, conn := range v.conns {
			conn.Close()
		}
		v.wg.Wait()
	})
	return v
}

// HoldAt stalls the first message, in either direction, that contains text, with all behind it on its connection.
func (v *Valve) HoldAt(text string) *Hold {
	h := &Hold{rig: v.rig, text: []byte(text), reached: make(chan struct{}), released: make(chan struct{})}
	h.Release = sync.OnceFunc(func() { close(h.released) })
	v.rig.Cleanup(h.Release)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.holds = append(v.holds, h)
	return h
}

// Await waits until the message has come.
func (h *Hold) Await() {
	h.rig.Helper()
	stack.Await(h.rig, "a message with "+string(h.text), func() bool {
		select {
		case <-h.reached:
			return true
		default:
			return false
		}
	})
}

func (v *Valve) serve(client net.Conn) {
	server, err := net.Dial("tcp", v.rig.DB.Server.Addr)
	if err != nil {
		client.Close()
		return
	}
	v.conns = append(v.conns, client, server)
	v.wg.Go(func() { v.relay(server, client, 0) }) // a client's first message has no type byte
	v.wg.Go(func() { v.relay(client, server, 1) })
}

// relay passes whole messages until either side hangs up. A message is its type, its length, and the rest.
func (v *Valve) relay(to, from net.Conn, typeBytes int) {
	defer to.Close()
	defer from.Close()
	in, out := bufio.NewReaderSize(from, 64<<10), bufio.NewWriterSize(to, 64<<10)
	defer func() { _ = out.Flush() }() // the last words of a side that hung up
	for ; ; typeBytes = 1 {
		header, err := in.Peek(typeBytes + 4)
		if err != nil {
			return
		}
		message := make([]byte, typeBytes+int(binary.BigEndian.Uint32(header[typeBytes:])))
		if _, err := io.ReadFull(in, message); err != nil {
			return
		}
		if h := v.match(message); h != nil {
			_ = out.Flush() // a failure shows again at the next write
			close(h.reached)
			<-h.released
		}
		if _, err := out.Write(message); err != nil || in.Buffered() == 0 && out.Flush() != nil {
			return
		}
	}
}

func (v *Valve) match(message []byte) *Hold {
	v.mu.Lock()
	defer v.mu.Unlock()
	at := slices.IndexFunc(v.holds, func(h *Hold) bool { return bytes.Contains(message, h.text) })
	if at < 0 {
		return nil
	}
	h := v.holds[at]
	v.holds = slices.Delete(v.holds, at, at+1)
	return h
}
