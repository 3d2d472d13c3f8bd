package transform

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/walpost/walpost/connector/internal/tree"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

// Record stands for all the records that have given the same answers so far.
type Record struct {
	Topic string
	// Key and Value are nil for a null without a schema, which every converter writes as Kafka's null.
	Key, Value *tree.Node
	// Partition and Timestamp are nil while they are left to the producer.
	Partition, Timestamp *tree.Node
	// Came reports whether the record at hand came to the chain with a header. Removed names those of them that
	// the chain has taken off, and Headers are those that it has put after them.
	Came    func(header string) bool
	Removed []string
	Headers []tree.Node
	// Follows is the delete that a tombstone follows.
	Follows *Record

	Dropped bool
	// Complaint is to be logged at Level for each such record.
	Complaint string
	Level     slog.Level
	// Doubts are about settings that seem not to do what was meant.
	Doubts []string

	oracle       oracle
	at, routedBy *config.Transform
	// err is the first failure. A transform may carry on after it, and its answers are then no.
	err error
	// pristine is set until a transform would have made a copy of Java's record.
	pristine bool
	// addedInPlace are the headers that were added while it was, which a tombstone shares.
	addedInPlace []tree.Node
}

// question appends something about the record at hand.
type question func(dst []byte) ([]byte, error)

// oracle answers questions.
type oracle interface {
	// whether answers a question that appends one byte, which is 1 for yes.
	whether(question) (bool, error)
	// what answers any other.
	what(question) (string, error)
}

func (r *Record) check(err error) {
	if r.err == nil {
		r.err = blame(r.at, err)
	}
}

func (r *Record) fail(format string, args ...any) { r.check(fmt.Errorf(format, args...)) }

func (r *Record) doubt(format string, args ...any) {
	r.Doubts = append(r.Doubts, r.at.String()+": "+fmt.Sprintf(format, args...))
}

func (r *Record) complain(level slog.Level, message string) {
	r.Level, r.Complaint = level, r.at.String()+" "+message
}

func (r *Record) whether(test func() (bool, error)) bool {
	if r.err != nil {
		return false
	}
	at := r.at
	yes, err := r.oracle.whether(func(dst []byte) ([]byte, error) {
		yes, err := test()
		if yes {
			return append(dst, 1), nil
		}
		return append(dst, 0), blame(at, err)
	})
	r.check(err)
	return yes
}

// holds asks whether a node's datum passes a test.
func (r *Record) holds(n tree.Node, test func(envelope.Datum) bool) bool {
	read := n.Reader()
	return r.whether(func() (bool, error) {
		d, err := read()
		return err == nil && test(d), err
	})
}

// what asks for what describe makes of a node's datum. It returns "" for null.
func (r *Record) what(n tree.Node, describe envelope.Encoder) string {
	if r.err != nil {
		return ""
	}
	at, read := r.at, n.Reader()
	answer, err := r.oracle.what(func(dst []byte) ([]byte, error) {
		d, err := read()
		if err != nil || d.Null {
			return dst, blame(at, err)
		}
		return describe(dst, d), nil
	})
	r.check(err)
	return answer
}

// IsNull asks whether a node is null, unless that is known, and leaves the answer in the node.
func (r *Record) IsNull(n *tree.Node) bool {
	if n != nil && n.MayBeNull() {
		*n = n.Given(r.holds(*n, func(d envelope.Datum) bool { return d.Null }))
	}
	return n == nil || n.Constant.Null
}

// side returns the key or the value, whichever the present transform is for, and the name of that.
func (r *Record) side() (**tree.Node, string) {
	if r.at.OnKey {
		return &r.Key, "key"
	}
	return &r.Value, "value"
}

// open makes a group of the key or value, and fails unless it is a struct.
func (r *Record) open(n *tree.Node, what string) bool {
	if *n = n.Open(); !n.IsGroup() {
		r.fail("the %s is of type %s, and not a struct", what, n.Schema.Type)
	}
	return r.err == nil
}

// target returns the struct that the present transform is for, ready to have its fields changed.
// It returns nil if that is null, which such transforms let pass.
func (r *Record) target() *tree.Node {
	side, what := r.side()
	if r.IsNull(*side) || !r.open(*side, what) {
		return nil
	}
	(*side).Fields = r.copied((*side).Fields)
	return *side
}

// copied returns fields as Java's transforms copy them into a new struct.
func (r *Record) copied(fields []tree.Node) []tree.Node {
	fields = slices.Clone(fields)
	for i := range fields {
		fields[i] = r.taken(fields[i])
	}
	return fields
}

// taken applies the transform's replace.null.with.default.
func (r *Record) taken(field tree.Node) tree.Node {
	if r.at.NullAsDefault {
		return field.OrDefault()
	}
	return field
}

// rebuild gives a struct other fields. Java's transforms forget on the way that it was optional.
func (r *Record) rebuild(n *tree.Node, fields []tree.Node) {
	n.Fields, n.Schema.Optional = fields, false
	seen := make(map[string]bool, len(fields))
	for _, field := range fields {
		if seen[field.Name] {
			r.fail("two fields would be named %q", field.Name)
		}
		seen[field.Name] = true
	}
}

// field fails if a group lacks the field.
func (r *Record) field(group tree.Node, name string) tree.Node {
	field, found := group.Field(name)
	if !found {
		names := make([]string, len(group.Fields))
		for i := range names {
			names[i] = group.Fields[i].Name
		}
		r.fail("there is no field %q among (%.300s); if the transform is not meant for these records, give it a predicate", name, strings.Join(names, ", "))
	}
	return field
}

// typed is like field, and also fails if the field is of another type.
func (r *Record) typed(group tree.Node, name string, want envelope.Type) tree.Node {
	field := r.field(group, name)
	if field.Schema.Type != want {
		r.fail("the field %q is of type %s, and must be of type %s", name, field.Schema.Type, want)
	}
	return field
}

// mapped is [tree.Node.Map], with errors that name the transform and the field.
func (r *Record) mapped(n tree.Node, schema envelope.Schema, change conversion) tree.Node {
	at, name := r.at, n.Name
	return n.Map(schema, func(d envelope.Datum) (envelope.Datum, error) {
		d, err := change(d)
		if err != nil && name != "" {
			err = fmt.Errorf("field %q: %w", name, err)
		}
		return d, blame(at, err)
	})
}

// conversion changes a datum that is not null. Its errors do not quote the value, which may be a secret.
type conversion func(envelope.Datum) (envelope.Datum, error)

// impossible is the conversion of a field that may pass only as long as it is null, as in Kafka Connect.
func (r *Record) impossible(n tree.Node, format string, args ...any) conversion {
	err := fmt.Errorf(format, args...)
	r.doubt("field %q: %v", n.Name, err)
	return func(d envelope.Datum) (envelope.Datum, error) { return d, err }
}

// isEnvelope judges by the name of the schema, as Debezium's transforms do.
func isEnvelope(n *tree.Node) bool {
	return n != nil && n.IsGroup() && strings.HasSuffix(n.Schema.Name, ".Envelope")
}

// describe names a type in a message.
func describe(schema *envelope.Schema) string {
	if schema.Name != "" {
		return schema.Name
	}
	return string(schema.Type)
}
