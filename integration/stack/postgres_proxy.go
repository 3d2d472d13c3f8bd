package stack

import (
	"io"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgproto3"
)

// FailingProxy stands in for the proxy of a hosted PostgreSQL service, which may have no server to offer.
type FailingProxy struct {
	*Proxy
	failures atomic.Int64
}

// NewFailingProxy starts a proxy that passes all connections on until [FailingProxy.FailLogins] is called.
func NewFailingProxy(t T, server *Postgres) *FailingProxy {
	t.Helper()
	p := &FailingProxy{}
	p.Proxy = startProxy(t, FreeAddr(t), server.Addr, p.serveClient, relay)
	return p
}

// FailLogins has the proxy answer the startup messages of the next n connections with the code XX000.
func (p *FailingProxy) FailLogins(n int64) { p.failures.Store(n) }

func (p *FailingProxy) serveClient(server io.Writer, client io.Reader) {
	if p.failures.Add(-1) < 0 {
		relay(server, client)
		return
	}
	conn := client.(io.ReadWriter)
	backend := pgproto3.NewBackend(conn, conn)
	for {
		message, err := backend.ReceiveStartupMessage()
		if _, asksForTLS := message.(*pgproto3.SSLRequest); err != nil || !asksForTLS {
			break
		}
		_, _ = conn.Write([]byte("N")) // The next read finds a link that is gone.
	}
	backend.Send(&pgproto3.ErrorResponse{Severity: "ERROR", Code: "XX000", Message: "Couldn't connect to compute node"})
	_ = backend.Flush() // The link is closed either way.
}
