package plan

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/connector/internal/transform"
	"github.com/walpost/walpost/connector/internal/tree"
	"github.com/walpost/walpost/envelope"
)

// Slab is where the bytes of records go. What is appended to Room is passed to Keep before the next is asked for.
type Slab interface {
	Room() []byte
	Keep([]byte) []byte
}

// Record is a record as the transforms leave it.
type Record struct {
	*Route
	Key, Value []byte
	Headers    []kgo.RecordHeader
	// Partition counts only if Pinned is set. Time is zero unless a transform has set it.
	Partition int32
	Pinned    bool
	Time      time.Time
}

// Route is the plan for the records that take one way through the transforms.
type Route struct {
	Topic   string
	Dropped bool
	// Complaint, unless it is empty, is to be logged at Level.
	Complaint string
	Level     slog.Level

	key, value           *program // nil for Kafka's null, like the value of a header
	removed              []string
	headers              []header
	partition, timestamp func() (envelope.Datum, error)
}

type header struct {
	name  string
	value *program
}

// CompileError means that a record's route could not be compiled. The fault is not the record's, and may pass.
type CompileError struct{ error }

func (e CompileError) Unwrap() error { return e.error }

// routes has the routes of the records that come to the transforms alike.
type routes struct {
	transform.Plans[Route]
	compiler *Compiler
}

func (c *Compiler) newRoutes(start func() *transform.Record) *routes {
	return &routes{transform.Plans[Route]{Chain: c.chain, Start: start}, c}
}

// encode does not allocate for a record that takes a known route, but for a block of headers now and then.
func (rs *routes) encode(ctx context.Context, slab Slab, headers []kgo.RecordHeader) (r Record, err error) {
	c := rs.compiler
	c.came = headers
	if r.Route, err = rs.Find(); r.Route == nil && err == nil {
		r.Route, err = rs.Learn(func(record *transform.Record) (*Route, error) { return c.route(ctx, record) })
	}
	if c.came = nil; err != nil || r.Dropped {
		return r, err
	}
	if r.Key, err = r.key.keep(slab); err != nil {
		return r, err
	}
	if r.Value, err = r.value.keep(slab); err != nil {
		return r, err
	}
	if r.Headers = headers; r.removed != nil || r.headers != nil {
		if r.Headers, err = c.changeHeaders(slab, r.Route, headers); err != nil {
			return r, err
		}
	}
	var d envelope.Datum
	if r.partition != nil {
		d, err = r.partition()
		r.Partition, r.Pinned = int32(d.Int), true
	}
	if r.timestamp != nil && err == nil {
		d, err = r.timestamp()
		r.Time = time.UnixMilli(d.Int)
	}
	return r, err
}

// keep runs a program that may be nil.
func (p *program) keep(slab Slab) ([]byte, error) {
	if p == nil {
		return nil, nil
	}
	bytes, err := p.run(slab.Room())
	if err != nil {
		return nil, err
	}
	return slab.Keep(bytes), nil
}

// headerRoom returns an empty list with room for n headers. The filled list goes to keepHeaders before the next call.
func (c *Compiler) headerRoom(n int) []kgo.RecordHeader {
	const block = 1024
	if cap(c.headers) < n {
		c.headers = make([]kgo.RecordHeader, 0, max(block, n))
	}
	return c.headers
}

func (c *Compiler) keepHeaders(headers []kgo.RecordHeader) []kgo.RecordHeader {
	c.headers = headers[len(headers):]
	return slices.Clip(headers)
}

func (c *Compiler) changeHeaders(slab Slab, route *Route, came []kgo.RecordHeader) ([]kgo.RecordHeader, error) {
	headers := c.headerRoom(len(came) + len(route.headers))
	for _, h := range came {
		if !slices.Contains(route.removed, h.Key) {
			headers = append(headers, h)
		}
	}
	for _, h := range route.headers {
		value, err := h.value.keep(slab)
		if err != nil {
			return nil, err
		}
		headers = append(headers, kgo.RecordHeader{Key: h.name, Value: value})
	}
	return c.keepHeaders(headers), nil
}

func (c *Compiler) cameWith(header string) bool {
	return slices.ContainsFunc(c.came, func(h kgo.RecordHeader) bool { return h.Key == header })
}

// route compiles what the transforms have made of a record.
func (c *Compiler) route(ctx context.Context, r *transform.Record) (*Route, error) {
	route := &Route{Topic: r.Topic, Dropped: r.Dropped, Complaint: r.Complaint, Level: r.Level, removed: r.Removed}
	if r.Dropped {
		return route, nil
	}
	var err error
	if route.key, err = c.keys.transformed(ctx, r, r.Key); err != nil {
		return nil, CompileError{fmt.Errorf("its key, for topic %s: %w", r.Topic, err)}
	}
	if route.value, err = c.values.transformed(ctx, r, r.Value); err != nil {
		return nil, CompileError{fmt.Errorf("its value, for topic %s: %w", r.Topic, err)}
	}
	for _, n := range r.Headers {
		route.headers = append(route.headers, header{n.Name, headerProgram(r, n)})
	}
	if r.Partition != nil {
		route.partition = r.Partition.Reader()
	}
	if r.Timestamp != nil {
		route.timestamp = r.Timestamp.Reader()
	}
	return route, nil
}

// transformed returns nil for a key or value that is Kafka's null.
func (c converter) transformed(ctx context.Context, r *transform.Record, root *tree.Node) (*program, error) {
	if root == nil {
		return nil, nil
	}
	c = c.serving(root)
	if root = new(c.withDefault(*root)); !c.writesNull(root) && r.IsNull(root) {
		return nil, nil
	}
	p, err := c.compile(ctx, r.Topic, *root)
	return &p, err
}

func headerProgram(r *transform.Record, n tree.Node) *program {
	var p program
	switch {
	case r.IsNull(&n):
		return nil
	case n.IsGroup():
		p.add(headerFormat{}, n)
	default:
		p.add(bareFormat(tree.Printer(&n.Schema)), n)
	}
	return &p
}
