package plan

import (
	"slices"

	"github.com/walpost/walpost/connector/internal/tree"
	"github.com/walpost/walpost/envelope"
)

// program writes a tree in one format. Each table has its own, so it keeps as little as it can of that tree.
type program struct {
	steps []step
	tail  []byte
}

// step writes ready bytes, and then a field that depends on the input.
type step struct {
	lead   []byte
	write  tree.Writer
	encode envelope.Encoder
}

func (p *program) ready(text []byte) { p.tail = append(p.tail, text...) }

func (p *program) push(write tree.Writer, encode envelope.Encoder) {
	p.steps, p.tail = append(p.steps, step{p.tail, write, encode}), nil
}

func (p *program) add(f format, n tree.Node) {
	switch {
	case n.Constant.Null:
		p.ready(nullOf(f, n.Schema))
	case n.Write != nil:
		write := n.Write
		if n.Stamp != nil {
			write = remembered(write, n.Stamp)
		}
		if n.Present != nil {
			write = orElse(n.Present, write, nullOf(f, n.Schema))
		}
		p.push(write, f.encoder(n.FullSchema()))
	case n.Present != nil:
		present, inner := n.Present, &program{steps: make([]step, 0, len(n.Fields))}
		n.Present = nil
		inner.add(f, n)
		p.push(orElse(present, inner.write, nullOf(f, n.Schema)), nil)
	case n.IsGroup():
		marks := f.punctuation(n)
		p.steps = slices.Grow(p.steps, len(n.Fields))
		for i, field := range n.Fields {
			p.ready(marks[i])
			p.add(f, field)
		}
		p.ready(marks[len(n.Fields)])
	default:
		p.tail = f.encoder(n.FullSchema())(p.tail, n.Constant)
	}
}

func nullOf(f format, schema envelope.Schema) []byte {
	return f.encoder(&schema)(nil, envelope.Datum{Null: true})
}

// orElse returns a writer that gives the bytes of absent unless present returns true. A nil present always does.
func orElse(present func() bool, write tree.Writer, absent []byte) tree.Writer {
	if present == nil {
		return write
	}
	return func(dst []byte, encode envelope.Encoder) ([]byte, error) {
		if !present() {
			return append(dst, absent...), nil
		}
		return write(dst, encode)
	}
}

// remembered returns a writer that gives its last bytes again for as long as stamp returns the same.
func remembered(write tree.Writer, stamp func() tree.Stamp) tree.Writer {
	var last struct {
		stamp tree.Stamp
		bytes []byte
	}
	return func(dst []byte, encode envelope.Encoder) (_ []byte, err error) {
		if now := stamp(); now != last.stamp || len(last.bytes) == 0 {
			last.bytes, err = write(last.bytes[:0], encode)
			last.stamp = now
		}
		return append(dst, last.bytes...), err
	}
}

// write makes the program a step of another.
func (p *program) write(dst []byte, _ envelope.Encoder) ([]byte, error) { return p.run(dst) }

// run appends the record. After an error dst is as long as it was.
func (p *program) run(dst []byte) ([]byte, error) {
	start := len(dst)
	for i := range p.steps {
		s := &p.steps[i]
		var err error
		if dst, err = s.write(append(dst, s.lead...), s.encode); err != nil {
			return dst[:start], err
		}
	}
	return append(dst, p.tail...), nil
}
