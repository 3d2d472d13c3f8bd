package plan

import (
	"context"

	"github.com/walpost/walpost/envelope"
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
	value  func(*T) (envelope.Datum, error)
	encode envelope.Encoder

	stamp     func(*T) stamp
	lastStamp stamp
	last      []byte
}

func compile[T any](ctx context.Context, f format, topic string, root node[T]) (program[T], error) {
	before, after, err := f.frame(ctx, topic, root.fullSchema())
	if err != nil {
		return program[T]{}, err
	}
	var p program[T]
	p.write(before)
	p.add(f, root)
	p.write(after)
	return p, nil
}

func (p *program[T]) write(ready []byte) { p.tail = append(p.tail, ready...) }

func (p *program[T]) add(f format, n node[T]) {
	schema := n.fullSchema()
	switch {
	case n.isGroup() && n.present == nil:
		marks := f.punctuation(schema)
		for i, field := range n.fields {
			p.write(marks[i])
			p.add(f, field)
		}
		p.write(marks[len(n.fields)])
	case n.isGroup() || n.value != nil:
		s := step[T]{lead: p.tail, present: n.present, value: n.value, encode: f.encoder(schema), stamp: n.stamp}
		if n.present != nil {
			s.null = s.encode(nil, envelope.Datum{Null: true})
		}
		if n.isGroup() {
			n.present, s.inner = nil, &program[T]{}
			s.inner.add(f, n)
		}
		p.steps, p.tail = append(p.steps, s), nil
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
				s.last, err = s.append(s.last[:0], in)
				s.lastStamp = now
			}
			dst = append(dst, s.last...)
		default:
			dst, err = s.append(dst, in)
		}
		if err != nil {
			return dst[:start], err
		}
	}
	return append(dst, p.tail...), nil
}

func (s *step[T]) append(dst []byte, in *T) ([]byte, error) {
	d, err := s.value(in)
	if err != nil {
		return dst, err
	}
	return s.encode(dst, d), nil
}
