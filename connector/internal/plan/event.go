package plan

import (
	"time"

	"github.com/walpost/walpost/connector/internal/tuple"
	"github.com/walpost/walpost/envelope"
)

// Marker is the value of source.snapshot.
type Marker string

// The markers. Streamed changes have none.
const (
	Streamed     Marker = ""
	Snapshot     Marker = "true"
	First        Marker = "first"
	FirstInTable Marker = "first_in_data_collection"
	LastInTable  Marker = "last_in_data_collection"
	Last         Marker = "last"
	Incremental  Marker = "incremental"
)

// Event is all that varies from one record of a table to the next.
type Event struct {
	Op            envelope.Op
	Before, After tuple.Row
	// KeyOnly is set if Before has values only in the columns of the replica identity.
	KeyOnly bool

	Marker  Marker
	Version envelope.Version // source.sequence; its Change is also source.lsn
	XID     uint64           // source.txId; zero is null
	Time    time.Time        // source.ts_ms, ts_us and ts_ns
	Now     time.Time        // the envelope's own timestamps
	// Origin and OriginLSN are null while Origin is empty.
	Origin    string
	OriginLSN uint64
	// TotalOrder and TableOrder make the transaction block, which is null while TotalOrder is zero.
	TotalOrder, TableOrder int64
}
