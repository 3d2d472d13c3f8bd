package wal

import (
	"bytes"
	"cmp"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/walpost/walpost/connector/internal/tuple"
	"github.com/walpost/walpost/offsets"
)

// epochMicros is the start of 2000, from which PostgreSQL counts.
const epochMicros = 946_684_800_000_000

// Kind is the type of a [Message], under pgoutput's letter.
type Kind byte

// The kinds of message.
const (
	// Keepalive says that every transaction that commits before its LSN has been sent.
	Keepalive Kind = 0
	Begin     Kind = 'B'
	Commit    Kind = 'C'
	Origin    Kind = 'O'
	Relation  Kind = 'R'
	Type      Kind = 'Y'
	Insert    Kind = 'I'
	Update    Kind = 'U'
	Delete    Kind = 'D'
	Truncate  Kind = 'T'
	Logical   Kind = 'M'
	// BeginPrepare, CommitPrepared and RollbackPrepared come only from a slot with two_phase.
	BeginPrepare     Kind = 'b'
	CommitPrepared   Kind = 'K'
	RollbackPrepared Kind = 'r'
	// NoPublication is not pgoutput's. It says that the publication did not exist when the next change was made.
	NoPublication Kind = 'N'
)

// Message is one message of the stream. It lives as long as its block.
type Message struct {
	// LSN is that of the change, and for a commit the end of its record.
	LSN  offsets.LSN
	sent int64
	data []byte
}

// Kind returns the message's type.
func (m *Message) Kind() Kind {
	if len(m.data) == 0 {
		return Keepalive
	}
	return Kind(m.data[0])
}

// Transaction is what a Begin message says.
type Transaction struct {
	XID uint32
	// Commit is where the commit record begins.
	Commit offsets.LSN
	Time   time.Time
	// Age is how long after the commit the server sent the message, by its own clock.
	Age time.Duration
}

// Transaction reads a Begin message.
func (m *Message) Transaction() (Transaction, error) {
	r := fields{data: m.data[1:]}
	commit, micros, xid := r.uint(8), int64(r.uint(8)), r.uint(4)
	if r.short {
		return Transaction{}, m.malformed()
	}
	return Transaction{
		XID: uint32(xid), Commit: offsets.LSN(commit),
		Time: time.UnixMicro(micros + epochMicros), Age: time.Duration(m.sent-micros) * time.Microsecond,
	}, nil
}

// Change is an insert, update or delete. Its rows are reused by the next call of [Message.Change].
type Change struct {
	Relation      uint32
	Before, After tuple.Row
	// KeyOnly is set if Before has values only in the columns of the replica identity.
	KeyOnly bool

	before, after tuple.Row
}

// Change reads an Insert, Update or Delete message into c. Unchanged values that the old row has are filled in.
func (m *Message) Change(c *Change) error {
	r := fields{data: m.data[1:]}
	c.Relation, c.Before, c.After, c.KeyOnly = uint32(r.uint(4)), nil, nil, false
	var err error
	tag := r.uint(1)
	if m.Kind() != Insert && (tag == 'K' || tag == 'O') {
		if c.before, r.data, err = tuple.FromPgoutput(c.before, r.data); err != nil {
			return m.malformed()
		}
		if c.Before, c.KeyOnly = c.before, tag == 'K'; m.Kind() == Delete {
			return nil
		}
		tag = r.uint(1)
	}
	if m.Kind() == Delete || tag != 'N' {
		return m.malformed()
	}
	if c.after, _, err = tuple.FromPgoutput(c.after, r.data); err != nil {
		return m.malformed()
	}
	c.After = c.after
	c.After.Complete(c.Before)
	return nil
}

// Relation reads a Relation message. The result shares no memory with it.
func (m *Message) Relation() (*pglogrepl.RelationMessage, error) {
	// pglogrepl's own decoders panic on a message that is cut short.
	r := fields{data: m.data[1:]}
	relation := &pglogrepl.RelationMessage{
		RelationID: uint32(r.uint(4)), Namespace: r.string(), RelationName: r.string(),
		ReplicaIdentity: uint8(r.uint(1)), ColumnNum: uint16(r.uint(2)),
	}
	for i := 0; i < int(relation.ColumnNum) && !r.short; i++ {
		relation.Columns = append(relation.Columns, &pglogrepl.RelationMessageColumn{
			Flags: uint8(r.uint(1)), Name: r.string(), DataType: uint32(r.uint(4)), TypeModifier: int32(r.uint(4)),
		})
	}
	if r.short {
		return nil, m.malformed()
	}
	if relation.Namespace == "" {
		relation.Namespace = "pg_catalog"
	}
	return relation, nil
}

// Type reads a Type message: a column type's OID, and the schema and name that the type had then.
// For a domain these name its base type.
func (m *Message) Type() (oid uint32, schema, name string, _ error) {
	r := fields{data: m.data[1:]}
	oid, schema, name = uint32(r.uint(4)), r.string(), r.string()
	if r.short {
		return 0, "", "", m.malformed()
	}
	return oid, cmp.Or(schema, "pg_catalog"), name, nil
}

// Origin reads an Origin message: the name of the server that the transaction came from, and its LSN there.
func (m *Message) Origin() (string, offsets.LSN, error) {
	r := fields{data: m.data[1:]}
	lsn, name := r.uint(8), r.string()
	if r.short {
		return "", 0, m.malformed()
	}
	return name, offsets.LSN(lsn), nil
}

// Truncated reads the relations of a Truncate message.
func (m *Message) Truncated() ([]uint32, error) {
	r := fields{data: m.data[1:]}
	count := r.uint(4)
	r.take(1) // CASCADE and RESTART IDENTITY
	var relations []uint32
	for ; count > 0 && !r.short; count-- {
		relations = append(relations, uint32(r.uint(4)))
	}
	if r.short {
		return nil, m.malformed()
	}
	return relations, nil
}

// LogicalMessage is what pg_logical_emit_message wrote.
type LogicalMessage struct {
	Transactional bool
	Prefix        string
	Content       []byte
}

// Logical reads a Logical message.
func (m *Message) Logical() (LogicalMessage, error) {
	r := fields{data: m.data[1:]}
	flags := r.uint(1)
	r.take(8) // the LSN again
	message := LogicalMessage{Transactional: flags&1 != 0, Prefix: r.string(), Content: r.take(int(r.uint(4)))}
	if r.short {
		return LogicalMessage{}, m.malformed()
	}
	return message, nil
}

func (m *Message) malformed() error {
	return fmt.Errorf("%w of type %c at %s", errMalformed, m.Kind(), m.LSN)
}

// fields reads a message's fields in turn. Past the end it gives zeros and sets short.
type fields struct {
	data  []byte
	short bool
}

func (f *fields) take(n int) []byte {
	if n < 0 || n > len(f.data) {
		f.data, f.short = nil, true
		return nil
	}
	field := f.data[:n:n]
	f.data = f.data[n:]
	return field
}

func (f *fields) uint(size int) uint64 {
	var n uint64
	for _, b := range f.take(size) {
		n = n<<8 | uint64(b)
	}
	return n
}

func (f *fields) string() string {
	text := f.take(bytes.IndexByte(f.data, 0))
	f.take(1)
	return string(text)
}
