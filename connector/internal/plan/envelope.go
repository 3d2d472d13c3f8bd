package plan

import (
	"time"

	"github.com/walpost/walpost/connector/internal/tree"
	"github.com/walpost/walpost/connector/internal/tuple"
	"github.com/walpost/walpost/envelope"
)

// debeziumVersion is source.version: the release whose records these are.
const debeziumVersion = "3.7.1.Final"

// envelope returns the tree of a table's record values.
func (c *Compiler) envelope(t *Table, columns []*column) tree.Node {
	e := &t.event
	image := func(name string, row *tuple.Row, keyOnly *bool) tree.Node {
		n := tree.Group(name, c.tableSchema(t, "Value", 0))
		n.Fields = make([]tree.Node, len(columns))
		for i, column := range columns {
			n.Fields[i] = column.node(row, keyOnly)
		}
		return n.OnlyIf(func() bool { return *row != nil })
	}
	ms, us, ns := clocks(&e.Now)
	return tree.Group("", c.tableSchema(t, "Envelope", 2),
		image("before", &e.Before, &e.KeyOnly),
		image("after", &e.After, new(false)),
		c.source(e, t.Source.Schema, t.Source.Name),
		c.transaction(e),
		tree.Text("op", func(dst []byte) []byte { return append(dst, byte(e.Op)) }).
			Stamped(func() tree.Stamp { return tree.Stamp{A: uint64(e.Op)} }),
		ms.Optional(), us, ns)
}

func (c *Compiler) tableSchema(t *Table, suffix string, version int) envelope.Schema {
	return envelope.Schema{Name: c.cfg.Values.SchemaNames.Schema(t.Topic + "." + suffix), Version: version}
}

func clocks(at *time.Time) (ms, us, ns tree.Node) {
	return tree.Number("ts_ms", func() int64 { return at.UnixMilli() }),
		tree.Number("ts_us", func() int64 { return at.UnixMicro() }).Optional(),
		tree.Number("ts_ns", func() int64 { return at.UnixNano() }).Optional()
}

func (c *Compiler) source(e *Event, schema, table string) tree.Node {
	ms, us, ns := clocks(&e.Time)
	hasOrigin := func() bool { return e.Origin != "" }
	return tree.Group("source", c.builtIn(postgresPackage+"Source"),
		tree.Constant("version", debeziumVersion),
		tree.Constant("connector", "postgresql"),
		tree.Constant("name", c.cfg.Topics.Prefix),
		ms,
		marker(e),
		tree.Constant("db", c.cfg.Database.Name),
		tree.Text("sequence", func(dst []byte) []byte {
			dst, _ = e.Version.AppendText(dst) // never fails
			return dst
		}).Optional().Stamped(func() tree.Stamp { return tree.Stamp{A: e.Version.Commit, B: e.Version.Change} }),
		us, ns,
		tree.Constant("schema", schema),
		tree.Constant("table", table),
		tree.Number("txId", func() int64 { return int64(e.XID) }).OnlyIf(func() bool { return e.XID != 0 }),
		tree.Number("lsn", func() int64 { return int64(e.Version.Change) }).Optional(),
		tree.Null("xmin", envelope.Schema{Type: envelope.Int64}),
		tree.Text("origin", func(dst []byte) []byte { return append(dst, e.Origin...) }).OnlyIf(hasOrigin),
		tree.Number("origin_lsn", func() int64 { return int64(e.OriginLSN) }).OnlyIf(hasOrigin))
}

// marker is null for a streamed change, as in Debezium, and reads "false" by its default.
func marker(e *Event) tree.Node {
	n := tree.Text("snapshot", func(dst []byte) []byte { return append(dst, e.Marker...) }).
		OnlyIf(func() bool { return e.Marker != Streamed }).
		Stamped(func() tree.Stamp {
			if e.Marker == Streamed {
				return tree.Stamp{}
			}
			return tree.Stamp{A: uint64(len(e.Marker)), B: uint64(e.Marker[0])} // No two markers have both in common.
		})
	n.Default, n.ShowsDefault = &envelope.Datum{Bytes: []byte("false")}, true
	n.Schema = envelope.Schema{
		Type: envelope.String, Optional: true, Name: "io.debezium.data.Enum", Version: 1,
		Parameters: []envelope.Parameter{{
			Name: "allowed", Value: "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental",
		}},
	}
	return n
}

func (c *Compiler) transaction(e *Event) tree.Node {
	return tree.Group("transaction", c.builtIn("event.block"),
		tree.Text("id", func(dst []byte) []byte { return appendTransactionID(dst, e.XID, e.Version.Change) }),
		tree.Number("total_order", func() int64 { return e.TotalOrder }),
		tree.Number("data_collection_order", func() int64 { return e.TableOrder }),
	).OnlyIf(func() bool { return e.TotalOrder != 0 })
}
