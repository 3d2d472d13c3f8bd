package transform

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/walpost/walpost/connector/internal/tree"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

// These are Kafka's transforms that move fields about, and leave their values alone.

func (r *Record) replaceFields(op config.ReplaceField) {
	n := r.target()
	if n == nil {
		return
	}
	r.refuseNesting(n, op.Exclude)
	var kept []tree.Node
	for _, field := range n.Fields {
		if !slices.Contains(op.Exclude, field.Name) && (op.Include == nil || slices.Contains(op.Include, field.Name)) {
			kept = append(kept, field.Named(cmp.Or(op.Renames[field.Name], field.Name)))
		}
	}
	r.rebuild(n, kept)
}

// ErrUnreached means that a transform names a column to hide, and would leave it as it is.
var ErrUnreached = errors.New("the transform does not look inside an envelope, so the column would be sent as it is. " +
	"Put ExtractNewRecordState before it, or use column.exclude.list or column.mask.with.N.chars")

// refuseNesting fails for a column that is to be hidden, and that the transform does not reach.
func (r *Record) refuseNesting(n *tree.Node, hidden []string) {
	row, _ := n.Field("after")
	for _, name := range hidden {
		_, reached := n.Field(name)
		_, isColumn := row.Field(ColumnOf(name))
		if isColumn && !reached {
			r.fail("column %q: %w", ColumnOf(name), ErrUnreached)
		}
	}
}

// ColumnOf returns the column that a user means by a field such as after.mail.
func ColumnOf(field string) string {
	return strings.TrimPrefix(strings.TrimPrefix(field, "before."), "after.")
}

func (r *Record) extractField(op config.ExtractField) {
	side, what := r.side()
	if *side == nil || !r.open(*side, what) {
		return
	}
	field := r.follow(**side, op.Field).Named("")
	if (*side).Schemaless {
		field.Schemaless = true
	}
	if *side = &field; field.Schemaless && field.Constant.Null {
		*side = nil
	}
}

// follow returns the field that a path leads to. It is null whenever a struct on the way is.
func (r *Record) follow(n tree.Node, path config.FieldPath) tree.Node {
	for _, step := range path.Steps {
		n = n.Open()
		n = r.taken(r.field(n, step)).Within(n)
	}
	return n
}

func (r *Record) valueToKey(op config.ValueToKey) {
	if r.IsNull(r.Value) {
		r.fail("the value is null, so there is nothing to make the key of. Use message.key.columns instead, or have ExtractNewRecordState " +
			"rewrite deletes, or pass over these records with the predicate RecordIsTombstone")
		return
	}
	if !r.open(r.Value, "value") {
		return
	}
	var fields []tree.Node
	for _, path := range op.Fields {
		fields = append(fields, r.member(r.follow(*r.Value, path).Named(path.Text)))
	}
	r.Key = new(tree.Group("", envelope.Schema{}))
	r.rebuild(r.Key, fields)
}

// member fails for a node that is required and yet null, and so cannot be the field of a struct.
func (r *Record) member(n tree.Node) tree.Node {
	if !n.Schema.Optional && r.IsNull(&n) {
		r.fail("the field %q is required, and would be null", n.Name)
	}
	return n
}

func (r *Record) hoist(op config.HoistField) {
	side, _ := r.side()
	field := tree.Null("", envelope.Schema{Type: envelope.String})
	if *side != nil {
		field = **side
	}
	group := tree.Group("", envelope.Schema{}, r.member(field.Named(op.Field)))
	group.Schemaless = *side == nil || field.Schemaless
	*side = &group
}

func (r *Record) insertFields(op config.InsertField) {
	n := r.target()
	if n == nil {
		return
	}
	fields := n.Fields
	insert := func(as config.NewField, schema envelope.Schema, value *tree.Node) {
		if as.Name == "" {
			return
		}
		field := tree.Null("", schema)
		if value != nil {
			field = value.Map(schema, func(d envelope.Datum) (envelope.Datum, error) { return d, nil })
		}
		field.Name, field.Schema.Optional = as.Name, !as.Required
		fields = append(fields, r.member(field))
	}
	text := envelope.Schema{Type: envelope.String}
	insert(op.Topic, text, new(tree.Constant("", r.Topic)))
	insert(op.Partition, envelope.Schema{Type: envelope.Int32}, r.Partition)
	insert(op.Timestamp, timestampSchemas[config.AsTimestamp], r.Timestamp)
	insert(op.Static, text, new(tree.Constant("", op.StaticValue)))
	r.rebuild(n, fields)
}

func (r *Record) flatten(op config.Flatten) {
	if n := r.target(); n != nil {
		r.rebuild(n, r.appendFlat(nil, *n, "", op.Delimiter))
	}
}

func (r *Record) appendFlat(flat []tree.Node, group tree.Node, prefix, delimiter string) []tree.Node {
	for _, field := range group.Fields {
		field = field.Open().Within(group).Named(prefix + field.Name)
		field.Schema.Optional = field.Schema.Optional || group.Schema.Optional
		switch {
		case field.IsGroup():
			flat = r.appendFlat(flat, field, field.Name+delimiter, delimiter)
		case field.Schema.Type == envelope.Map:
			r.fail("the field %q is a map, which cannot be flattened; for hstore, set hstore.handling.mode=json", field.Name)
		default:
			flat = append(flat, field)
		}
	}
	return flat
}

func (r *Record) setSchemaMetadata(op config.SetSchemaMetadata) {
	if side, _ := r.side(); *side != nil {
		n := *side
		n.Schema.Name, n.Schema.Version = cmp.Or(op.Name, n.Schema.Name), cmp.Or(op.Version, n.Schema.Version)
		n.Fields = r.copied(n.Fields)
	}
}
