package plan

import (
	"context"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

// program writes a tree in one format.
type program[T any] struct {
	steps []step[T]
	tail  []byte
}

// step writes ready bytes, and then a field that depends on the input.
type step[T any] struct {
	lead []byte

	present func(*T) bool
	null    []byte

	inner  *program[T] // of a struct that may be null; other structs are part of the program around them
	write  writer[T]
	encode envelope.Encoder

	stamp     func(*T) stamp
	lastStamp stamp
	last      []byte
}

func compileKey[T any](ctx context.Context, c *Compiler, topic string, key node[T]) (program[T], error) {
	if c.cfg.Key.Format == config.String {
		return stringKey(key)
	}
	return compile(ctx, c.keys, topic, key)
}

func compile[T any](ctx context.Context, f format, topic string, root node[T]) (program[T], error) {
	before, after, err := f.frame(ctx, topic, root.fullSchema())
	if err != nil {
		return program[T]{}, err
	}
	var p program[T]
	p.ready(before)
	p.add(f, root)
	p.ready(after)
	return p, nil
}

func (p *program[T]) ready(text []byte) { p.tail = append(p.tail, text...) }

func (p *program[T]) push(s step[T]) {
	s.lead, p.tail = p.tail, nil
	p.steps = append(p.steps, s)
}

func (p *program[T]) add(f format, n node[T]) {
	schema := n.fullSchema()
	switch {
	case n.isGroup() && n.present == nil:
		marks := f.punctuation(schema)
		for i, field := range n.fields {
			p.ready(marks[i])
			p.add(f, field)
		}
		p.ready(marks[len(n.fields)])
	case n.isGroup() || n.write != nil:
		s := step[T]{present: n.present, write: n.write, encode: f.encoder(schema), stamp: n.stamp}
		if n.present != nil {
			s.null = s.encode(nil, envelope.Datum{Null: true})
		}
		if n.isGroup() {
			n.present, s.inner = nil, &program[T]{}
			s.inner.add(f, n)
		}
		p.push(s)
	default:
		p.tail = f.encoder(schema)(p.tail, n.constant)
	}
}

// run appends the record. After an error dst is as long as it was.
func (p *program[T]) run(dst []byte, in *T) ([]byte, error) {
	start := len(dst)
	for i := range p.steps {
		s := &p.steps[i]
		dst = append(dst, s.lead...)
		var err error
		switch {
		case s.present != nil && !s.present(in):
			dst = append(dst, s.null...)
		case s.inner != nil:
			dst, err = s.inner.run(dst, in)
		case s.stamp != nil:
			if now := s.stamp(in); now != s.lastStamp || len(s.last) == 0 {
				s.last, err = s.write(s.last[:0], in, s.encode)
				s.lastStamp = now
			}
			dst = append(dst, s.last...)
		default:
			dst, err = s.write(dst, in, s.encode)
		}
		if err != nil {
			return dst[:start], err
		}
	}
	return append(dst, p.tail...), nil
}
