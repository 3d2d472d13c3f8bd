package plan

import (
	"github.com/walpost/walpost/connector/internal/tree"
	"github.com/walpost/walpost/envelope"
)

// program writes a tree in one format.
type program struct {
	steps []step
	tail  []byte
}

// step writes ready bytes, and then a field that depends on the input.
type step struct {
	lead []byte

	present func() bool
	null    []byte

	inner  *program // of a struct or a constant that may be null; other structs are part of the program around them
	write  tree.Writer
	encode envelope.Encoder

	stamp     func() tree.Stamp
	lastStamp tree.Stamp
	last      []byte
}

func (p *program) ready(text []byte) { p.tail = append(p.tail, text...) }

func (p *program) push(s step) {
	s.lead, p.tail = p.tail, nil
	p.steps = append(p.steps, s)
}

func (p *program) add(f format, n tree.Node) {
	schema := n.FullSchema()
	switch {
	case n.Constant.Null, !n.IsGroup() && n.Write == nil && n.Present == nil:
		p.tail = f.encoder(schema)(p.tail, n.Constant)
	case n.IsGroup() && n.Present == nil:
		marks := f.punctuation(schema)
		for i, field := range n.Fields {
			p.ready(marks[i])
			p.add(f, field)
		}
		p.ready(marks[len(n.Fields)])
	default:
		s := step{present: n.Present, write: n.Write, encode: f.encoder(schema), stamp: n.Stamp}
		if n.Present != nil {
			s.null = s.encode(nil, envelope.Datum{Null: true})
		}
		if n.Write == nil {
			n.Present, s.inner = nil, &program{}
			s.inner.steps = make([]step, 0, len(n.Fields)) // With many tables the room that append leaves adds up.
			s.inner.add(f, n)
		}
		p.push(s)
	}
}

// run appends the record. After an error dst is as long as it was.
func (p *program) run(dst []byte) ([]byte, error) {
	start := len(dst)
	for i := range p.steps {
		s := &p.steps[i]
		dst = append(dst, s.lead...)
		var err error
		switch {
		case s.present != nil && !s.present():
			dst = append(dst, s.null...)
		case s.inner != nil:
			dst, err = s.inner.run(dst)
		case s.stamp != nil:
			if now := s.stamp(); now != s.lastStamp || len(s.last) == 0 {
				s.last, err = s.write(s.last[:0], s.encode)
				s.lastStamp = now
			}
			dst = append(dst, s.last...)
		default:
			dst, err = s.write(dst, s.encode)
		}
		if err != nil {
			return dst[:start], err
		}
	}
	return append(dst, p.tail...), nil
}
