package plan

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/walpost/walpost/connector/internal/tree"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/registry"
)

// converter is key.converter or value.converter.
type converter struct {
	config.Converter
	part     registry.Part
	registry *registry.Client // for Avro
	// late is set if replace.null.with.default is applied here and not by the columns, since transforms must see NULL.
	late bool
}

func newConverter(cfg config.Converter, part registry.Part, late bool, log *slog.Logger) (c converter, err error) {
	if c = (converter{Converter: cfg, part: part, late: late}); cfg.Format == config.Avro {
		c.registry, err = registry.New(cfg.Registry, log)
	}
	return c, err
}

// serving returns the converter that writes a tree, which may be the delegate.
func (c converter) serving(root *tree.Node) converter {
	if c.Delegate != nil && root.Schema.Type != envelope.Bytes {
		c.Converter, c.late = *c.Delegate, true
	}
	return c
}

// withDefault writes a node's default into its schema, and has it stand in for null where that is wanted.
func (c converter) withDefault(n tree.Node) tree.Node {
	if n.Default == nil {
		return n
	}
	n.Schema.Default = n.Schema.JSONEncoder(c.NumericDecimals)(nil, *n.Default)
	if c.NullAsDefault && c.late || n.ShowsDefault && c.Format != config.String {
		return n.OrDefault()
	}
	return n
}

// writesNull reports whether a null key or value has bytes of its own. Otherwise it is Kafka's null.
func (c converter) writesNull(root *tree.Node) bool {
	return c.Format == config.JSON && root.Schema.Optional
}

// compile returns the program for a key or value on a topic. It may wait on a schema registry.
func (c converter) compile(ctx context.Context, topic string, root tree.Node) (p program, err error) {
	root = root.Each(c.withDefault)
	schema := &root.Schema
	raw := bareFormat(tree.Printer(&envelope.Schema{Type: envelope.String}))
	switch c.Format {
	case config.String:
		return c.javaText(root)
	case config.Bytes:
		if schema.Type != envelope.Bytes || schema.Name == tree.Decimal {
			return p, fmt.Errorf("ByteArrayConverter writes only bytes, and this %[1]s is a %[2]s. For text use StringConverter; for heartbeats "+
				"and other structs use io.debezium.converters.BinaryDataConverter with %[1]s.converter.delegate.converter.type", c.part, schema.Type)
		}
		p.add(raw, root)
	case config.Avro:
		if root.Schemaless {
			return p, errors.New("HoistField has made a map without a schema of a null, and Avro needs one; pass over nulls with a predicate")
		}
		if p.tail, err = c.registry.Header(ctx, topic, c.part, root.FullSchema()); err != nil {
			return p, err
		}
		// Confluent's serializer leaves out the length of bytes that are the whole, and Apicurio's does not.
		if schema.Type == envelope.Bytes && !schema.Optional && !c.Apicurio {
			p.add(raw, root)
		} else {
			p.add(avroFormat{}, root)
		}
	default:
		err = c.json(&p, root)
	}
	return p, err
}

func (c converter) json(p *program, root tree.Node) (err error) {
	if !c.Schemas {
		p.add(jsonFormat{c.NumericDecimals}, root)
		return nil
	}
	text := []byte("null")
	if !root.Schemaless {
		text, err = root.FullSchema().MarshalJSON()
	}
	p.ready(fmt.Appendf(nil, `{"schema":%s,"payload":`, text))
	p.add(jsonFormat{c.NumericDecimals}, root)
	p.ready([]byte("}"))
	return err
}
