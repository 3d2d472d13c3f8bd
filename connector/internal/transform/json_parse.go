package transform

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"strconv"

	"github.com/walpost/walpost/envelope"
)

// maxNesting is how deep a payload may be nested and still be expanded.
const maxNesting = 100

// document is a parsed JSON payload. It points into the text, and uses its memory again for the next.
type document struct {
	values []value // in the order of the text; the first is the whole
	rest   []byte  // of the text, while it is parsed

	// whole is the datum of the first value if built is set, and items its memory.
	whole envelope.Datum
	built bool
	items []envelope.Datum
}

type value struct {
	kind  kind
	name  []byte // of a member
	datum envelope.Datum
	// end is the index of the next value that is not inside this one.
	end int
}

// kind is a type of JSON, with numbers told apart as Jackson does.
type kind byte

const (
	nullKind kind = iota
	booleanKind
	intKind
	longKind
	doubleKind
	stringKind
	arrayKind
	objectKind
	// hugeKind is a whole number beyond 64 bits, for which Kafka Connect has no type.
	hugeKind
	// outlineEnd is no kind: it closes an array or an object in an outline.
	outlineEnd
)

// parse reads a JSON object, and appends its outline: the kinds and names without the values. It appends nothing
// if the text is anything else, or is nested too deep.
func (d *document) parse(outline, text []byte) []byte {
	const kept = 1 << 14
	if cap(d.values) > kept {
		*d = document{}
	}
	d.values, d.rest, d.built = d.values[:0], text, false
	if len(text) == 0 || text[0] != '{' || !json.Valid(text) {
		return outline
	}
	if longer, ok := d.value(outline, nil, 1); ok {
		return longer
	}
	return outline
}

// peek passes over white space and over the punctuation between values, which json.Valid has checked.
func (d *document) peek() byte {
	for c := d.rest[0]; c <= ' ' || c == ',' || c == ':'; c = d.rest[0] {
		d.rest = d.rest[1:]
	}
	return d.rest[0]
}

func (d *document) value(outline, name []byte, depth int) ([]byte, bool) {
	v := value{name: name, end: len(d.values) + 1}
	switch d.peek() {
	case '{', '[':
		return d.container(outline, name, depth)
	case '"':
		v.kind, v.datum.Bytes = stringKind, d.text()
	default:
		length := bytes.IndexAny(d.rest, ",]} \t\r\n")
		v.kind, v.datum = literal(d.rest[:length])
		d.rest = d.rest[length:]
	}
	d.values = append(d.values, v)
	return append(outline, byte(v.kind)), true
}

func (d *document) container(outline, name []byte, depth int) ([]byte, bool) {
	at, k := len(d.values), arrayKind
	if d.rest[0] == '{' {
		k = objectKind
	}
	d.values, d.rest, outline = append(d.values, value{kind: k, name: name}), d.rest[1:], append(outline, byte(k))
	ok := depth <= maxNesting
	for previous := len(outline); ok && d.peek() != '}' && d.rest[0] != ']'; {
		start := len(outline)
		var member []byte
		if k == objectKind {
			member = d.text()
			outline = append(binary.AppendUvarint(append(outline, byte(stringKind)), uint64(len(member))), member...)
		}
		outline, ok = d.value(outline, member, depth+1)
		// A run of like elements counts as one, so that arrays of any length share a plan.
		if k == arrayKind && bytes.Equal(outline[previous:start], outline[start:]) {
			outline = outline[:start]
		} else {
			previous = start
		}
	}
	d.values[at].end, d.rest = len(d.values), d.rest[1:]
	return append(outline, byte(outlineEnd)), ok
}

func (d *document) text() []byte {
	end, escaped := 1, false
	for ; d.rest[end] != '"'; end++ {
		if d.rest[end] == '\\' {
			end, escaped = end+1, true
		}
	}
	quoted := d.rest[:end+1]
	if d.rest = d.rest[end+1:]; !escaped {
		return quoted[1:end]
	}
	var text string
	_ = json.Unmarshal(quoted, &text) // It is valid.
	return []byte(text)
}

func literal(text []byte) (kind, envelope.Datum) {
	switch {
	case text[0] == 'n':
		return nullKind, envelope.Datum{Null: true}
	case text[0] == 't' || text[0] == 'f':
		return booleanKind, boolean(text[0] == 't')
	case bytes.ContainsAny(text, ".eE"):
		f, _ := strconv.ParseFloat(string(text), 64) // Out of range it is infinite, as in Java.
		return doubleKind, envelope.Datum{Float: f}
	}
	switch n, err := strconv.ParseInt(string(text), 10, 64); {
	case err != nil:
		return hugeKind, envelope.Datum{}
	case n == int64(int32(n)):
		return intKind, envelope.Datum{Int: n}
	default:
		return longKind, envelope.Datum{Int: n}
	}
}

// inside yields the indexes of an array's elements or an object's members.
func (d *document) inside(at int) func(yield func(int) bool) {
	return func(yield func(int) bool) {
		for i := at + 1; i < d.values[at].end && yield(i); {
			i = d.values[i].end
		}
	}
}
