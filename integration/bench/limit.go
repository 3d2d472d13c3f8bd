package main

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/walpost/walpost/integration/stack"
)

// limit is the server's own: its rate into a reader that discards everything.
func (b *bench) limit(src *source) []subject {
	if !b.withBaseline {
		return nil
	}
	return []subject{{name: "a reader that discards", role: serverLimit, run: func(s *stack.Script) result { return discard(s, b, src) }}}
}

func discard(s *stack.Script, b *bench, src *source) result {
	slot := stack.UniqueName()
	src.Exec(s, "SELECT pg_copy_logical_replication_slot($1, $2)", src.slot, slot)
	defer src.DropSlot(s, slot)
	config, err := pgconn.ParseConfig(src.URL())
	stack.Check(s, "reading the address", err)
	config.TLSConfig, config.RuntimeParams["replication"] = nil, "database"
	// This reader never replies. A timeout of 0 would not do: the walsender would look for a reply after every message.
	config.RuntimeParams["wal_sender_timeout"] = "1d"
	conn, err := pgconn.ConnectConfig(s.Context(), config)
	stack.Check(s, "connecting", err)
	hijacked, err := conn.Hijack()
	stack.Check(s, "connecting", err)
	socket := hijacked.Conn
	defer socket.Close()
	if tcp, ok := socket.(*net.TCPConn); ok {
		stack.Check(s, "sizing the socket", tcp.SetReadBuffer(32<<10))
	}

	meter := b.meter(s, os.Getpid())
	began := meter.read()
	hijacked.Frontend.SendQuery(&pgproto3.Query{
		String: fmt.Sprintf("START_REPLICATION SLOT %s LOGICAL 0/0 (proto_version '1', publication_names '%s')", slot, publication),
	})
	stack.Check(s, "starting to stream", hijacked.Frontend.Flush())
	stack.Check(s, "reading the slot", skipChanges(bufio.NewReaderSize(&pacedReader{conn: socket}, 1<<20), len(src.changes)))
	measured := meter.read().since(began)
	measured.work = len(src.changes)
	return measured
}

// skipChanges reads messages up to the nth insert, update or delete.
func skipChanges(stream *bufio.Reader, n int) error {
	const header, kindAt = 5, 5 + 25 // a type and a length; then a 'w', two LSNs and a time
	for n > 0 {
		start, err := stream.Peek(header)
		if err != nil {
			return err
		}
		message, err := stream.Peek(1 + int(binary.BigEndian.Uint32(start[1:])))
		switch {
		case err != nil:
			return err
		case message[0] == 'E':
			return fmt.Errorf("the server says %q", message)
		case message[0] == 'd' && message[header] == 'w' && strings.IndexByte("IUD", message[kindAt]) >= 0:
			n--
		}
		_, _ = stream.Discard(len(message)) // It is in the buffer.
	}
	return nil
}

// pacedReader reads in the way that costs the walsender least: it empties a small socket buffer, and then leaves it
// full for a while, so that the server's kernel joins what is written meanwhile.
type pacedReader struct {
	conn  net.Conn
	short bool
}

func (r *pacedReader) Read(p []byte) (int, error) {
	if r.short {
		time.Sleep(30 * time.Millisecond)
	}
	if err := r.conn.SetReadDeadline(time.Now().Add(stallLimit)); err != nil {
		return 0, err
	}
	n, err := r.conn.Read(p)
	r.short = n < 16<<10 // With less it can fall into step with the sender, and never pause.
	return n, err
}
