package plan

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/walpost/walpost/connector/internal/convert"
	"github.com/walpost/walpost/connector/internal/transform"
	"github.com/walpost/walpost/connector/internal/tree"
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
	// Topic is the one that the records have before any transform.
	Topic string

	key, value program
	routes     *routes // instead of those, if there are transforms
	record     T       // what the leaves read
}

// AppendKey appends the key of a record. There must be no transforms.
func (f *Fixed[T]) AppendKey(dst []byte, record *T) ([]byte, error) {
	f.record = *record
	return f.key.run(dst)
}

// AppendValue appends the value of a record. There must be no transforms.
func (f *Fixed[T]) AppendValue(dst []byte, record *T) ([]byte, error) {
	f.record = *record
	return f.value.run(dst)
}

// Transform encodes a record as the transforms leave it. It may wait on a schema registry.
func (f *Fixed[T]) Transform(ctx context.Context, slab Slab, record *T) (Record, error) {
	f.record = *record
	return f.routes.encode(ctx, slab, nil)
}

func (f *Fixed[T]) compile(ctx context.Context, c *Compiler, key, value tree.Node) (_ *Fixed[T], err error) {
	if c.chain != nil {
		f.routes = c.newRoutes(func() *transform.Record {
			r := &transform.Record{Topic: f.Topic, Key: new(key), Value: new(value)}
			if _, isHeartbeat := any(f).(*Fixed[Heartbeat]); isHeartbeat {
				r.Partition = &tree.Node{Schema: envelope.Schema{Type: envelope.Int32}} // the first, wherever it is routed
			}
			return r
		})
		return f, nil
	}
	if f.key, err = c.keys.compile(ctx, f.Topic, key); err != nil {
		return nil, err
	}
	if f.value, err = c.values.compile(ctx, f.Topic, value); err != nil {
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
	return envelope.Schema{Name: c.cfg.Values.SchemaNames.Schema(name), Version: 1}
}

// Heartbeats compiles the plan for the heartbeat topic.
func (c *Compiler) Heartbeats(ctx context.Context) (*Fixed[Heartbeat], error) {
	f := &Fixed[Heartbeat]{Topic: c.cfg.Topics.Heartbeat}
	h := &f.record
	return f.compile(ctx, c,
		tree.Group("", c.builtIn(commonPackage+"ServerNameKey"), tree.Constant("serverName", c.cfg.Topics.Prefix)),
		tree.Group("", c.builtIn(commonPackage+"Heartbeat"),
			tree.Number("ts_ms", func() int64 { return h.Now.UnixMilli() })))
}

// Boundaries compiles the plan for the transaction topic.
func (c *Compiler) Boundaries(ctx context.Context) (*Fixed[Boundary], error) {
	f := &Fixed[Boundary]{Topic: c.cfg.Topics.Transaction}
	b := &f.record
	id := tree.Text("id", func(dst []byte) []byte { return appendTransactionID(dst, b.XID, b.LSN) })
	ended := func() bool { return b.End }
	return f.compile(ctx, c,
		tree.Group("", c.builtIn(commonPackage+"TransactionMetadataKey"), id),
		tree.Group("", c.builtIn(commonPackage+"TransactionMetadataValue"),
			tree.Text("status", func(dst []byte) []byte {
				if b.End {
					return append(dst, "END"...)
				}
				return append(dst, "BEGIN"...)
			}),
			id,
			tree.Number("event_count", func() (total int64) {
				for _, count := range b.Counts {
					total += count.Events
				}
				return total
			}).OnlyIf(ended),
			c.collections(b).OnlyIf(ended),
			tree.Number("ts_ms", func() int64 { return b.Time.UnixMilli() })))
}

func appendTransactionID(dst []byte, xid, lsn uint64) []byte {
	return strconv.AppendUint(append(strconv.AppendUint(dst, xid, 10), ':'), lsn, 10)
}

func (c *Compiler) collections(b *Boundary) tree.Node {
	item := c.builtIn("event.collection")
	item.Type, item.Optional, item.Fields = envelope.Struct, true, []envelope.Field{
		{Name: "data_collection", Schema: &envelope.Schema{Type: envelope.String}},
		{Name: "event_count", Schema: &envelope.Schema{Type: envelope.Int64}},
	}
	var names []byte
	var pairs, items []envelope.Datum
	return tree.Leaf("data_collections", envelope.Schema{Type: envelope.Array, Items: &item}, func() envelope.Datum {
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
	f := &Fixed[Message]{Topic: c.cfg.Topics.Message}
	m := &f.record
	prefix := tree.Text("prefix", func(dst []byte) []byte { return append(dst, m.Prefix...) }).Optional()
	content := envelope.Schema{Type: envelope.String}
	if c.cfg.Values.Binary == config.BinaryBytes {
		content.Type = envelope.Bytes
	}
	return f.compile(ctx, c,
		tree.Group("", c.builtIn(postgresPackage+"MessageKey"), prefix),
		tree.Group("", c.builtIn(postgresPackage+"MessageValue"),
			tree.Constant("op", envelope.OpMessage.String()),
			tree.Number("ts_ms", func() int64 { return m.Now.UnixMilli() }).Optional(),
			c.source(&m.Event, "", ""),
			c.transaction(&m.Event),
			tree.Group("message", c.builtIn(postgresPackage+"Message"), prefix,
				tree.Leaf("content", content, func() envelope.Datum {
					c.scratch.Reset()
					return convert.EncodeBytes(&c.scratch, c.cfg.Values.Binary, m.Content)
				}).Optional())))
}

// Notifications compiles the plan for the notification topic.
func (c *Compiler) Notifications(ctx context.Context) (*Fixed[Notification], error) {
	f := &Fixed[Notification]{Topic: c.cfg.Topics.Notification}
	n := &f.record
	id := tree.Text("id", func(dst []byte) []byte { return append(dst, n.ID...) })
	word := &envelope.Schema{Type: envelope.String}
	return f.compile(ctx, c,
		tree.Group("", c.builtIn(commonPackage+"NotificationKey"), id),
		tree.Group("", c.builtIn(commonPackage+"Notification"), id,
			tree.Text("type", func(dst []byte) []byte { return append(dst, n.Type...) }),
			tree.Text("aggregate_type", func(dst []byte) []byte { return append(dst, n.AggregateType...) }),
			tree.Leaf("additional_data", envelope.Schema{Type: envelope.Map, Keys: word, Values: word}, func() envelope.Datum {
				var pairs []envelope.Datum
				for _, name := range slices.Sorted(maps.Keys(n.Data)) {
					pairs = append(pairs, envelope.Datum{Bytes: []byte(name)}, envelope.Datum{Bytes: []byte(n.Data[name])})
				}
				return envelope.Datum{Items: pairs}
			}).Optional(),
			tree.Number("timestamp", func() int64 { return n.Now.UnixMilli() })))
}
