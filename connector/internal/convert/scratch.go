package convert

// Scratch is the memory that datums point into. Its zero value is ready.
//
// It only grows between resets, and growing leaves earlier slices as they are, so datums stay valid until the next.
type Scratch struct {
	bytes []byte
	items []datum
	// elements is apart from items, since an array grows while its elements are taking items.
	elements []datum
	limbs    []uint64
	floats   []float64
}

// Reset ends the life of the datums made so far. It lets go of the memory that a very large value took.
func (s *Scratch) Reset() {
	const keptBytes, keptDatums = 1 << 20, 1 << 14
	if cap(s.bytes) > keptBytes || cap(s.items)+cap(s.elements) > keptDatums {
		*s = Scratch{}
	}
	s.bytes, s.items, s.elements = s.bytes[:0], s.items[:0], s.elements[:0]
}

// keep takes the result of appending to s.bytes, and returns what was appended.
func (s *Scratch) keep(grown []byte) datum {
	added := grown[len(s.bytes):len(grown):len(grown)]
	s.bytes = grown
	return datum{Bytes: added}
}

func (s *Scratch) text(text string) datum { return s.keep(append(s.bytes, text...)) }

// group returns a struct of the given fields.
func (s *Scratch) group(fields ...datum) datum {
	start := len(s.items)
	s.items = append(s.items, fields...)
	return datum{Items: s.items[start:]}
}

func integer[N int | int64](n N) datum { return datum{Int: int64(n)} }
