package plan

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/walpost/walpost/connector/internal/convert"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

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
type Fixed[T any] struct {
	Topic      string
	key, value program[T]
	record     T // a copy, so that the caller's need not be on the heap
}

// AppendKey appends the key of a record.
func (f *Fixed[T]) AppendKey(dst []byte, record *T) ([]byte, error) {
	f.record = *record
	return f.key.run(dst, &f.record)
}

// AppendValue appends the value of a record.
func (f *Fixed[T]) AppendValue(dst []byte, record *T) ([]byte, error) {
	f.record = *record
	return f.value.run(dst, &f.record)
}

func compileFixed[T any](ctx context.Context, c *Compiler, topic string, key, value node[T]) (f *Fixed[T], err error) {
	f = &Fixed[T]{Topic: topic}
	if f.key, err = compileKey(ctx, c, topic, key); err != nil {
		return nil, err
	}
	if f.value, err = compile(ctx, c.values, topic, value); err != nil {
		return nil, err
	}
	return f, nil
}

const (
	commonPackage   = "io.debezium.connector.common."
	postgresPackage = "io.debezium.connector.postgresql."
)

// builtIn names one of Debezium's own structs.
func (c *Compiler) builtIn(name string) envelope.Schema {
	return envelope.Schema{Name: adjust(name, c.cfg.Values.SchemaNames, true), Version: 1}
}

// Heartbeats compiles the plan for the heartbeat topic.
func (c *Compiler) Heartbeats(ctx context.Context) (*Fixed[Heartbeat], error) {
	return compileFixed(ctx, c, c.cfg.Topics.Heartbeat,
		group("", c.builtIn(commonPackage+"ServerNameKey"), constant[Heartbeat]("serverName", c.cfg.Topics.Prefix)),
		group("", c.builtIn(commonPackage+"Heartbeat"),
			number("ts_ms", func(h *Heartbeat) int64 { return h.Now.UnixMilli() })))
}

// Boundaries compiles the plan for the transaction topic.
func (c *Compiler) Boundaries(ctx context.Context) (*Fixed[Boundary], error) {
	id := text("id", func(dst []byte, b *Boundary) []byte { return appendTransactionID(dst, b.XID, b.LSN) })
	ended := func(b *Boundary) bool { return b.End }
	return compileFixed(ctx, c, c.cfg.Topics.Transaction,
		group("", c.builtIn(commonPackage+"TransactionMetadataKey"), id),
		group("", c.builtIn(commonPackage+"TransactionMetadataValue"),
			text("status", func(dst []byte, b *Boundary) []byte {
				if b.End {
					return append(dst, "END"...)
				}
				return append(dst, "BEGIN"...)
			}),
			id,
			number("event_count", func(b *Boundary) (total int64) {
				for _, count := range b.Counts {
					total += count.Events
				}
				return total
			}).onlyIf(ended),
			c.collections().onlyIf(ended),
			number("ts_ms", func(b *Boundary) int64 { return b.Time.UnixMilli() })))
}

func appendTransactionID(dst []byte, xid, lsn uint64) []byte {
	return strconv.AppendUint(append(strconv.AppendUint(dst, xid, 10), ':'), lsn, 10)
}

func (c *Compiler) collections() node[Boundary] {
	item := c.builtIn("event.collection")
	item.Type, item.Optional, item.Fields = envelope.Struct, true, []envelope.Field{
		{Name: "data_collection", Schema: &envelope.Schema{Type: envelope.String}},
		{Name: "event_count", Schema: &envelope.Schema{Type: envelope.Int64}},
	}
	var names []byte
	var pairs, items []envelope.Datum
	return leaf("data_collections", envelope.Schema{Type: envelope.Array, Items: &item}, func(b *Boundary) envelope.Datum {
		names, pairs, items = names[:0], pairs[:0], items[:0]
		for _, count := range b.Counts {
			start := len(names)
			names = append(names, count.Table...)
			pairs = append(pairs, envelope.Datum{Bytes: names[start:]}, envelope.Datum{Int: count.Events})
		}
		c.scratch.Reset()
		convert.SortLikeJava(&c.scratch, pairs)
		for pair := range slices.Chunk(pairs, 2) {
			items = append(items, envelope.Datum{Items: pair})
		}
		return envelope.Datum{Items: items}
	})
}

// Messages compiles the plan for the topic of logical decoding messages.
func (c *Compiler) Messages(ctx context.Context) (*Fixed[Message], error) {
	prefix := text("prefix", func(dst []byte, m *Message) []byte { return append(dst, m.Prefix...) }).optional()
	content := envelope.Schema{Type: envelope.String}
	if c.cfg.Values.Binary == config.BinaryBytes {
		content.Type = envelope.Bytes
	}
	event := func(m *Message) *Event { return &m.Event }
	return compileFixed(ctx, c, c.cfg.Topics.Message,
		group("", c.builtIn(postgresPackage+"MessageKey"), prefix),
		group("", c.builtIn(postgresPackage+"MessageValue"),
			constant[Message]("op", envelope.OpMessage.String()),
			number("ts_ms", func(m *Message) int64 { return m.Now.UnixMilli() }).optional(),
			lift(c.source("", ""), event),
			lift(c.transaction(), event),
			group("message", c.builtIn(postgresPackage+"Message"), prefix,
				leaf("content", content, func(m *Message) envelope.Datum {
					c.scratch.Reset()
					return convert.EncodeBytes(&c.scratch, c.cfg.Values.Binary, m.Content)
				}).optional())))
}

// Notifications compiles the plan for the notification topic.
func (c *Compiler) Notifications(ctx context.Context) (*Fixed[Notification], error) {
	id := text("id", func(dst []byte, n *Notification) []byte { return append(dst, n.ID...) })
	word := &envelope.Schema{Type: envelope.String}
	return compileFixed(ctx, c, c.cfg.Topics.Notification,
		group("", c.builtIn(commonPackage+"NotificationKey"), id),
		group("", c.builtIn(commonPackage+"Notification"), id,
			text("type", func(dst []byte, n *Notification) []byte { return append(dst, n.Type...) }),
			text("aggregate_type", func(dst []byte, n *Notification) []byte { return append(dst, n.AggregateType...) }),
			leaf("additional_data", envelope.Schema{Type: envelope.Map, Keys: word, Values: word}, func(n *Notification) envelope.Datum {
				var pairs []envelope.Datum
				for _, name := range slices.Sorted(maps.Keys(n.Data)) {
					pairs = append(pairs, envelope.Datum{Bytes: []byte(name)}, envelope.Datum{Bytes: []byte(n.Data[name])})
				}
				return envelope.Datum{Items: pairs}
			}).optional(),
			number("timestamp", func(n *Notification) int64 { return n.Now.UnixMilli() })))
}
