package plan

import (
	"time"

	"github.com/walpost/walpost/connector/internal/tuple"
	"github.com/walpost/walpost/envelope"
)

// debeziumVersion is source.version: the release whose records these are.
const debeziumVersion = "3.7.1.Final"

// envelope returns the tree of a table's record values.
func (c *Compiler) envelope(t *Table, columns []*column) node[Event] {
	image := func(name string, row func(*Event) tuple.Row, old bool) node[Event] {
		n := group[Event](name, c.tableSchema(t, "Value", 0))
		for _, column := range columns {
			n.fields = append(n.fields, column.node(old))
		}
		return n.onlyIf(func(e *Event) bool { return row(e) != nil })
	}
	ms, us, ns := clocks(func(e *Event) time.Time { return e.Now })
	return group("", c.tableSchema(t, "Envelope", 2),
		image("before", func(e *Event) tuple.Row { return e.Before }, true),
		image("after", func(e *Event) tuple.Row { return e.After }, false),
		c.source(t.Source.Schema, t.Source.Name),
		c.transaction(),
		text("op", func(dst []byte, e *Event) []byte { return append(dst, byte(e.Op)) }).
			stamped(func(e *Event) stamp { return stamp{a: uint64(e.Op)} }),
		ms.optional(), us, ns)
}

func (c *Compiler) tableSchema(t *Table, suffix string, version int) envelope.Schema {
	return envelope.Schema{Name: adjust(t.Topic+"."+suffix, c.cfg.Values.SchemaNames, true), Version: version}
}

func clocks(at func(*Event) time.Time) (ms, us, ns node[Event]) {
	return number("ts_ms", func(e *Event) int64 { return at(e).UnixMilli() }),
		number("ts_us", func(e *Event) int64 { return at(e).UnixMicro() }).optional(),
		number("ts_ns", func(e *Event) int64 { return at(e).UnixNano() }).optional()
}

func (c *Compiler) source(schema, table string) node[Event] {
	ms, us, ns := clocks(func(e *Event) time.Time { return e.Time })
	hasOrigin := func(e *Event) bool { return e.Origin != "" }
	return group("source", c.builtIn(postgresPackage+"Source"),
		constant[Event]("version", debeziumVersion),
		constant[Event]("connector", "postgresql"),
		constant[Event]("name", c.cfg.Topics.Prefix),
		ms,
		marker(),
		constant[Event]("db", c.cfg.Database.Name),
		text("sequence", func(dst []byte, e *Event) []byte {
			dst, _ = e.Version.AppendText(dst) // never fails
			return dst
		}).optional().stamped(func(e *Event) stamp { return stamp{e.Version.Commit, e.Version.Change} }),
		us, ns,
		constant[Event]("schema", schema),
		constant[Event]("table", table),
		number("txId", func(e *Event) int64 { return int64(e.XID) }).onlyIf(func(e *Event) bool { return e.XID != 0 }),
		number("lsn", func(e *Event) int64 { return int64(e.Version.Change) }).optional(),
		node[Event]{name: "xmin", schema: envelope.Schema{Type: envelope.Int64, Optional: true}, constant: envelope.Datum{Null: true}},
		text("origin", func(dst []byte, e *Event) []byte { return append(dst, e.Origin...) }).onlyIf(hasOrigin),
		number("origin_lsn", func(e *Event) int64 { return int64(e.OriginLSN) }).onlyIf(hasOrigin))
}

func marker() node[Event] {
	n := text("snapshot", func(dst []byte, e *Event) []byte {
		if e.Marker == Streamed {
			return append(dst, "false"...)
		}
		return append(dst, e.Marker...)
	})
	n.schema = envelope.Schema{
		Type: envelope.String, Optional: true, Name: "io.debezium.data.Enum", Version: 1, Default: []byte(`"false"`),
		Parameters: []envelope.Parameter{{
			Name: "allowed", Value: "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental",
		}},
	}
	return n
}

func (c *Compiler) transaction() node[Event] {
	return group("transaction", c.builtIn("event.block"),
		text("id", func(dst []byte, e *Event) []byte { return appendTransactionID(dst, e.XID, e.Version.Change) }),
		number("total_order", func(e *Event) int64 { return e.TotalOrder }),
		number("data_collection_order", func(e *Event) int64 { return e.TableOrder }),
	).onlyIf(func(e *Event) bool { return e.TotalOrder != 0 })
}
