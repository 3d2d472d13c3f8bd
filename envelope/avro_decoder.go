package envelope

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"
)

// maxAvroValues bounds the memory for one datum, in which a value of one byte takes up some seventy.
const maxAvroValues = 1 << 22

var errAvroShort = errors.New("it is cut off")

// Decode reads a datum of [AvroSchema.Schema] that takes up all of data, to which it goes on pointing.
// It refuses a datum of more than 4,194,304 values, counting each field and each element.
func (a *AvroSchema) Decode(data []byte) (Datum, error) {
	var d Datum
	r := avroReader{rest: data}
	if r.read(a.root, &d); r.err == nil && len(r.rest) > 0 {
		r.fail(fmt.Errorf("%d bytes follow its end", len(r.rest)))
	}
	if r.err != nil {
		return Datum{}, fmt.Errorf("the Avro data does not fit its schema: %w", r.err)
	}
	return d, nil
}

// avroReader keeps its first error, after which it has no bytes left and reads zeros.
type avroReader struct {
	rest   []byte
	values int
	err    error
}

func (r *avroReader) fail(err error) {
	if r.err == nil {
		r.rest, r.err = nil, err
	}
}

func (r *avroReader) read(t *avroType, d *Datum) {
	if t.branches > 0 && r.within(0, t.branches-1, "a union's branch") == t.null {
		d.Null = true
		return
	}
	switch t.Type {
	case Boolean:
		if d.Int = int64(r.number(1)); d.Int > 1 {
			r.fail(fmt.Errorf("a boolean is %d", d.Int))
		}
	case Int8:
		d.Int = r.within(math.MinInt8, math.MaxInt8, "an int8")
	case Int16:
		d.Int = r.within(math.MinInt16, math.MaxInt16, "an int16")
	case Int32:
		d.Int = r.within(math.MinInt32, math.MaxInt32, "an int")
	case Int64:
		d.Int = r.long()
	case Float32:
		d.Float = float64(math.Float32frombits(uint32(r.number(4))))
	case Float64:
		d.Float = math.Float64frombits(r.number(8))
	case String, Bytes:
		d.Bytes = r.octets(t)
	case Struct:
		d.Items = r.entries(nil, t.members, 1)
	case Array, Map:
		d.Items = r.blocks(t.members)
	}
}

func (r *avroReader) long() int64 {
	n, size := binary.Varint(r.rest)
	switch {
	case size == 0:
		r.fail(errAvroShort)
	case size < 0:
		r.fail(errors.New("a number has more than 64 bits"))
	default:
		r.rest = r.rest[size:]
	}
	return n
}

func (r *avroReader) within(least, most int64, what string) int64 {
	n := r.long()
	if n < least || n > most {
		r.fail(fmt.Errorf("%s is %d", what, n))
		return 0
	}
	return n
}

func (r *avroReader) take(size int64) []byte {
	if size > int64(len(r.rest)) {
		r.fail(errAvroShort)
		return nil
	}
	taken := r.rest[:size:size]
	r.rest = r.rest[size:]
	return taken
}

// number reads a little-endian number of up to eight bytes.
func (r *avroReader) number(size int64) uint64 {
	var wide [8]byte
	copy(wide[:], r.take(size))
	return binary.LittleEndian.Uint64(wide[:])
}

func (r *avroReader) octets(t *avroType) []byte {
	switch {
	case t.symbols != nil:
		return t.symbols[r.within(0, int64(len(t.symbols))-1, "an enum's index")]
	case t.size > 0:
		return r.take(int64(t.size))
	}
	octets := r.take(r.within(0, math.MaxInt64, "a length"))
	if t.Type == String && !utf8.Valid(octets) {
		r.fail(errors.New("a string is not UTF-8"))
	}
	return octets
}

func (r *avroReader) blocks(parts []*avroType) []Datum {
	var items []Datum
	for {
		count := r.within(-math.MaxInt64, math.MaxInt64, "a count")
		if count == 0 {
			return items
		}
		if count < 0 {
			// The block's size follows, for readers that skip it.
			count = -count
			r.within(0, int64(len(r.rest)), "a block's size")
		}
		items = r.entries(items, parts, count)
	}
}

// entries appends the parts of count entries. It is the only place that allocates.
func (r *avroReader) entries(items []Datum, parts []*avroType, count int64) []Datum {
	if len(parts) > 0 && count > int64(len(r.rest)/len(parts)) {
		r.fail(errAvroShort)
		return nil
	}
	start, added := len(items), int(count)*len(parts)
	if r.values += added; r.values > maxAvroValues {
		r.fail(fmt.Errorf("it has more than %d values", maxAvroValues))
		return nil
	}
	items = slices.Grow(items, added)[:start+added]
	for i := start; i < len(items) && r.err == nil; i += len(parts) {
		for j, part := range parts {
			r.read(part, &items[i+j])
		}
	}
	return items
}
