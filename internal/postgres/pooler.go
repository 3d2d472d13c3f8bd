package postgres

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// A pooler in transaction mode lends a backend for one transaction. A session setting would reach the pooler's other
// clients, and be missing from our own next transaction. So a pooled connection opens each transaction, explicit or
// not, with a preamble that applies the settings locally. The preamble travels in front of the caller's request, and
// its replies are removed, so callers use a pooled connection like any other, within these limits:
//
//   - Settings are changed with [Set] or SET LOCAL, and advisory locks are transaction locks.
//   - A transaction is READ COMMITTED, because the preamble is its first query.
//   - A request does not go on after a COMMIT.
//   - pgconn writes a pgconn.Batch past the frontend, so a batch that opens a transaction begins with [Preamble].

// wireKey is where a connection's custom data has its wire.
const wireKey = "walpost wire"

// wire lies between pgconn's frontend and the socket. It changes nothing until pool is called.
type wire struct {
	from io.Reader
	to   io.Writer

	conn     *pgconn.PgConn
	settings map[string]string
	preamble []string

	// owed counts the statements of the preamble whose replies are yet to be removed.
	owed atomic.Int32
	// kept is a message that arrived among those replies, and is for pgconn.
	kept bytes.Buffer
}

// frontend is a pgconn.BuildFrontendFunc. pgconn calls it for each address that it tries.
func (w *wire) frontend(from io.Reader, to io.Writer) *pgproto3.Frontend {
	w.from, w.to = from, to
	return pgproto3.NewFrontend(w, w)
}

// pool has every later transaction of conn apply settings, on top of those from earlier calls.
func (w *wire) pool(conn *pgconn.PgConn, settings map[string]string) {
	if w.conn == nil {
		w.conn, w.settings = conn, map[string]string{}
		conn.CustomData()[wireKey] = w
	}
	maps.Copy(w.settings, settings)
	local := maps.Clone(w.settings)
	// The defaults for transactions come too late for the one that has begun.
	if readOnly, ok := local["default_transaction_read_only"]; ok {
		local["transaction_read_only"] = readOnly
	}
	// transaction_isolation ends with its transaction by nature. SET LOCAL would log a warning outside a block.
	w.preamble = []string{"SET transaction_isolation = 'read committed'", setKnown(local, "true")}
}

func pooledWire(conn *pgconn.PgConn) *wire {
	w, _ := conn.CustomData()[wireKey].(*wire)
	return w
}

// Pooled reports whether conn may have another backend in each transaction, and so must not name prepared statements.
func Pooled(conn *pgconn.PgConn) bool { return pooledWire(conn) != nil }

// Preamble returns the statements that the next pgconn.Batch on conn must begin with.
// There are none on a direct connection, or inside a transaction.
func Preamble(conn *pgconn.PgConn) []string {
	w := pooledWire(conn)
	if w == nil || conn.TxStatus() != 'I' {
		return nil
	}
	return w.preamble
}

// Write sends whole messages. If they open a transaction, the preamble goes before them.
func (w *wire) Write(messages []byte) (int, error) {
	if w.conn == nil || w.conn.TxStatus() != 'I' || (messages[0] != 'Q' && messages[0] != 'P') {
		return w.to.Write(messages)
	}
	request, err := withPreamble(w.preamble, messages)
	if err != nil {
		return 0, err
	}
	w.owed.Store(int32(len(w.preamble)))
	n, err := w.to.Write(request)
	return min(n, len(messages)), err
}

// headerSize is that of a message's type and length.
const headerSize = 5

// withPreamble puts statements into the same implicit transaction as a Query message, or as the extended-protocol
// messages up to the next Sync.
func withPreamble(statements []string, messages []byte) (request []byte, err error) {
	if messages[0] == 'Q' {
		var sql []byte
		for _, statement := range statements {
			sql = append(append(sql, statement...), ';')
		}
		length := binary.BigEndian.Uint32(messages[1:]) + uint32(len(sql))
		request = binary.BigEndian.AppendUint32([]byte{'Q'}, length)
		return append(append(request, sql...), messages[headerSize:]...), nil
	}
	for _, statement := range statements {
		steps := []pgproto3.Message{&pgproto3.Parse{Query: statement}, &pgproto3.Bind{}, &pgproto3.Execute{}}
		for _, message := range steps {
			if request, err = message.Encode(request); err != nil {
				return nil, err
			}
		}
	}
	return append(request, messages...), nil
}

// Read returns what the server has sent, without the replies to the preamble.
func (w *wire) Read(p []byte) (int, error) {
	for w.kept.Len() == 0 && w.owed.Load() > 0 {
		if err := w.sift(); err != nil {
			return 0, err
		}
	}
	if w.kept.Len() > 0 {
		return w.kept.Read(p)
	}
	return w.from.Read(p)
}

// sift reads one message, and keeps it unless it answers the preamble.
func (w *wire) sift() error {
	const largest = 1 << 20 // Only an error message comes near this.
	var header [headerSize]byte
	if _, err := io.ReadFull(w.from, header[:]); err != nil {
		return err
	}
	length := binary.BigEndian.Uint32(header[1:])
	if length < 4 || length > largest {
		return fmt.Errorf("the pooler sent a message of type %q with the invalid length %d", header[0], length)
	}
	message := make([]byte, 1+length)
	copy(message, header[:])
	if _, err := io.ReadFull(w.from, message[headerSize:]); err != nil {
		return err
	}
	switch message[0] {
	case '1', '2', 'T', 'D': // ParseComplete, BindComplete, RowDescription, DataRow
	case 'C': // CommandComplete
		w.owed.Add(-1)
	case 'E': // After an ErrorResponse the server skips the rest of the request.
		w.owed.Store(0)
		w.kept.Write(message)
	default:
		w.kept.Write(message)
	}
	return nil
}
