// Package plan turns a table's description into encoders for its records.
package plan

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/connector/internal/tuple"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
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

// ErrStale means that a row holds an enum label that the plan's schema lacks. The caller describes the table
// again and compiles a new plan.
var ErrStale = errors.New("an enum has a new label")

// Compiler makes plans. It and its plans are for one goroutine.
type Compiler struct{}

// NewCompiler returns a compiler for the formats that cfg asks for.
func NewCompiler(cfg *config.Source, log *slog.Logger) (*Compiler, error) {
	return nil, errors.ErrUnsupported
}

// Table compiles the plan for a table. It may wait on a schema registry.
func (c *Compiler) Table(ctx context.Context, table *catalog.Table) (*Table, error) {
	return nil, errors.ErrUnsupported
}

// Table encodes the records of one table. Its methods append to dst, and allocate nothing while dst has room.
type Table struct {
	Source *catalog.Table
	Topic  string
	// Shape is the table's description for the control topic, without Since.
	Shape envelope.Table
}

// Carries reports whether the row images include a column.
func (t *Table) Carries(column int) bool { return false }

// AppendKey appends the record key of a row. The table must have a key.
func (t *Table) AppendKey(dst []byte, row tuple.Row) ([]byte, error) {
	return dst, errors.ErrUnsupported
}

// AppendKeyHeader appends a row's key as the headers of a key change hold it.
func (t *Table) AppendKeyHeader(dst []byte, row tuple.Row) ([]byte, error) {
	return dst, errors.ErrUnsupported
}

// AppendValue appends an event's envelope. Unchanged cells become placeholders.
func (t *Table) AppendValue(dst []byte, event *Event) ([]byte, error) {
	return dst, errors.ErrUnsupported
}

// Heartbeat is a record of the heartbeat topic.
type Heartbeat struct{ Now time.Time }

// Boundary is a record of the transaction topic.
type Boundary struct {
	End  bool
	XID  uint64
	LSN  uint64
	Time time.Time
	// Counts is for an END, in order of first appearance. The encoder puts it in Debezium's order.
	Counts []Count
}

// Count is how many events a transaction had in one table.
type Count struct {
	Table  string
	Events int64
}

// Message is a logical decoding message. Its Event has no rows.
type Message struct {
	Event
	Prefix  string
	Content []byte
}

// Notification is a record of the notification topic.
type Notification struct {
	ID, Type, AggregateType string
	Data                    map[string]string
	Now                     time.Time
}

// Fixed encodes the records of a topic whose schema does not depend on a table.
type Fixed[T any] struct{ Topic string }

// AppendKey appends the key of a record.
func (f *Fixed[T]) AppendKey(dst []byte, record *T) ([]byte, error) {
	return dst, errors.ErrUnsupported
}

// AppendValue appends the value of a record.
func (f *Fixed[T]) AppendValue(dst []byte, record *T) ([]byte, error) {
	return dst, errors.ErrUnsupported
}

// Heartbeats compiles the plan for the heartbeat topic.
func (c *Compiler) Heartbeats(ctx context.Context) (*Fixed[Heartbeat], error) {
	return nil, errors.ErrUnsupported
}

// Boundaries compiles the plan for the transaction topic.
func (c *Compiler) Boundaries(ctx context.Context) (*Fixed[Boundary], error) {
	return nil, errors.ErrUnsupported
}

// Messages compiles the plan for the topic of logical decoding messages.
func (c *Compiler) Messages(ctx context.Context) (*Fixed[Message], error) {
	return nil, errors.ErrUnsupported
}

// Notifications compiles the plan for the notification topic.
func (c *Compiler) Notifications(ctx context.Context) (*Fixed[Notification], error) {
	return nil, errors.ErrUnsupported
}
